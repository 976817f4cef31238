"""Any policy as the operator of a timeline, and the baselines that only timelines have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered, changed_fields, refuse_idle
from silr_rl.models.sources import ModelSource, is_endpoint
from silr_rl.policies.base import Policy, Scripted
from silr_rl.policies.controllers import ControllerPolicy
from silr_rl.policies.loading import PolicySpec, make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.timelines.base import HOLD, Timeline
from silr_rl.verifier import Call, join_calls

CALLS_PER_TICK = 3


@dataclass(frozen=True)
class Operator:
    """
    Attributes:
        calls: how many it may make in a tick.
        foresight: whether it reads the future, whatever the timeline shows.
        ignores: which of the options `calls`, `joint` and `seed` cannot change what it does.
    """

    policy: Policy
    calls: int = CALLS_PER_TICK
    foresight: bool = False
    ignores: tuple[str, ...] = ()


class _Recovering(Policy):
    """A policy that knows frozen scenarios only. It is asked while there is a violation, and sees no clock."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.name, self.joint, self.samples, self.digests = policy.name, policy.joint, policy.samples, policy.digests

    def __call__(self, env: Env, situations: Sequence[Situation]) -> Sequence[str | Unanswered]:
        timeline = situations[0].domain
        assert isinstance(timeline, Timeline)
        violated = [
            replace(here, domain=timeline.inner, state=here.state.state, history=())
            for here in situations
            if here.violations.severity
        ]
        answers = iter(self._policy(env, violated) if violated else ())
        return [
            next(answers) if here.violations.severity else format_call(HOLD, timeline.shorthands) for here in situations
        ]

    def begin_block(self, number: int) -> None:
        self._policy.begin_block(number)


def make_operator(
    spec: PolicySpec | ModelSource, timeline: Timeline, options: PolicyOptions, calls: int | None = None
) -> Operator:
    """`calls` is by default as many as a run trained with."""
    name = spec.strip().lower() if isinstance(spec, str) and not Path(spec).is_dir() else ""
    if choose := _baseline(name, timeline):
        refuse_idle((option for option in changed_fields(options) if option != "seed"), f"on {name}")
        policy: Policy = Scripted(lambda env, here: choose(here.domain, here))
        policy.name, policy.joint = name, True
        ignores = ("joint", "seed", *["calls"] * (name != "rule"))
        return Operator(policy, calls or CALLS_PER_TICK, name.startswith("mpc-perfect"), ignores)
    policy = make_policy(spec, options)
    trained, searches = policy.trained_as, name.partition(":")[0] in ("planner", "greedy")
    draws = policy.samples and policy is not spec and not isinstance(policy, ControllerPolicy)
    ignores = (
        *["seed"] * (not (draws or searches or is_endpoint(spec))),
        *["joint"] * (trained.get("policy") == "numeric"),
    )
    if searches or (trained and trained.get("task", "recovery") == "recovery"):
        return Operator(_Recovering(policy), calls or CALLS_PER_TICK, ignores=ignores)
    return Operator(policy, calls or (trained.get("calls_per_tick", 1) if trained else CALLS_PER_TICK), ignores=ignores)


def _baseline(name: str, first: Timeline) -> Callable[[Any, Situation], Call] | None:
    """A function of the timeline too, since a shield builds a new one when its plant changes."""
    kind, _, option = name.partition(":")
    if name == "hold":
        return lambda *_: HOLD
    if name == "rule":
        # A refused move is not made again.
        return lambda timeline, here: timeline.rule(here.state._replace(calls=here.proposals))
    if name == "opf":
        if "opf" not in first.baselines:
            raise InputError("this timeline has no `opf`")
        return lambda timeline, here: join_calls((not here.proposals and timeline.opf(here.state)) or [HOLD])
    if kind in ("mpc", "mpc-perfect", "rbc"):
        from silr_rl.operation.agents import simulators_agent

        agent = lru_cache(maxsize=1)(partial(simulators_agent, kind, option))
        agent(first)  # a wrong one is refused at once
        return lambda timeline, here: HOLD if here.proposals else agent(timeline)(here.state)
    return None
