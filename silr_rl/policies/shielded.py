"""The shield: a policy behind a gate, and a fallback that acts where that policy does not get through."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import run_episodes
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env, Proposal
from silr_rl.errors import Unanswered
from silr_rl.policies.base import Policy
from silr_rl.timelines.base import HOLD, Timeline
from silr_rl.verifier import Verdict, join_calls


class Decision(NamedTuple):
    """What became of one situation behind the shield.

    Attributes:
        end: has the set-points that go to the plant.
        proposals: the policy's.
        fallback: the fallback's proposals, if it was called on.
        cut_short: why the calls ended, if a prompt was too long for an endpoint's model.
    """

    end: Situation
    proposals: Sequence[Proposal] = ()
    fallback: Sequence[Proposal] = ()
    cut_short: str | None = None

    @property
    def refused(self) -> int:
        valid = [made for made in self.proposals if made.step.verdict is not Verdict.ERROR]
        return sum(not made.applied and made.step.call != HOLD for made in valid)

    @property
    def intervened(self) -> bool:
        """Whether the plant gets other set-points than the policy alone would have given it."""
        if self.fallback and not self.proposals:
            return True
        return bool(self.refused) or any(made.applied and made.step.call != HOLD for made in self.fallback)


class Shielded(Policy):
    """Plays a policy on the shadow, for a tick or for a frozen scenario, and proposes the calls that got through.

    Args:
        env: the policy's rules, with the gate. The fallback's calls face the same gate.
        reserve: on a timeline, the share of the batteries' charge below which the fallback operates alone.
    """

    joint = True

    def __init__(self, policy: Policy, env: Env, fallback: Policy | None = None, reserve: float = 0.0) -> None:
        self.policy, self.env, self.fallback, self.reserve = policy, env, fallback, reserve
        self.members = [policy, fallback] if fallback else [policy]
        self.name, self.block_size = policy.name, policy.block_size
        self.samples = any(member.samples for member in self.members)
        self.foresight = any(member.foresight for member in self.members)
        fallbacks = {f"fallback's {role}": digest for role, digest in fallback.digests.items()} if fallback else {}
        self.digests = {**policy.digests, **fallbacks}

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        texts = []
        for end, proposals, fallback, _ in self.decide([self.env.rules.afresh(here) for here in situations]):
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
        return self.back_up([played.get(place, Decision(here)) for place, here in enumerate(situations)])

    def takes_over(self, here: Situation) -> bool:
        timeline: Any = here.domain
        return bool(self.reserve) and fmean(timeline.charge(here.state.state).values()) < self.reserve

    def back_up(self, decisions: Sequence[Decision]) -> list[Decision]:
        """The fallback acts, unless the policy's last proposal was applied and left no violation."""
        backed = list(decisions)
        if self.fallback is None:
            return backed
        rules = replace(self.env.rules, max_steps=self.fallback.calls_per_tick or MAX_STEPS, joint=self.fallback.joint)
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


def _play(policy: Policy, env: Env, starts: Sequence[Situation]) -> list[Decision]:
    def propose(env: Env, situations: Sequence[Situation]) -> Sequence[str | Unanswered]:
        answers = _at_violations(policy, env, situations) if policy.recovers_only else policy(env, situations)
        for answer in answers:
            if isinstance(answer, Unanswered) and not answer.too_long:  # an outage says nothing about the policy
                raise ConnectionError(f"{policy.name} gave no answer: {answer.reason}")
        return answers

    episodes = run_episodes(env, propose, starts)
    return [Decision(episode.end, episode.proposals, cut_short=episode.failure) for episode in episodes]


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
