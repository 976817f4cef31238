"""From the rewards of a batch's trajectories to an advantage for each proposal. docs/method.md has the formulas.

Step and episode credit are here. Playouts are in playouts.py, and the credit that a critic carries is in critic.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from trl.trainer.utils import nanstd

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import Outcome, Proposal
from silr_rl.rewards.advantages import Floats, is_tied, lexicographic_ranks, standardize
from silr_rl.rewards.arms import is_stall
from silr_rl.rewards.lookup import Reward
from silr_rl.verifier import Verdict


class Trajectory(NamedTuple):
    episode: Episode
    rewards: list[float]  # one for each proposal


# The trajectories from one start, which GRPO compares with each other.
Group = Sequence[Trajectory]
# By group, trajectory and proposal.
Advantages = list[list[list[float]]]


class Credited(NamedTuple):
    """`scores` are what each group's trajectories are compared by, and `explores` whether the entropy bonus applies."""

    scores: list[list[float]]
    advantages: Advantages
    explores: bool
    metrics: dict[str, float]


class Credit(ABC):
    """A way to credit proposals. If it is `single_turn` a trajectory is one proposal, and otherwise a whole episode."""

    single_turn = True

    @abstractmethod
    def rewarded(self, episodes: Sequence[Episode]) -> Sequence[Any]:
        """This process's episodes as trajectories, which the other methods get back in groups."""

    def compared(self, group: Sequence[Any]) -> Sequence[Any]:
        """A whole group, with any part of its rewards that depends on the other trajectories."""
        return group

    @abstractmethod
    def assign(self, groups: Sequence[Any], args: Any, step: int) -> Credited:
        """Compare the trajectories of each group. `args` are TRL's."""

    def next_start(self, group: Any) -> Situation | None:
        """Where a group of single proposals goes on in the next GRPO step. None takes a new row of the dataset."""
        return None


@dataclass(frozen=True)
class StepCredit(Credit):
    """The calls at one state are compared by their rewards or, if `lexicographic`, first by their verdicts.

    With `score_once`, like proposals share one call of the reward. That is faster, but shares a reward's noise too.
    """

    reward: Reward
    lexicographic: bool = False
    score_once: bool = False

    def rewarded(self, episodes: Sequence[Episode]) -> list[Trajectory]:
        return _rewarded(episodes, lambda made: self.reward(made.step), self.score_once)

    def assign(self, groups: Sequence[Group], args: Any, step: int) -> Credited:
        scores, metrics = _returns(groups), {}
        if self.lexicographic:
            metrics["score"] = fmean(score for group in scores for score in group)  # the mean rank is always a half
            verdicts = ([episode.proposals[0].step.verdict for episode, _ in group] for group in groups)
            scores = [lexicographic_ranks(*group).tolist() for group in zip(verdicts, scores, strict=True)]
        advantages = step_advantages(torch.tensor(scores), args)[..., None].tolist()
        return Credited(scores, advantages, may_explore(groups, scores), metrics)

    def next_start(self, group: Group) -> Situation | None:
        """By the first admitted call, not the best: the policy must be able to reach the next state by itself."""
        moved = next(
            (episode for episode, _ in group if episode.proposals[0].applied and not episode.end.broke_order), None
        )
        return moved.end if moved and moved.outcome is Outcome.UNFINISHED else None


@dataclass(frozen=True)
class EpisodeCredit(Credit):
    """Whole episodes are compared. `kind` is `episode`, `return_to_go` or `episode_step`."""

    reward: Reward
    kind: str
    discount: float
    step_weight: float
    score_once: bool = False
    single_turn = False

    def rewarded(self, episodes: Sequence[Episode]) -> list[Trajectory]:
        return _rewarded(episodes, lambda made: self.reward.for_proposal(made.step, made.applied), self.score_once)

    def assign(self, groups: Sequence[Group], args: Any, step: int) -> Credited:
        advantages = [
            episode_advantages(
                self.kind,
                [rewards for _, rewards in group],
                [[made.situation.state for made in episode.proposals] for episode, _ in group],
                scale=args.scale_rewards != "none",
                discount=self.discount,
                step_weight=self.step_weight,
            )
            for group in groups
        ]
        scores, episodes = _returns(groups), [episode for group in groups for episode, _ in group]
        metrics = {
            "episodes/recovered": fmean(episode.outcome is Outcome.RECOVERED for episode in episodes),
            "episodes/proposals": fmean(len(episode.proposals) for episode in episodes),
        }
        return Credited(scores, advantages, may_explore(groups, scores), metrics)


def _rewarded(episodes: Sequence[Episode], reward: Callable[[Proposal], float], once: bool) -> list[Trajectory]:
    known: dict[int, float] = {}

    def score(made: Proposal) -> float:
        if not (once and id(made) in known):
            known[id(made)] = reward(made)
        return known[id(made)]

    return [Trajectory(episode, [*map(score, episode.proposals)]) for episode in episodes]


def _returns(groups: Sequence[Group]) -> list[list[float]]:
    return [[sum(rewards) for _, rewards in group] for group in groups]


def may_explore(groups: Sequence[Group], scores: list[list[float]]) -> bool:
    """Not where the rewards do nothing against invalid calls: the entropy bonus would then turn every call into one."""
    paid = [
        # A lone proposal counts by its score, which may be a rank.
        [
            pair
            for (episode, rewards), score in zip(group, group_scores, strict=True)
            for pair in zip(episode.proposals, rewards if len(rewards) > 1 else [score], strict=True)
        ]
        for group, group_scores in zip(groups, scores, strict=True)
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
    kind: str,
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
    if kind == "return_to_go":
        advantages = relative(to_go)
    else:
        advantages = np.repeat(relative(np.array([sum(episode) for episode in rewards])), lengths)
    if kind == "episode_step":
        visits: dict[Hashable, list[int]] = {}
        for place, state in enumerate(state for episode in states for state in episode):
            visits.setdefault(state, []).append(place)
        for places in visits.values():
            advantages[places] += step_weight * relative(to_go[places])
    return [part.tolist() for part in np.split(advantages, np.cumsum(lengths)[:-1])]
