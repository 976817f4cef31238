"""What happens around each GRPO step: states move on, steps are logged and saved, and the policy is watched."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback

from silr_rl.agent.prompts import Style
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Trial
from silr_rl.progress import Progress, log
from silr_rl.rewards.callback import decode_situation
from silr_rl.runs import CHECKPOINT_STATE, RunFolder, read_record
from silr_rl.train.checkpoints import seal_checkpoint
from silr_rl.train.config import TrainConfig
from silr_rl.train.health import CollapseWatch, group_metrics
from silr_rl.train.logs import RunLogs
from silr_rl.train.pool import Group, Row, next_row
from silr_rl.train.signals import StopRequest
from silr_rl.verifier import get_gate


class Rollouts(TrainerCallback):  # type: ignore[misc]
    """Under step credit, holds a slot for each group of a batch. An empty slot takes the dataset's row: a new episode.

    A group can straddle processes, so every process gathers all samples and keeps the same slots.
    """

    def __init__(self, config: TrainConfig, args: Any, domain: Domain[Any], style: Style, run: RunFolder) -> None:
        self._config, self._args, self._domain, self._style, self._run = config, args, domain, style, run
        self._gate, self._keep = get_gate(config.gate), args.save_total_limit
        checkpoint = run.last_checkpoint()
        self._saved = saved = read_record(checkpoint / CHECKPOINT_STATE) if checkpoint else {}
        self._slots: list[Row | None] = saved.get("slots") or [None] * (
            args.generation_batch_size // args.num_generations
        )
        self._step: int = saved.get("steps", 0)
        self._warnings: list[str] = saved.get("warnings", [])
        self._watch = CollapseWatch(**saved.get("watch", {}))
        self._logs: RunLogs | None = None
        self._rows: list[Row] = []
        self._save_due = False
        self.finished: bool = saved.get("finished", False)
        self.stop = StopRequest()
        self.trainer: Any = None

    def facts(self) -> dict[str, Any]:
        """What the summary says of training, including the part before a resume."""
        sharing = self.trainer.sharing
        shared = self._saved.get("prompts_shared", True) and sharing is not None and not sharing.obstacle
        return {"steps": self._step, "prompts_shared": shared, "warnings": self._warnings}

    def stop_requested(self) -> bool:
        """A signal to any process stops them all."""
        if agreed := max(gather_object([self.stop.signal])):
            self.stop.signal = agreed
        return bool(agreed)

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
                self._warnings.append(f"Step {self._step + 1}: {warning}")
                log.warning("%s", self._warnings[-1])
        return group_metrics(judged)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.save_total_limit = None  # the trainer would remove an old checkpoint before the new one is sealed
        if args.process_index == 0:
            self._logs = RunLogs(self._run.path, self._saved.get("log_sizes"))
        if unlogged := self._saved.get("unlogged"):
            self.trainer.restore_unlogged(unlogged)
        self._progress = Progress("GRPO", state.max_steps, state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._step, self.finished = state.global_step, state.global_step >= state.max_steps
        stopping = self.stop_requested()
        self._save_due |= control.should_save or stopping
        # A checkpoint holds no samples, so it waits until those in hand are used up.
        used_up = self._step * args.gradient_accumulation_steps % (args.steps_per_generation * args.num_iterations) == 0
        control.should_save = self._save_due and (used_up or self.finished)
        control.should_training_stop |= stopping and control.should_save

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        # The trainer's closing line holds timings, and repeats what a resumed run will log in its turn.
        if self._logs and "reward" in logs and (self.finished or "train_runtime" not in logs):
            self._logs.add_metrics(state.global_step, logs)
            self._progress.update(state.global_step, _status(logs))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_due = False
        unlogged = self.trainer.unlogged()  # gathers, and so waits until every process has saved its part
        if self._logs:
            saved = {**self.facts(), "finished": self.finished, "slots": self._slots, "watch": self._watch.state()}
            saved |= {"log_sizes": self._logs.sizes(), "unlogged": unlogged}
            seal_checkpoint(self._run, state.global_step, saved, self._keep)


def _status(logs: dict[str, Any]) -> str:
    shares = ", ".join(f"{name} {logs[f'verdicts/{name}']:.0%}" for name in ("pass", "safe_progress", "fail", "error"))
    recovered = f"recovered {logs['episodes/recovered']:.0%}, " if "episodes/recovered" in logs else ""
    return (
        f"{recovered}reward {logs.get('score', logs['reward']):+.2f}; {shares}; tied {logs['groups/tied']:.0%},"
        f" distinct {logs['groups/distinct_completions']:.1f}, entropy {logs['entropy'] or 0:.2f}"
    )
