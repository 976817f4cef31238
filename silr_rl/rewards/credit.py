"""From the rewards along a group of episodes to an advantage for each proposal. docs/method.md has the formulas."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Literal

import numpy as np

from silr_rl.rewards.advantages import Floats, standardize

Credit = Literal["step", "episode", "return_to_go", "episode_step"]


def returns_to_go(rewards: Sequence[float], discount: float) -> list[float]:
    return list(accumulate(reversed(rewards), lambda later, reward: reward + discount * later))[::-1]


def episode_advantages(
    credit: Credit,
    rewards: Sequence[Sequence[float]],
    states: Sequence[Sequence[Hashable]],
    *,
    discount: float,
    step_weight: float,
    scale: bool = True,
) -> list[list[float]]:
    """`rewards` and `states` have a row for each episode of one group, with an entry for each proposal."""

    def relative(values: Floats) -> Floats:
        return standardize(values) if scale else values - values.mean()

    lengths = [len(episode) for episode in rewards]
    to_go = np.concatenate([returns_to_go(episode, discount) for episode in rewards])
    if credit == "return_to_go":
        advantages = relative(to_go)
    else:
        advantages = np.repeat(relative(np.array([sum(episode) for episode in rewards])), lengths)
    if credit == "episode_step":
        visits: dict[Hashable, list[int]] = {}
        for place, state in enumerate(state for episode in states for state in episode):
            visits.setdefault(state, []).append(place)
        for places in visits.values():
            advantages[places] += step_weight * relative(to_go[places])
    return [part.tolist() for part in np.split(advantages, np.cumsum(lengths)[:-1])]
