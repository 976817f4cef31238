"""Policies without a model: random, greedy on a reward, and the planner."""

import random
from collections.abc import Hashable, Sequence
from typing import Any

from silr_rl.agent.episodes import Policy
from silr_rl.agent.parsing import format_call
from silr_rl.domains.protocol import Domain
from silr_rl.domains.search import find_recovery
from silr_rl.domains.shadow import Situation, try_every_call
from silr_rl.progress import Progress
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RewardFunction, geometric
from silr_rl.verifier import Call


def random_call(domain: Domain[Any], state: Hashable, rng: random.Random) -> Call:
    """An actuator at random, then one of its legal calls at random."""
    return rng.choice(rng.choice([calls for calls in domain.calls(state).values() if calls]))


def random_policy(seed: int) -> Policy:
    def policy(domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        return [format_call(random_call(domain, s.state, _rng(seed, s)), domain.shorthands) for s in situations]

    return policy


def greedy_policy(reward: RewardFunction, seed: int) -> Policy:
    """Tries every listed call in the simulator and takes the best-rewarded one, with ties broken at random."""

    def policy(domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        return [format_call(_best_call(domain, s, reward, seed), domain.shorthands) for s in situations]

    return policy


def planner_policy(seed: int) -> Policy:
    """Follows the path that search finds under the structured gate. Without one it is greedy on `geometric`."""
    planned: dict[Hashable, Call | None] = {}

    def next_call(domain: Domain[Any], situation: Situation) -> Call:
        if situation.state not in planned:
            planned[situation.state], state = None, situation.state
            for trial in find_recovery(domain, situation) or ():
                planned[state], state = trial.step.call, trial.state
        return planned[situation.state] or _best_call(domain, situation, geometric, seed)

    def policy(domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        texts, progress = [], Progress("planning", len(situations))
        for situation in situations:
            texts.append(format_call(next_call(domain, situation), domain.shorthands))
            progress.update(len(texts))
        return texts

    return policy


def _best_call(domain: Domain[Any], situation: Situation, reward: RewardFunction, seed: int) -> Call:
    steps = [trial.step for trials in try_every_call(domain, situation).values() for trial in trials]
    refused = [step.call for step in situation.refusals]
    steps = [step for step in steps if step.call not in refused] or steps
    scores = [reward(step) for step in steps]
    best = max(scores) - TIE_TOLERANCE
    return _rng(seed, situation).choice(
        [step.call for step, score in zip(steps, scores, strict=True) if step.call and score >= best]
    )


def _rng(seed: int, situation: Situation) -> random.Random:
    return random.Random("/".join(map(str, (seed, *situation.moment))).encode(errors="replace"))
