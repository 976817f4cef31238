"""What happens around each GRPO step: states move on, steps are logged, and the policy's health is watched."""

from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback

from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Trial
from silr_rl.files import write_json
from silr_rl.models.sharing import Sharing
from silr_rl.progress import Progress, log
from silr_rl.records import FORMAT
from silr_rl.rewards.callback import decode_situation
from silr_rl.runs import CHECKPOINT_STATE, read_record
from silr_rl.train.config import TrainConfig
from silr_rl.train.health import CollapseWatch, group_metrics
from silr_rl.train.logs import RunLogs
from silr_rl.train.pool import Group, Row, next_row
from silr_rl.verifier import get_gate


class Rollouts(TrainerCallback):  # type: ignore[misc]
    """Holds a slot for each group of a batch. An empty slot takes the dataset's row, which starts a new episode.

    A group can straddle processes, so every process gathers all samples and keeps the same slots.
    """

    def __init__(self, config: TrainConfig, args: Any, domain: Domain[Any], checkpoint: Path | None) -> None:
        self._config, self._args, self._domain, self._gate = config, args, domain, get_gate(config.gate)
        saved = read_record(checkpoint / CHECKPOINT_STATE) if checkpoint else {}
        self._slots: list[Row | None] = saved.get("slots") or [None] * (
            args.generation_batch_size // args.num_generations
        )
        self._step: int = saved.get("steps", 0)
        self._warnings: list[str] = saved.get("warnings", [])
        self._shared_so_far: bool = saved.get("prompts_shared", True)
        self.finished: bool = saved.get("finished", False)
        self.sharing: Sharing | None = None
        self._log_sizes: dict[str, int] | None = saved.get("log_sizes")
        self._logs: RunLogs | None = None
        self._watch = CollapseWatch()
        self._rows: list[Row] = []

    def facts(self) -> dict[str, Any]:
        """What the summary says of training, including the part before a resume."""
        shared = self._shared_so_far and self.sharing is not None and not self.sharing.obstacle
        return {"steps": self._step, "prompts_shared": shared, "warnings": self._warnings}

    def swap_rows(self, rows: list[Row]) -> list[Row]:
        first = self._args.process_index * len(rows)
        self._rows = [self._slots[i // self._args.num_generations] or row for i, row in enumerate(rows, first)]
        return self._rows

    def observe(self, texts: list[str], trials: list[Trial], rewards: list[float]) -> dict[str, float]:
        samples = gather_object(list(zip(self._rows, texts, trials, rewards, strict=True)))
        size, groups = self._args.num_generations, []
        for first in range(0, len(samples), size):
            rows, *columns = zip(*samples[first : first + size], strict=True)
            groups.append(Group(rows[0], decode_situation(rows[0]["state"], self._config.backend)[1], *columns))
        self._slots = [next_row(self._domain, group, self._gate, self._config.horizon) for group in groups]
        if self._logs:
            self._logs.add_groups(self._step + 1, groups, self._gate)
            for warning in self._watch.check(groups):
                self._warnings.append(f"Step {self._step + 1}: {warning}")
                log.warning("%s", self._warnings[-1])
        return group_metrics(groups)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.process_index == 0:
            self._logs = RunLogs(Path(args.output_dir), self._log_sizes)
        self._progress = Progress("GRPO", state.max_steps, state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step = state.global_step

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if self._logs and "reward" in logs:
            self._logs.add_metrics(state.global_step, logs)
            self._progress.update(state.global_step, _status(logs))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        gather_object([None])  # waits until every process has saved its part
        if self._logs:
            saved = {**self.facts(), "finished": state.global_step >= state.max_steps, "slots": self._slots}
            path = Path(args.output_dir) / f"checkpoint-{state.global_step}" / CHECKPOINT_STATE
            write_json(path, {"format": FORMAT, **saved, "log_sizes": self._logs.sizes()})


def _status(logs: dict[str, Any]) -> str:
    shares = ", ".join(f"{name} {logs[f'verdicts/{name}']:.0%}" for name in ("pass", "safe_progress", "fail", "error"))
    return (
        f"reward {logs.get('score', logs['reward']):+.2f}; {shares}; tied {logs['groups/tied']:.0%},"
        f" distinct {logs['groups/distinct_completions']:.1f}, entropy {logs['entropy'] or 0:.2f}"
    )
