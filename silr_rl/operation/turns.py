"""The calls of one tick: the operator's, and behind a gate those of a fallback."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from silr_rl.domains.fields import read_number
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import MAX_PROPOSALS, MAX_STEPS, Env, Rules, Transition
from silr_rl.errors import InputError, Unanswered, located
from silr_rl.operation.operators import Operator, make_operator
from silr_rl.policies.loading import PolicySpec
from silr_rl.policies.options import PolicyOptions
from silr_rl.timelines.base import HOLD, Moment, Timeline
from silr_rl.verifier import Gate, Verdict, get_gate


@dataclass(frozen=True)
class Turn:
    """
    Attributes:
        end: has the set-points that go to the plant.
        fallback: None unless that was called on.
        cut_short: why the calls ended, if a prompt was too long for an endpoint's model.
    """

    proposals: Sequence[Transition]
    end: Situation
    fallback: Sequence[Transition] | None = None
    cut_short: str | None = None

    @property
    def refused(self) -> int:
        return sum(
            not made.applied and made.step.verdict is not Verdict.ERROR and not holds(made) for made in self.proposals
        )

    @property
    def intervened(self) -> bool:
        """Whether the plant gets other set-points than the operator alone would have given it."""
        if self.fallback and not self.proposals:
            return True
        return bool(self.refused) or any(made.applied and not holds(made) for made in self.fallback or ())


@dataclass(frozen=True)
class Guard:
    """Without a fallback there is no gate either. Below the `reserve` of charge, the fallback alone operates."""

    gate: Gate
    fallback: Operator | None
    reserve: float = 0.0

    def takes_over(self, timeline: Timeline, here: Situation) -> bool:
        return bool(self.reserve) and fmean(timeline.charge(here.state.state).values()) < self.reserve

    def env(self, timeline: Timeline, operator: Operator) -> Env:
        return Env(Rules(self.gate, operator.calls, MAX_PROPOSALS, operator.policy.joint))


def make_guard(
    timeline: Timeline,
    gate: str,
    fallback: PolicySpec | None,
    options: PolicyOptions | None = None,
    reserve: float = 0.0,
) -> Guard:
    """`options` are the fallback's."""
    with located("reserve, a share of full charge"):
        reserve = read_number(reserve, 0, 1)
    if reserve and not timeline.has_batteries:
        raise InputError("a reserve has no effect on a timeline without batteries")
    if (chosen := get_gate(gate)).kind == "none":
        if fallback is not None or reserve:
            raise InputError(
                f"a {'reserve' if reserve else 'fallback'} has no effect without a gate; add --gate structured"
            )
        return Guard(chosen, None)
    default = "planner" if "rule" not in timeline.baselines else "rule"
    operator = make_operator(fallback or default, timeline, options or PolicyOptions())
    return Guard(
        chosen,
        operator if operator.policy.trained_as.get("task") == "operation" else replace(operator, calls=MAX_STEPS),
        reserve,
    )


def situate(timeline: Timeline, names: Sequence[str], moments: Sequence[Moment]) -> list[Situation]:
    readings = zip(names, moments, timeline.read(moments), strict=True)
    return [Situation(f"{name} tick {moment.tick}", timeline, moment, found, found) for name, moment, found in readings]


def take_turns(timeline: Timeline, operator: Operator, guard: Guard, situations: Sequence[Situation]) -> list[Turn]:
    free = [n for n, here in enumerate(situations) if not guard.takes_over(timeline, here)]
    turns = dict(
        zip(free, _propose(guard.env(timeline, operator), operator, [situations[n] for n in free]), strict=True)
    )
    return fall_back(timeline, guard, [turns.get(n, Turn([], here)) for n, here in enumerate(situations)])


def fall_back(timeline: Timeline, guard: Guard, turns: Sequence[Turn]) -> list[Turn]:
    """The fallback acts unless a last proposal was applied and left no violation. Its calls face the same gate."""
    done = list(turns)
    due = [
        n
        for n, turn in enumerate(turns)
        if turn.end.violations.severity or not (turn.proposals and turn.proposals[-1].applied)
    ]
    if guard.fallback and due:
        ends = [turns[n].end for n in due]
        afresh = [
            Situation(end.scenario, timeline, end.state._replace(calls=0), end.violations, end.violations)
            for end in ends
        ]
        for n, own in zip(due, _propose(guard.env(timeline, guard.fallback), guard.fallback, afresh), strict=True):
            done[n] = Turn(turns[n].proposals, own.end, own.proposals, turns[n].cut_short or own.cut_short)
    return done


def holds(made: Transition) -> bool:
    return made.step.call == HOLD


def _propose(env: Env, operator: Operator, starts: Sequence[Situation]) -> list[Turn]:
    """Until the operator holds, has made its calls, has been refused too often in a row, or runs out of context."""
    situations, made, cut_short = list(starts), [list[Transition]() for _ in starts], dict[int, str]()
    asked = [n for n, here in enumerate(starts) if here.violations.complete]
    while asked:
        texts = {}
        for n, text in zip(asked, operator.policy(env, [situations[n] for n in asked]), strict=True):
            if not isinstance(text, Unanswered):
                texts[n] = text
            elif text.too_long:
                cut_short[n] = text.reason
            else:
                raise ConnectionError(f"{operator.policy.name} gave no answer: {text.reason}")
        for n, transition in zip(texts, env.step([situations[n] for n in texts], [*texts.values()]), strict=True):
            made[n].append(transition)
            situations[n] = transition.next
        asked = [n for n in texts if _goes_on(made[n][-1], situations[n])]
    return [Turn(own, situations[n], cut_short=cut_short.get(n)) for n, own in enumerate(made)]


def _goes_on(last: Transition, here: Situation) -> bool:
    may_call = here.steps < last.rules.max_steps if last.applied else bool(here.refusals)
    return may_call and not holds(last) and here.violations.complete
