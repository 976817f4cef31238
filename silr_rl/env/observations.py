"""A situation as users' code sees it."""

from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, as_suite, begin, read_scenario
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError
from silr_rl.models.requests import Messages
from silr_rl.verifier import VerifiedStep, ViolationState


@dataclass(frozen=True)
class Observation:
    """What a policy is shown before a proposal. Each part is a copy, so editing it changes nothing."""

    _env: Env = field(repr=False)
    _situation: Situation
    _style: Style = field(default="compact", repr=False)

    @property
    def scenario(self) -> str:
        return self._situation.scenario

    @property
    def step(self) -> int:
        """How many steps have been used: 0 at the start."""
        return self._situation.steps

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The keys of a scenario file, with the set-points in force."""
        return deepcopy(self._situation.domain.dump(self._situation.state))

    @cached_property
    def violations(self) -> ViolationState:
        return copy(self._situation.violations)

    @cached_property
    def refusals(self) -> tuple[VerifiedStep, ...]:
        """The refused proposals of the current step."""
        return tuple(map(copy, self._situation.refusals))

    @cached_property
    def prompt(self) -> Messages:
        """The chat messages that a language model would get."""
        return self._env.prompt(self._situation, self._style)


def observe(
    source: str | Path | Suite | Mapping[str, Any], scenario: str | None = None, *, joint: bool = False
) -> Observation:
    """The observation at which an episode starts, for a policy's `act`.

    Args:
        source: a suite, or one scenario's keys with its `domain`.
        scenario: an id from any split of the suite; by default its first scenario that has a violation.
        joint: let the policy make several calls at once.
    """
    if not isinstance(source, Mapping):
        suite = as_suite(source)
        return Observation(Env(Rules(joint=joint), suite), suite.start(scenario))
    if scenario is not None:
        raise InputError("`scenario` picks from a suite, and this is one scenario already")
    given = read_scenario({"id": "observed", **source}, "the scenario")
    return Observation(Env(Rules(joint=joint)), begin([given])[0])
