"""Evaluation on dev during training, which picks the checkpoint to keep and may stop the run."""

from collections.abc import Callable, Mapping
from typing import Any

from transformers import TrainerCallback

from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.train.recorder import Recorder


class DevEvaluation(TrainerCallback):  # type: ignore[misc]
    """It must come before the recorder, which saves what it decides."""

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
