"""The first half of a GRPO step: play groups of trajectories, reward them, and give each proposal its advantage.

trainer.py has the second half. A group can straddle processes, so each plays its own rows and then sees all groups.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from accelerate.utils import gather_object

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.prompts import Style
from silr_rl.env.rows import Row, load_situations, state_row
from silr_rl.env.rules import Env, Transition
from silr_rl.rewards.lookup import Reward
from silr_rl.train.batches import Batch
from silr_rl.train.config import TrainConfig
from silr_rl.train.credit import Group, Trajectory, assign_credit, may_explore
from silr_rl.train.monitoring import log_groups, watch_groups
from silr_rl.train.recorder import Recorder

# A proposal's text for each situation, with whatever the loss will need to know of it.
Sampler = Callable[[Sequence[Situation]], Sequence[tuple[str, Any]]]


@dataclass(frozen=True)
class Rollouts:
    """Under step credit a trajectory is one proposal, and under any other credit a whole episode."""

    config: TrainConfig
    args: Any
    env: Env
    domain: Domain[Any]
    style: Style
    reward: Reward
    recorder: Recorder
    log_every: int = 1

    @property
    def single_turn(self) -> bool:
        return self.config.credit == "step"

    def __call__(self, rows: list[Row], sample: Sampler) -> Batch:
        size, first = self.args.num_generations, self.args.process_index * len(rows)
        episodes, samples = self._play(self._starts(rows, first), sample)
        played = gather_object(self._rewarded(episodes))
        groups = [played[place : place + size] for place in range(0, len(played), size)]
        scores, advantages = assign_credit(groups, self.config, self.args)
        metrics = watch_groups(self.recorder, groups, advantages, self.config)
        if (self.recorder.state["steps"] + 1) % self.log_every == 0:
            log_groups(self.recorder, self.env, self.style, groups, None if self.single_turn else advantages)
        if self.single_turn:
            self.recorder.state["slots"] = [self._next_row(group) for group in groups]
        own = [advantage for group in advantages for advantage in group][first : first + len(rows)]
        return Batch(
            samples,
            [advantage for episode in own for advantage in episode],
            scores,
            metrics,
            may_explore(groups, scores),
        )

    def _starts(self, rows: list[Row], first: int) -> list[Situation]:
        """A group whose episode is under way goes on from its slot. The dataset cannot know, since it is read ahead."""
        if slots := self.recorder.state.get("slots"):
            rows = [slots[place // self.args.num_generations] or row for place, row in enumerate(rows, first)]
        states = dict.fromkeys(row["state"] for row in rows)
        situations = dict(zip(states, load_situations(self.domain, [*map(json.loads, states)]), strict=True))
        return [situations[row["state"]] for row in rows]

    def _play(self, starts: list[Situation], sample: Sampler) -> tuple[list[Episode], list[Any]]:
        """The episodes, and the sample behind each of their proposals."""
        rounds: list[list[Any]] = []

        def propose(_: Env, situations: Sequence[Situation]) -> list[str]:
            gather_object([True])
            texts, samples = zip(*sample(situations), strict=True)
            rounds.append(list(samples))
            return list(texts)

        episodes = run_episodes(self.env, propose, starts, rounds=1 if self.single_turn else None)
        while any(gather_object([False])):  # a sharded model or a vLLM server needs every process in every round
            sample(starts[:1])
        # Round n holds the n-th proposal of each episode that was still running, in the episodes' order.
        pending = [iter(samples) for samples in rounds]
        return episodes, [next(pending[turn]) for episode in episodes for turn in range(len(episode.proposals))]

    def _rewarded(self, episodes: Sequence[Episode]) -> list[Trajectory]:
        """For the numeric policy, whose steps rewards slow down, a group's like proposals are scored once."""
        known: dict[int, float] = {}

        def score(made: Transition) -> float:
            if id(made) not in known or self.config.policy != "numeric":
                own = self.reward(made.step) if self.single_turn else self.reward.for_proposal(made.step, made.applied)
                known[id(made)] = own
            return known[id(made)]

        return [Trajectory(episode, [*map(score, episode.proposals)]) for episode in episodes]

    def _next_row(self, group: Group) -> Row | None:
        """By the first admitted call, not the best: the policy must be able to reach the next state by itself."""
        reached = next((episode.end for episode, _ in group if episode.proposals[0].applied), None)
        if reached is None or self.env.rules.outcome(reached):
            return None
        return state_row(self.env, reached, self.style)
