"""What happens around each GRPO step of any task: logs grow, checkpoints are sealed, and a signal is heeded."""

import math
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from transformers import TrainerCallback

from silr_rl.errors import InputError
from silr_rl.runtime.processes import handling_signals
from silr_rl.runtime.progress import Progress, log
from silr_rl.store.journal import append_records
from silr_rl.store.records import read_record
from silr_rl.store.runs import CHECKPOINT_STATE, METRICS, RunFolder
from silr_rl.store.schemas import CheckpointState
from silr_rl.train.checkpoints import seal_checkpoint


class Recorder(TrainerCallback):  # type: ignore[misc]
    """`logs` names the task's own files, and `status` makes a line of progress from the metrics.

    Whatever JSON is put in `state` goes into each checkpoint, and is there again after a resume.
    """

    def __init__(self, run: RunFolder, args: Any, logs: Sequence[str], status: Callable[[Any], str]) -> None:
        self._run, self._keep, self._logs, self._status = run, args.save_total_limit, (METRICS, *logs), status
        self._writes, self._save_due = args.process_index == 0, False
        checkpoint = run.last_checkpoint()
        saved: Any = read_record(checkpoint / CHECKPOINT_STATE, CheckpointState) if checkpoint else {}
        self.state: dict[str, Any] = {"steps": 0, "warnings": [], "finished": False, **saved}
        self.stop_signal = 0  # until one arrives
        self.trainer: Any = None
        self._kept: list[Any] = []

    def append(self, name: str, rows: Iterable[Mapping[str, Any]], step: int | None = None) -> None:
        """Add lines to a log, by default for the step under way."""
        if self._writes:
            step = self.state["steps"] + 1 if step is None else step
            append_records(self._run.path / name, ({"step": step, **row} for row in rows))

    def keep(self, part: Any) -> None:
        """Have something else that learns `save` itself into each checkpoint, and `load` from the last."""
        self._kept.append(part)
        if checkpoint := self._run.last_checkpoint():
            part.load(checkpoint)

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.state["warnings"].append(f"Step {self.state['steps'] + 1}: {warning}")
            log.warning("%s", self.state["warnings"][-1])

    def facts(self) -> dict[str, Any]:
        """What the summary says of training, including the part before a resume."""
        sharing = self.trainer.sharing
        shared = self.state.get("prompts_shared", True) and sharing is not None and not sharing.obstacle
        facts = {"steps": self.state["steps"], "prompts_shared": shared, "warnings": self.state["warnings"]}
        if best := self.state.get("best"):
            facts |= {"best": best, "stopped_early": bool(self.state.get("stopped_early"))}
        return facts

    def deferring_signals(self) -> AbstractContextManager[None]:
        """SIGTERM and Ctrl-C become requests to stop at the next point from which the run can resume."""

        def note(number: int, _: object) -> None:
            if self.stop_signal and number == signal.SIGINT:  # a scheduler and a launcher may each send SIGTERM
                raise KeyboardInterrupt
            self.stop_signal = number
            # The logger is not safe inside a handler.
            os.write(2, b"Stopping once this step is saved. Press Ctrl-C again to stop at once.\n")

        return handling_signals([signal.SIGINT, signal.SIGTERM], note)

    def stop_requested(self) -> bool:
        """A signal to any process stops them all."""
        if agreed := max(gather_object([self.stop_signal])):
            self.stop_signal = agreed
        return bool(agreed)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.save_total_limit = None  # the trainer would remove an old checkpoint before the new one is sealed
        for path in (self._run.path / name for name in self._logs if self._writes):
            path.touch()  # what came after the checkpoint will be done again
            os.truncate(path, _whole_lines(path, self.state.get("log_sizes", {}).get(path.name, 0)))
        if unlogged := self.state.get("unlogged"):
            self.trainer.restore_unlogged(unlogged)
        self._progress = Progress("GRPO", state.max_steps, state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        step, stopping = state.global_step, self.stop_requested()
        self.state |= {"steps": step, "finished": step >= state.max_steps or bool(self.state.get("stopped_early"))}
        self._save_due |= control.should_save or stopping
        # A checkpoint holds no samples, so it waits until those in hand are used up.
        used_up = step * args.gradient_accumulation_steps % (args.steps_per_generation * args.num_iterations) == 0
        control.should_save = self._save_due and (used_up or self.state["finished"])
        control.should_training_stop |= stopping and control.should_save

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        # The trainer's closing line holds timings, and repeats what a resumed run will log in its turn.
        if "reward" in logs and (self.state["finished"] or "train_runtime" not in logs):
            defined = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in logs.items()}
            self.append(METRICS, [defined], state.global_step)
            self._progress.update(state.global_step, self._status(logs))

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_due = False
        unlogged = self.trainer.unlogged()  # gathers, and so waits until every process has saved its part
        if self._writes:
            for part in self._kept:
                part.save(self._run.path / f"checkpoint-{state.global_step}")
            sizes = {name: (self._run.path / name).stat().st_size for name in self._logs}
            saved = {**self.state, **self.facts(), "log_sizes": sizes, "unlogged": unlogged}
            seal_checkpoint(self._run, state.global_step, saved, self._keep)


class DevEvaluation(TrainerCallback):  # type: ignore[misc]
    """Picks the checkpoint to keep, and may stop the run. It must come before the recorder, which saves that."""

    def __init__(
        self,
        trainer: Any,
        recorder: Recorder,
        evaluate: Callable[[], Mapping[str, Any]],
        every: int,
        patience: int | None,
    ) -> None:
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise InputError("dev.every: a sharded model cannot be evaluated in place; run `silr eval` on checkpoints")
        passes = trainer.args.steps_per_generation * trainer.args.num_iterations
        if every * trainer.args.gradient_accumulation_steps % passes:
            raise InputError(f"dev.every: a batch of samples lasts {passes} passes, so make it a multiple of that")
        self._recorder, self._evaluate, self._every, self._patience = recorder, evaluate, every, patience

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        step, saved = state.global_step, self._recorder.state
        if step % self._every and step < state.max_steps:
            return
        model.eval()
        summary = self._evaluate()
        model.train()
        found = {key: summary[key] for key in ("recovery", "unsafe_steps")}
        self._recorder.trainer.add_metrics({f"dev/{key}": value for key, value in found.items()})
        control.should_log, best = True, saved.get("best")
        if not best or (found["recovery"], -found["unsafe_steps"]) > (best["recovery"], -best["unsafe_steps"]):
            saved["best"], control.should_save = {"suite": summary["suite"], "step": step, **found}, True
        elif self._patience and step - best["step"] >= self._patience * self._every and step < state.max_steps:
            saved["stopped_early"] = control.should_save = control.should_training_stop = True
        message = "Step %d: recovery %.3f on %s; the best is at step %d"
        log.info(message, step, found["recovery"], summary["suite"], saved["best"]["step"])


def _whole_lines(path: Path, size: int) -> int:
    """The size that a log had, or if it has been cut off since, that of its whole lines."""
    if size <= path.stat().st_size:
        return size
    with path.open("rb") as file:
        return sum(len(line) for line in file if line.endswith(b"\n"))
