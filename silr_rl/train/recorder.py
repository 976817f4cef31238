"""What happens around each GRPO step of any task: logs grow, checkpoints are sealed, and a signal is heeded."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback

from silr_rl.progress import Progress, log
from silr_rl.runs import CHECKPOINT_STATE, RunFolder, read_record
from silr_rl.train.checkpoints import seal_checkpoint
from silr_rl.train.logs import RunLogs
from silr_rl.train.signals import StopRequest


class Recorder(TrainerCallback, ABC):  # type: ignore[misc]
    """`logs` names the task's own files, beside the metrics."""

    def __init__(self, run: RunFolder, args: Any, logs: Sequence[str]) -> None:
        self._run, self._keep, self._log_names = run, args.save_total_limit, logs
        checkpoint = run.last_checkpoint()
        self._saved = saved = read_record(checkpoint / CHECKPOINT_STATE) if checkpoint else {}
        self._step: int = saved.get("steps", 0)
        self._warnings: list[str] = saved.get("warnings", [])
        self._logs: RunLogs | None = None
        self._save_due = False
        self.finished: bool = saved.get("finished", False)
        self.stop = StopRequest()
        self.trainer: Any = None

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """JSON for a checkpoint, which a resumed run finds in `_saved`."""

    @abstractmethod
    def _status(self, logs: dict[str, Any]) -> str:
        """For a line of progress."""

    def _warn(self, warning: str) -> None:
        self._warnings.append(f"Step {self._step + 1}: {warning}")
        log.warning("%s", self._warnings[-1])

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

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.save_total_limit = None  # the trainer would remove an old checkpoint before the new one is sealed
        if args.process_index == 0:
            self._logs = RunLogs(self._run.path, self._log_names, self._saved.get("log_sizes"))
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
            self._progress.update(state.global_step, self._status(logs))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_due = False
        unlogged = self.trainer.unlogged()  # gathers, and so waits until every process has saved its part
        if self._logs:
            saved = {**self.facts(), "finished": self.finished, **self._state()}
            saved |= {"log_sizes": self._logs.sizes(), "unlogged": unlogged}
            seal_checkpoint(self._run, state.global_step, saved, self._keep)
