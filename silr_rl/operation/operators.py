"""Any policy as the operator of a timeline, and the baselines that only timelines have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from silr_rl.domains.situations import Situation
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered
from silr_rl.models.sources import ModelSource
from silr_rl.policies.base import Policy, Scripted
from silr_rl.policies.loading import PolicySpec, make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.timelines.base import HOLD, Timeline
from silr_rl.verifier import Call, join_calls

CALLS_PER_TICK = 3


@dataclass(frozen=True)
class Operator:
    """`calls` is how many it may make in a tick. One with `foresight` reads the future, whatever the timeline shows."""

    policy: Policy
    calls: int = CALLS_PER_TICK
    foresight: bool = False


class _Recovering(Policy):
    """A policy that knows frozen scenarios only. It is asked while there is a violation, and sees no clock."""

    def __init__(self, policy: Policy, timeline: Timeline) -> None:
        self._policy, self._inner = policy, timeline.inner
        self.name, self.joint, self.samples, self.digests = policy.name, policy.joint, policy.samples, policy.digests

    def __call__(self, env: Env, situations: Sequence[Situation]) -> Sequence[str | Unanswered]:
        violated = [
            replace(here, state=here.state.state, history=()) for here in situations if here.violations.severity
        ]
        answers = iter(self._policy(Env(self._inner, env.rules), violated) if violated else ())
        return [
            next(answers) if here.violations.severity else format_call(HOLD, env.domain.shorthands)
            for here in situations
        ]

    def begin_block(self, number: int) -> None:
        self._policy.begin_block(number)


def make_operator(
    spec: PolicySpec | ModelSource, timeline: Timeline, options: PolicyOptions, calls: int | None = None
) -> Operator:
    """`calls` is by default as many as a run trained with."""
    name = spec.strip().lower() if isinstance(spec, str) and not Path(spec).is_dir() else ""
    if choose := _baseline(name, timeline):
        if options != PolicyOptions(seed=options.seed):
            raise InputError(f"a model's options have no effect on {name}")
        policy: Policy = Scripted(lambda _, here: choose(here))
        policy.name, policy.joint = name, True
        return Operator(policy, calls or CALLS_PER_TICK, foresight=name.startswith("mpc-perfect"))
    policy = make_policy(spec, options)
    trained = policy.trained_as
    if name.partition(":")[0] in ("planner", "greedy") or (trained and trained.get("task", "recovery") == "recovery"):
        return Operator(_Recovering(policy, timeline), calls or CALLS_PER_TICK)
    return Operator(policy, calls or (trained.get("calls_per_tick", 1) if trained else CALLS_PER_TICK))


def _baseline(name: str, timeline: Timeline) -> Callable[[Situation], Call] | None:
    kind, _, option = name.partition(":")
    if name == "hold":
        return lambda _: HOLD
    if name == "rule":
        # A refused move is not made again.
        return lambda here: timeline.rule(here.state._replace(calls=here.proposals))
    if name == "opf":
        if not (optimum := getattr(timeline.inner, "optimum", None)):
            raise InputError("this timeline has no `opf`")
        return lambda here: join_calls((not here.proposals and optimum(here.state.state)) or [HOLD])
    if kind in ("mpc", "mpc-perfect", "rbc"):
        from silr_rl.operation.agents import simulators_agent

        act = simulators_agent(kind, option, timeline)
        return lambda here: HOLD if here.proposals else act(here.state)
    return None
