"""What happens around each GRPO step of recovery: states move on, steps are logged, and the policy is watched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from accelerate.utils import gather_object

from silr_rl.agent.prompts import Style
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Trial
from silr_rl.rewards.callback import decode_situation
from silr_rl.runs import GROUPS, STEPS, RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.health import CollapseWatch, group_metrics
from silr_rl.train.pool import Group, Row, next_row
from silr_rl.train.recorder import Recorder
from silr_rl.verifier import get_gate


class Rollouts(Recorder):
    """Under step credit, holds a slot for each group of a batch. An empty slot takes the dataset's row: a new episode.

    A group can straddle processes, so every process gathers all samples and keeps the same slots.
    """

    def __init__(self, config: TrainConfig, args: Any, domain: Domain[Any], style: Style, run: RunFolder) -> None:
        super().__init__(run, args, [GROUPS, STEPS])
        self._config, self._args, self._domain, self._style = config, args, domain, style
        self._gate, groups = get_gate(config.gate), args.generation_batch_size // args.num_generations
        self._slots: list[Row | None] = self._saved.get("slots") or [None] * groups
        self._watch = CollapseWatch(**self._saved.get("watch", {}))
        self._rows: list[Row] = []

    def swap_rows(self, rows: list[Row]) -> list[Row]:
        first = self._args.process_index * len(rows)
        self._rows = [self._slots[i // self._args.num_generations] or row for i, row in enumerate(rows, first)]
        return self._rows

    def observe(self, texts: list[str], trials: list[Trial], rewards: list[float]) -> dict[str, float]:
        samples = gather_object(list(zip(self._rows, texts, trials, rewards, strict=True)))
        size, groups = self._args.num_generations, []
        for first in range(0, len(samples), size):
            rows, *columns = zip(*samples[first : first + size], strict=True)
            group = Group(rows[0], decode_situation(rows[0]["state"], self._config.backend)[1], *columns)
            applied = group.first_admitted(self._gate)
            groups.append(replace(group, notes=[{"applied": index == applied} for index in range(size)]))
        self._slots = [next_row(self._domain, g, self._gate, self._config.horizon, self._style) for g in groups]
        return self.record(groups, judged=groups)

    def record(self, groups: Sequence[Group], judged: Sequence[Group]) -> dict[str, float]:
        """Log the calls tried at each state, and give the health of the groups that advantages are taken over."""
        if self._logs:
            self._logs.add_groups(self._step + 1, groups)
            for warning in self._watch.check(judged):
                self._warn(warning)
        return group_metrics(judged)

    def _state(self) -> dict[str, Any]:
        return {"slots": self._slots, "watch": self._watch.state()}

    def _status(self, logs: dict[str, Any]) -> str:
        shares = ", ".join(
            f"{name} {logs[f'verdicts/{name}']:.0%}" for name in ("pass", "safe_progress", "fail", "error")
        )
        recovered = f"recovered {logs['episodes/recovered']:.0%}, " if "episodes/recovered" in logs else ""
        return (
            f"{recovered}reward {logs.get('score', logs['reward']):+.2f}; {shares}; tied {logs['groups/tied']:.0%},"
            f" distinct {logs['groups/distinct_completions']:.1f}, entropy {logs['entropy'] or 0:.2f}"
        )
