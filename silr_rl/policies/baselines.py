"""Policies without a model: random, greedy on a reward, the planner, a briefing's readers, and `rule` and `opf`."""

import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import network_names
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, listing
from silr_rl.policies.base import Policy, Scripted
from silr_rl.policies.blind import scenarios_to_fit
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RewardFunction, geometric
from silr_rl.search.planner import find_recovery
from silr_rl.timelines.base import Timeline
from silr_rl.verifier import Call, Verdict, join_calls

# A joint call of this many parts fits a model's default answer.
MAX_RANDOM_PARTS = 4


def random_call(here: Situation, rng: random.Random, *, joint: bool = False, searching: bool = False) -> Call:
    """An actuator at random, or several if calls may be joint, and one of each one's legal calls at random."""
    offered = here.domain.search_calls(here.state) if searching else here.domain.calls(here.state)
    listed = [calls for calls in offered.values() if calls]
    if not joint:
        return rng.choice(rng.choice(listed))
    chosen = rng.sample(listed, rng.randint(1, min(len(listed), MAX_RANDOM_PARTS)))
    return join_calls([rng.choice(calls) for calls in chosen])


def random_policy(seed: int) -> Policy:
    return Scripted(
        lambda env, here: random_call(here, _rng(seed, here), joint=env.rules.joint, searching=True), samples=True
    )


def greedy_policy(reward: RewardFunction, seed: int) -> Policy:
    """Tries every listed call in the simulator and takes the best-rewarded one, with ties broken at random."""
    return Scripted(lambda env, here: _best_call(env, here, reward, seed), searches=True)


def planner_policy(_seed: int) -> Policy:
    """Follows the path that search finds under the structured gate. Without one it is greedy on `geometric`."""
    planned: dict[tuple[Hashable, Hashable], list[Call]] = {}

    def next_call(env: Env, here: Situation) -> Call:
        if (here.domain, here.state) not in planned:
            planned[here.domain, here.state], path = [], find_recovery(here) or []
            if not path and here.domain.search_calls(here.state, True) != here.domain.search_calls(here.state):
                path = find_recovery(here, thorough=True) or []
            for place, move in enumerate(path):
                planned[here.domain, move.situation.state] = [m.step.call for m in path[place:] if m.step.call]
        if calls := planned[here.domain, here.state]:
            return join_calls(calls) if env.rules.joint else calls[0]
        return _best_call(env, here, geometric, seed=0)

    policy = Scripted(next_call, searches=True)
    policy.kept_as = "planner"
    return policy


def _best_call(env: Env, situation: Situation, reward: RewardFunction, seed: int) -> Call:
    steps = [move.step for moves in env.try_every_call(situation).values() for move in moves]
    refused = [step.call for step in situation.refusals]
    steps = [step for step in steps if step.call not in refused] or steps
    scores = [reward(step) for step in steps]
    best = max(scores) - TIE_TOLERANCE
    return _rng(seed, situation).choice(
        [step.call for step, score in zip(steps, scores, strict=True) if step.call and score >= best]
    )


def _rng(seed: int, situation: Situation) -> random.Random:
    return random.Random("/".join(map(str, (seed, *situation.seed))).encode(errors="replace"))


class _Offered(Scripted):
    """A baseline that an engineer would reach for. A domain supplies it as its method `rule`, `opf` or `briefing`."""

    def __init__(self, baseline: str, choose: Callable[[Env, Situation], Call]) -> None:
        super().__init__(choose)
        self._baseline = self.kept_as = baseline

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        domains = {here.domain.name: here.domain for here in starts}
        names = network_names(domains)
        if lacking := [names[name] for name, domain in domains.items() if self._baseline not in _offered(domain)]:
            raise InputError(
                f"there is no `{self._baseline}` baseline for {listing(lacking, 5)}; docs/evaluation.md says which"
                " domains have one. Write one as file.py:function"
            )


def _offered(domain: Domain[Any]) -> tuple[str, ...]:
    return domain.baselines + ("first", "thrifty") * domain.briefs


def baselines_of(suite: Suite) -> list[str]:
    """The baselines that can play every network in view."""
    domains = suite.domains
    blind = ["blind"] if scenarios_to_fit(suite).keys() >= {*domains} else []
    offered = [
        name for name in ("first", "thrifty", "rule", "opf") if all(name in _offered(domain) for domain in domains)
    ]
    return [*blind, "random", *offered, "planner"]


def first_policy(_seed: int) -> Policy:
    """Follows a briefing without thought: always the first lever, which is the strongest, and its full move."""
    return _Offered("first", lambda env, here: next(iter(here.domain.briefing(here.state).calls.values())))


def thrifty_policy(_seed: int) -> Policy:
    """Weighs a briefing's words by a fixed score. It shows how far one gets with them, and no learning."""

    def next_call(env: Env, here: Situation) -> Call:
        briefing = here.domain.briefing(here.state)
        return briefing.calls[briefing.thrifty]

    return _Offered("thrifty", next_call)


def rule_policy(_seed: int) -> Policy:
    def next_call(env: Env, here: Situation) -> Call:
        # A timeline's rule goes by the calls of the tick so far. Counting the refused keeps it from repeating them.
        timed = isinstance(here.domain, Timeline)
        return here.domain.rule(here.state._replace(calls=here.proposals) if timed else here.state)

    return _Offered("rule", next_call)


def opf_policy(_seed: int) -> Policy:
    """Goes to the cheapest safe set-points: at once if it may, and otherwise by the least harmful call first."""

    def next_call(env: Env, here: Situation) -> Call:
        tried_in_this_tick = isinstance(here.domain, Timeline) and here.proposals
        if tried_in_this_tick or not (calls := here.domain.opf(here.state)):
            return here.domain.hold(here.state)
        if env.rules.joint:
            return join_calls(calls)
        steps = [made.step for made in env.step([here] * len(calls), calls)]
        refused = [step.call for step in here.refusals]
        barred = [step.call in refused or step.verdict is Verdict.ERROR for step in steps]  # a switching may be early
        ranks = [
            (bar, not s.after.complete, not s.safe, s.after.normalized) for bar, s in zip(barred, steps, strict=True)
        ]
        return calls[ranks.index(min(ranks))]

    return _Offered("opf", next_call)
