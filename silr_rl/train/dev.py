"""Evaluation on dev during training, which picks the checkpoint to keep and may stop the run."""

from collections.abc import Callable, Mapping
from typing import Any

from transformers import TrainerCallback

from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.train.config import Dev
from silr_rl.train.recorder import Recorder


class DevEvaluation(TrainerCallback):  # type: ignore[misc]
    """It must come before the recorder, which saves what it decides."""

    def __init__(self, settings: Dev, evaluate: Callable[[], Mapping[str, Any]], recorder: Recorder, args: Any) -> None:
        if (
            settings.every
            * args.gradient_accumulation_steps
            % (steps := args.steps_per_generation * args.num_iterations)
        ):
            raise InputError(f"dev.every: a batch of samples lasts {steps} passes, so make it a multiple of that")
        self._settings, self._evaluate, self._recorder = settings, evaluate, recorder

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        step, saved, settings = state.global_step, self._recorder.state, self._settings
        if step % settings.every and step < state.max_steps:
            return
        model.eval()
        summary = self._evaluate()
        model.train()
        found = {key: summary[key] for key in ("recovery", "unsafe_steps")}
        self._recorder.trainer.add_metrics({f"dev/{key}": value for key, value in found.items()})
        control.should_log, best = True, saved.get("best")
        if not best or (found["recovery"], -found["unsafe_steps"]) > (best["recovery"], -best["unsafe_steps"]):
            saved["best"], control.should_save = {"suite": summary["suite"], "step": step, **found}, True
        elif settings.patience and step - best["step"] >= settings.patience * settings.every and step < state.max_steps:
            saved["stopped_early"] = control.should_save = control.should_training_stop = True
        log.info(
            "Step %d: recovery %.3f on %s; the best is at step %d",
            step,
            found["recovery"],
            summary["suite"],
            saved["best"]["step"],
        )
