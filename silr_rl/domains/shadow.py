"""Trying calls on shadows of live states."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from silr_rl.domains.protocol import Domain
from silr_rl.runtime.collector import collector_paused
from silr_rl.verifier import Call, InvalidCall, VerifiedStep, ViolationState, reject, verify


class Turn(NamedTuple):
    """An earlier proposal and the state that it was made at. `call` is None unless the domain accepted it."""

    state: Hashable
    call: Call | None
    reason: str
    applied: bool


@dataclass(frozen=True, slots=True)
class Situation:
    """A point in an episode: all that a policy or the verifier needs to know.

    Attributes:
        scenario: the id of the scenario that the episode began from.
        state: the domain's live state.
        start: Φ at the start of the episode.
        violations: Φ of the live state.
        steps: steps used so far.
        proposals: calls proposed so far, refused ones included.
        refusals: the refused proposals of the current step.
        history: every proposal so far.
        draw: which of several samples is being asked for here.
    """

    scenario: str
    state: Hashable
    start: ViolationState
    violations: ViolationState
    steps: int = 0
    proposals: int = 0
    refusals: tuple[VerifiedStep, ...] = ()
    history: tuple[Turn, ...] = ()
    draw: int = 0

    @property
    def moment(self) -> tuple[str | int, ...]:
        """Seeds a random answer, so that it does not depend on which episodes share a batch."""
        return (self.scenario, self.proposals, self.draw)[: 3 if self.draw else 2]


class Trial(NamedTuple):
    """A verified step and the shadow state that it leads to."""

    step: VerifiedStep
    state: Hashable


def try_calls(domain: Domain[Any], situations: Sequence[Situation], calls: Sequence[Call]) -> list[Trial]:
    """Verify each call in its situation, with one batched solve."""
    trials: dict[int, Trial] = {}
    shadows: dict[int, Hashable] = {}
    with collector_paused():
        for index, (situation, call) in enumerate(zip(situations, calls, strict=True)):
            try:
                shadows[index] = apply_call(domain, situation.state, call)
            except InvalidCall as error:
                trials[index] = refuse(situation, call, error)
    readings = domain.read(list(shadows.values())) if shadows else []  # a simulator may leave cycles behind
    with collector_paused():
        for (index, shadow), after in zip(shadows.items(), readings, strict=True):
            situation = situations[index]
            trials[index] = Trial(verify(calls[index], situation.start, situation.violations, after), shadow)
    return [trials[index] for index in range(len(calls))]


def apply_call(domain: Domain[Any], state: Hashable, call: Call) -> Hashable:
    """A joint call's parts apply in order, and one that is invalid voids them all."""
    for part in call.parts:
        state = domain.apply(state, part)
    return state


def refuse(situation: Situation, call: Call | None, error: InvalidCall) -> Trial:
    return Trial(reject(call, str(error), situation.start, situation.violations), situation.state)
