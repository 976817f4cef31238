"""The shield: a policy behind a gate, and a fallback that acts where that policy does not get through."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env, Proposal
from silr_rl.errors import Unanswered
from silr_rl.policies.base import Policy
from silr_rl.policies.lookahead import Lookahead
from silr_rl.timelines.base import HOLD, Timeline
from silr_rl.verifier import Call, Verdict, join_calls


class Decision(NamedTuple):
    """What became of one situation behind the shield.

    Attributes:
        end: has the set-points that go to the plant.
        proposals: the policy's.
        fallback: the fallback's proposals, if it was called on.
        cut_short: why the calls ended, if a prompt was too long for an endpoint's model.
        foreseen: why the look ahead did not let the policy's set-points stand.
        nearest: the call that took their place, unless the fallback did.
    """

    end: Situation
    proposals: Sequence[Proposal] = ()
    fallback: Sequence[Proposal] = ()
    cut_short: str | None = None
    foreseen: str = ""
    nearest: Call | None = None

    @property
    def refused(self) -> int:
        valid = [made for made in self.proposals if made.step.verdict is not Verdict.ERROR]
        return sum(not made.applied and made.step.call != HOLD for made in valid)

    @property
    def intervened(self) -> bool:
        """Whether the plant gets other set-points than the policy alone would have given it."""
        if self.nearest or (self.fallback and not self.proposals):
            return True
        return bool(self.refused) or any(made.applied and made.step.call != HOLD for made in self.fallback)


class Shielded(Policy):
    """Plays a policy on the shadow, for a tick or for a frozen scenario, and proposes the calls that got through.

    Args:
        env: the policy's rules, with the gate. The fallback's calls face the same gate.
        reserve: on a timeline, the share of the batteries' charge below which the fallback operates alone.
    """

    joint = True

    def __init__(
        self,
        policy: Policy,
        env: Env,
        fallback: Policy | None = None,
        reserve: float = 0.0,
        lookahead: Lookahead | None = None,
    ) -> None:
        self.policy, self.env, self.fallback, self.reserve, self.lookahead = policy, env, fallback, reserve, lookahead
        self.members = [policy, fallback] if fallback else [policy]
        self.name, self.block_size = policy.name, policy.block_size
        self.samples = any(member.samples for member in self.members)
        self.foresight = any(member.foresight for member in self.members)
        fallbacks = {f"fallback's {role}": digest for role, digest in fallback.digests.items()} if fallback else {}
        self.digests = {**policy.digests, **fallbacks}

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        texts = []
        for end, proposals, fallback, *_ in self.decide([self.env.rules.afresh(here) for here in situations]):
            applied = [made.step.call for made in (*proposals, *fallback) if made.applied and made.step.call]
            calls = [part for call in applied for part in call.parts] or [end.domain.hold(end.state)]
            texts.append(format_call(join_calls(calls), end.domain.shorthands))
        return texts

    def begin_block(self, number: int) -> None:
        for member in self.members:
            if member.samples:  # a greedy model keeps the answers that it knows
                member.begin_block(number)

    def decide(self, situations: Sequence[Situation]) -> list[Decision]:
        free = {place: here for place, here in enumerate(situations) if not self.takes_over(here)}
        played = dict(zip(free, _play(self.policy, self.env, [*free.values()]), strict=True))
        return self.back_up(situations, [played.get(place, Decision(here)) for place, here in enumerate(situations)])

    def takes_over(self, here: Situation) -> bool:
        timeline: Any = here.domain
        return bool(self.reserve) and fmean(timeline.charge(here.state.state).values()) < self.reserve

    def back_up(self, starts: Sequence[Situation], decisions: Sequence[Decision]) -> list[Decision]:
        """Without a look ahead the fallback acts, unless the last proposal was applied and left no violation."""
        backed = list(decisions)
        if self.fallback is None:
            return backed
        rules = replace(self.env.rules, max_steps=self.fallback.calls_per_tick or MAX_STEPS, joint=self.fallback.joint)
        if self.lookahead:
            play = partial(_play_one, self.fallback, replace(self.env, rules=rules))
            return [*map(partial(_reviewed, self.lookahead, play), starts, decisions)]
        due = {
            place: rules.afresh(end)
            for place, (end, proposals, *_) in enumerate(decisions)
            if end.violations.severity or not (proposals and proposals[-1].applied)
        }
        mended = _play(self.fallback, replace(self.env, rules=rules), [*due.values()])
        for place, played in zip(due, mended, strict=True):
            first = decisions[place]
            backed[place] = Decision(played.end, first.proposals, played.proposals, first.cut_short or played.cut_short)
        return backed


def _reviewed(lookahead: Lookahead, play: Callable[[Situation], Episode], start: Situation, made: Decision) -> Decision:
    """The calls of a tick stand or fall together, since only their sum reaches the plant."""
    proposed, why = made.end.state if made.proposals else None, ""
    if made.refused and not any(each.applied for each in made.proposals):  # then what comes nearest the last is sought
        last = next(each for each in reversed(made.proposals) if each.step.verdict is not Verdict.ERROR)
        proposed, why = last.shadow, last.step.reason or "the gate refuses it"
    if not (refusal := lookahead.review(start, proposed, play, why)):
        return made
    refused = [
        each._replace(applied=False, step=replace(each.step, verdict=Verdict.FAIL, reason=refusal.reason))
        if each.applied
        else each
        for each in made.proposals
    ]
    end = replace(start, state=refusal.end)
    return Decision(end, refused, refusal.fallback, made.cut_short, refusal.reason, refusal.nearest)


def _play(policy: Policy, env: Env, starts: Sequence[Situation]) -> list[Decision]:
    return [Decision(each.end, each.proposals, cut_short=each.failure) for each in _episodes(policy, env, starts)]


def _play_one(policy: Policy, env: Env, start: Situation) -> Episode:
    return _episodes(policy, env, [start])[0]


def _episodes(policy: Policy, env: Env, starts: Sequence[Situation]) -> list[Episode]:
    def propose(env: Env, situations: Sequence[Situation]) -> Sequence[str | Unanswered]:
        answers = _at_violations(policy, env, situations) if policy.recovers_only else policy(env, situations)
        for answer in answers:
            if isinstance(answer, Unanswered) and not answer.too_long:  # an outage says nothing about the policy
                raise ConnectionError(f"{policy.name} gave no answer: {answer.reason}")
        return answers

    return run_episodes(env, propose, starts)


def _at_violations(policy: Policy, env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
    """The policy is shown a moment as a frozen scenario, without its clock, and holds while there is no violation."""
    frozen = [
        replace(here, domain=here.domain.inner, state=here.state.state, history=())
        if isinstance(here.domain, Timeline)
        else here
        for here in situations
        if here.violations.severity
    ]
    answers = iter(policy(env, frozen) if frozen else ())
    return [
        next(answers) if here.violations.severity else format_call(HOLD, here.domain.shorthands) for here in situations
    ]
