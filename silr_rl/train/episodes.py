"""Groups of whole episodes. Each proposal becomes a training row of its own, under the very prompt that it answered."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

from accelerate.utils import gather_object

from silr_rl.agent.chat import Chat
from silr_rl.agent.episodes import Episode, Outcome, Proposal, run_episodes
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation, Trial
from silr_rl.rewards.callback import dataset_row, decode_situation, verdict_metrics
from silr_rl.rewards.credit import episode_advantages
from silr_rl.rewards.lookup import Reward
from silr_rl.train.config import TrainConfig
from silr_rl.train.pool import Group, Row
from silr_rl.train.rollouts import Rollouts
from silr_rl.verifier import get_gate


class Sample(NamedTuple):
    """The tokens of one proposal. vLLM also gives its log-probabilities and the tokens that it sampled among."""

    prompt: list[int]
    completion: list[int]
    log_probs: list[float | None] | None = None
    support: list[list[int]] | None = None


Generate = Callable[[list[list[int]]], list[Sample]]


class Played(NamedTuple):
    """This process's proposals, with the whole batch's metrics."""

    samples: list[Sample]
    advantages: list[float]
    metrics: dict[str, float]


class _Scored(NamedTuple):
    episode: Episode
    rewards: list[float]


@dataclass(frozen=True)
class EpisodeSampler:
    config: TrainConfig
    args: Any
    domain: Domain[Any]
    chat: Chat
    reward: Reward
    rollouts: Rollouts

    def __call__(self, rows: list[Row], generate: Generate) -> Played:
        """Play an episode from each row. A group can straddle processes, so each of them scores the whole batch."""
        episodes, samples = self._play(rows, generate)
        batch = gather_object([_Scored(episode, list(map(self._pay, episode.proposals))) for episode in episodes])
        size = self.args.num_generations
        groups = [batch[first : first + size] for first in range(0, len(batch), size)]
        by_group = [self._advantages(group) for group in groups]
        pairs = list(zip(groups, by_group, strict=True))
        visits = [visit for n, pair in enumerate(pairs) for visit in self._by_state(*pair, first_episode=n * size)]
        health = self.rollouts.record(visits, judged=[_whole(*pair) for pair in pairs])
        own = [episode for group in by_group for episode in group][self.args.process_index * len(rows) :][: len(rows)]
        metrics = {
            "reward": fmean(sum(rewards) for _, rewards in batch),
            "episodes/recovered": fmean(episode.outcome is Outcome.RECOVERED for episode, _ in batch),
            "episodes/proposals": fmean(len(episode.proposals) for episode, _ in batch),
            **verdict_metrics([proposal.step for episode, _ in batch for proposal in episode.proposals]),
        }
        return Played(samples, [advantage for episode in own for advantage in episode], metrics | health)

    def _play(self, rows: list[Row], generate: Generate) -> tuple[list[Episode], list[Sample]]:
        rounds: list[list[Sample]] = []

        def policy(domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
            gather_object([True])
            rounds.append(generate(self.chat.encode([self.chat.messages(domain, here) for here in situations])))
            return self.chat.decode([sample.completion for sample in rounds[-1]])

        starts = [decode_situation(row["state"], self.config.backend)[1] for row in rows]
        limits = (self.config.horizon, self.config.max_proposals)
        episodes = run_episodes(self.domain, policy, starts, get_gate(self.config.gate), *limits)
        while any(gather_object([False])):  # a sharded model or a vLLM server needs every process in every round
            generate([rounds[0][0].prompt])
        # Round n holds the n-th proposal of each episode that was still running, in the episodes' order.
        pending = [iter(samples) for samples in rounds]
        return episodes, [next(pending[turn]) for episode in episodes for turn in range(len(episode.proposals))]

    def _pay(self, proposal: Proposal) -> float:
        """A strict gate refuses some safe calls, and proposing one again and again must not pay."""
        reward = self.reward(proposal.step)
        return reward if proposal.applied else min(reward, -self.reward.step_cost)

    def _advantages(self, group: Sequence[_Scored]) -> list[list[float]]:
        return episode_advantages(
            self.config.credit,
            [rewards for _, rewards in group],
            [[proposal.situation.state for proposal in episode.proposals] for episode, _ in group],
            discount=self.config.discount,
            step_weight=self.config.step_weight,
            scale=self.args.scale_rewards != "none",
        )

    def _by_state(self, group: Sequence[_Scored], advantages: list[list[float]], first_episode: int) -> list[Group]:
        """The logs hold the calls tried at one state together, as they do under step credit."""
        visits: dict[Hashable, list[tuple[Proposal, float, dict[str, Any]]]] = {}
        for number, (episode, rewards) in enumerate(group):
            for turn, proposal in enumerate(episode.proposals):
                notes = {"episode": first_episode + number, "turn": turn, "advantage": advantages[number][turn]}
                visit = (proposal, rewards[turn], {"applied": proposal.applied, **notes})
                visits.setdefault(proposal.situation.state, []).append(visit)
        groups = []
        for proposals, rewards, notes in (zip(*listed, strict=True) for listed in visits.values()):
            row = dataset_row(self.domain, proposals[0].situation, self.chat.style)
            groups.append(replace(_as_group(proposals, rewards), row=row, notes=notes))
        return groups


def _whole(group: Sequence[_Scored], advantages: list[list[float]]) -> Group:
    """For the health checks: a group of episodes is tied if all of its advantages are."""
    proposals = [proposal for episode, _ in group for proposal in episode.proposals]
    return _as_group(proposals, [advantage for episode in advantages for advantage in episode])


def _as_group(proposals: Sequence[Proposal], rewards: Sequence[float]) -> Group:
    trials = [Trial(proposal.step, proposal.shadow) for proposal in proposals]
    return Group({}, proposals[0].situation, [proposal.text for proposal in proposals], trials, rewards)
