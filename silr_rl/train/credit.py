"""From the rewards of a batch's trajectories to an advantage for each proposal. docs/method.md has the formulas."""

from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from trl.trainer.utils import nanstd

from silr_rl.env.episodes import Episode
from silr_rl.rewards.advantages import Floats, lexicographic_ranks, standardize
from silr_rl.rewards.arms import is_stall
from silr_rl.train.config import Credit, TrainConfig
from silr_rl.train.health import is_tied
from silr_rl.verifier import Verdict


class Trajectory(NamedTuple):
    episode: Episode
    rewards: list[float]  # one for each proposal


# The trajectories from one start, which GRPO compares with each other.
Group = Sequence[Trajectory]
# By group, trajectory and proposal.
Advantages = list[list[list[float]]]


def assign_credit(groups: Sequence[Group], config: TrainConfig, args: Any) -> tuple[list[list[float]], Advantages]:
    """What each trajectory is compared by, which is its return or its rank, and the advantages."""
    scores = [[sum(rewards) for _, rewards in group] for group in groups]
    if config.advantage == "lexicographic":
        verdicts = ([episode.proposals[0].step.verdict for episode, _ in group] for group in groups)
        scores = [lexicographic_ranks(*group).tolist() for group in zip(verdicts, scores, strict=True)]
    if config.credit == "step":
        return scores, step_advantages(torch.tensor(scores), args)[..., None].tolist()
    return scores, [
        episode_advantages(
            config.credit,
            [rewards for _, rewards in group],
            [[made.situation.state for made in episode.proposals] for episode, _ in group],
            scale=args.scale_rewards != "none",
            discount=config.discount,
            step_weight=config.step_weight,
        )
        for group in groups
    ]


def may_explore(groups: Sequence[Group], scores: list[list[float]]) -> bool:
    """Not where the rewards do nothing against invalid calls: the entropy bonus would then turn every call into one."""
    paid = [
        # A lone proposal counts by its score, which may be a rank.
        [
            pair
            for (episode, rewards), score in zip(group, own, strict=True)
            for pair in zip(episode.proposals, rewards if len(rewards) > 1 else [score], strict=True)
        ]
        for group, own in zip(groups, scores, strict=True)
    ]
    invalid = [[reward for made, reward in group if made.step.verdict is Verdict.ERROR] for group in paid]
    if not any(invalid):
        return True
    useful = ([reward for made, reward in group if made.step.safe and not is_stall(made.step)] for group in paid)
    indifferent = any(bad and good and max(bad) >= min(good) for bad, good in zip(invalid, useful, strict=True))
    return not (indifferent or all(is_tied([reward for _, reward in group]) for group in paid))


def step_advantages(scores: torch.Tensor, args: Any) -> torch.Tensor:
    """GRPO's own, to the last bit of what TRL computes. `scores` has a row for each group."""

    def relative(values: torch.Tensor, scale: str) -> torch.Tensor:
        spread = nanstd(values, dim=1, keepdim=True) if scale == "group" else nanstd(values.flatten())
        return (values - values.nanmean(dim=1, keepdim=True)) / (1 if scale == "none" else spread + 1e-4)

    [weight] = args.reward_weights or [1.0]
    if args.multi_objective_aggregation == "normalize_then_sum":
        return relative(weight * relative(scores, "group").view(1, -1), "batch").view_as(scores)
    return relative(weight * scores, args.scale_rewards)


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
