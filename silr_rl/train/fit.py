"""The part of a run that changes weights: the warm start, then GRPO."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from silr_rl.errors import Stopped
from silr_rl.runtime.progress import log
from silr_rl.store.runs import RunFolder
from silr_rl.train.adapters import save_adapter
from silr_rl.train.checkpoints import explaining_failed_writes, remove_unsealed
from silr_rl.train.learner import Learner
from silr_rl.train.recorder import Recorder
from silr_rl.train.signals import deferring_signals


def fit(run: RunFolder, learner: Learner, trainer: Any, recorder: Recorder) -> None:
    """Train from wherever the folder has got to, and save the adapter. Raises Stopped after a signal."""
    main = trainer.args.process_index == 0

    def stop_if_asked() -> None:
        if recorder.stop_requested():  # gathers, and so also waits for the first process's files
            message = f"saved after {recorder.facts()['steps']} GRPO steps; go on with --resume --out {run.path}"
            raise Stopped(message, recorder.stop.signal)

    with deferring_signals(recorder.stop), explaining_failed_writes(run, main):
        if main:
            remove_unsealed(run)
        if main and not run.warm.is_dir():
            learner.warm_up(trainer, run)
            save_adapter(trainer, run.warm)
        stop_if_asked()
        trainer.load_policy(run.warm, reference=True)
        checkpoint, weights = run.last_checkpoint(), None
        if checkpoint and recorder.state["finished"]:
            trainer.load_policy(checkpoint)  # resumed at its last step, the trainer would take one more
        else:
            task = learner.task
            reward = task.settings.reward_name(task.settings.reward)
            log.info("GRPO with the %s reward on %s, on %s", reward, task.training.name, trainer.args.device)
            with _separate_wandb_run():
                trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
            if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:  # only training shards the model
                weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)  # every process takes part
        if recorder.state["finished"]:
            if best := recorder.state.get("best"):
                stop_if_asked()
                trainer.load_policy(run.path / f"checkpoint-{best['step']}")
            if main and not run.adapter.is_dir():
                save_adapter(trainer, run.adapter, weights)
        stop_if_asked()


@contextmanager
def _separate_wandb_run() -> Iterator[None]:
    """The trainer leaves its Weights & Biases run open, so the next run of a comparison would log into it."""
    before = getattr(sys.modules.get("wandb"), "run", None)
    yield
    if (run := getattr(sys.modules.get("wandb"), "run", None)) and run is not before:
        run.finish()
