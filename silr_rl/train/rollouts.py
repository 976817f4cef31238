"""The first half of a GRPO step: play groups of trajectories, reward them, and give each proposal its advantage.

trainer.py has the second half. A group can straddle processes, so each plays its own rows and then sees all groups.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from accelerate.utils import gather_object

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.prompts import Style
from silr_rl.env.rows import Row, load_situations, state_row
from silr_rl.env.rules import Env
from silr_rl.train.batches import Batch
from silr_rl.train.credit import Credit
from silr_rl.train.monitoring import log_groups, watch_groups
from silr_rl.train.recorder import Recorder

# A proposal's text for each situation, with whatever the loss will need to know of it.
Sampler = Callable[[Sequence[Situation]], Sequence[tuple[str, Any]]]


@dataclass(frozen=True)
class Rollouts:
    """Turns rows of the dataset into a batch, on frozen scenarios and on timelines.

    Attributes:
        starts: the training suite's. A row plays on the domain of the start that has its scenario's id.
        credit: says whether a trajectory is one proposal or a whole episode, what it earns, and how it is compared.
        args: TRL's `GRPOConfig`.
        log_every: how many steps apart the samples are logged. At 0 they are neither logged nor watched for collapse.
    """

    env: Env
    starts: Sequence[Situation]
    style: Style
    credit: Credit
    recorder: Recorder
    args: Any
    log_every: int = 1

    def __call__(self, rows: list[Row], sample: Sampler) -> Batch:
        size, first, step = self.args.num_generations, self.args.process_index * len(rows), self.recorder.state["steps"]
        episodes, samples = self._play(self._situations(rows, first), sample)
        trajectories = gather_object(self.credit.rewarded(episodes))
        groups = [self.credit.compared(trajectories[n : n + size]) for n in range(0, len(trajectories), size)]
        scores, advantages, explores, metrics = self.credit.assign(groups, self.args, step)
        if self.log_every:
            early, of_episodes = step < self.args.max_steps / 4, None if self.credit.single_turn else advantages
            metrics = watch_groups(self.recorder, groups, of_episodes, early) | metrics
            if (step + 1) % self.log_every == 0:
                log_groups(self.recorder, self.env, self.style, groups, of_episodes)
        if self.credit.single_turn:
            reached = map(self.credit.next_start, groups)
            self.recorder.state["slots"] = [here and state_row(self.env, here, self.style) for here in reached]
        by_episode = [episode for group in advantages for episode in group][first : first + len(rows)]
        return Batch(samples, [advantage for episode in by_episode for advantage in episode], scores, metrics, explores)

    def _situations(self, rows: list[Row], first: int) -> list[Situation]:
        """A group whose episode is under way goes on from its slot. The dataset cannot know, since it is read ahead."""
        if slots := self.recorder.state.get("slots"):
            rows = [slots[place // self.args.num_generations] or row for place, row in enumerate(rows, first)]
        texts = dict.fromkeys(row["state"] for row in rows)
        records = [json.loads(text) for text in texts]
        loaded = load_situations(records, [self._domains[record["id"]] for record in records])
        situations = dict(zip(texts, loaded, strict=True))
        return [situations[row["state"]] for row in rows]

    @cached_property
    def _domains(self) -> dict[str, Domain[Any]]:
        """By scenario, and not by the name in a row, which holds a path that may differ after a resume."""
        return {start.scenario: start.domain for start in self.starts}

    def _play(self, starts: list[Situation], sample: Sampler) -> tuple[list[Episode], list[Any]]:
        """The episodes, and the sample behind each of their proposals."""
        rounds: list[list[Any]] = []

        def propose(_: Env, situations: Sequence[Situation]) -> list[str]:
            gather_object([True])
            texts, samples = zip(*sample(situations), strict=True)
            rounds.append(list(samples))
            return list(texts)

        episodes = run_episodes(self.env, propose, starts, rounds=1 if self.credit.single_turn else None)
        while any(gather_object([False])):  # a sharded model or a vLLM server needs every process in every round
            sample(starts[:1])
        # Round n holds the n-th proposal of each episode that was still running, in the episodes' order.
        pending = [iter(samples) for samples in rounds]
        return episodes, [next(pending[turn]) for episode in episodes for turn in range(len(episode.proposals))]
