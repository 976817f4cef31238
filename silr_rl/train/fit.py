"""The part of a run that changes weights: the warm start, then GRPO."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from silr_rl.errors import Stopped
from silr_rl.models.prefix_tree import without_cudnn_attention
from silr_rl.runtime.progress import log
from silr_rl.store.runs import RunFolder
from silr_rl.train.adapters import save_adapter, save_base
from silr_rl.train.base_model import load_base
from silr_rl.train.checkpoints import explaining_failed_writes, remove_unsealed
from silr_rl.train.recorder import Recorder
from silr_rl.train.signals import deferring_signals
from silr_rl.train.tasks.base import Task


def fit(run: RunFolder, task: Task, trainer: Any, recorder: Recorder) -> None:
    """Train from wherever the folder has got to, and save the adapter. Raises Stopped after a signal."""
    main = trainer.args.process_index == 0

    def stop_if_asked() -> None:
        if recorder.stop_requested():  # gathers, and so also waits for the first process's files
            message = f"saved after {recorder.facts()['steps']} GRPO steps; go on with --resume --out {run.path}"
            raise Stopped(message, recorder.stop.signal)

    with deferring_signals(recorder.stop), explaining_failed_writes(run, main):
        if main:
            remove_unsealed(run)
        if main and task.config.prompt == "readings" and not run.base.is_dir():
            with torch.random.fork_rng([]):
                model, tokenizer = load_base(task.config, trainer.args)  # anew, since the trainer's holds an adapter
            save_base(model, tokenizer, run.base)
        if main and not run.warm.is_dir():
            warm_up(task, trainer)
            save_adapter(trainer, run.warm)
        stop_if_asked()
        trainer.load_policy(run.warm, reference=True)
        checkpoint, weights = run.last_checkpoint(), None
        if checkpoint and recorder.state["finished"]:
            trainer.load_policy(checkpoint)  # resumed at its last step, the trainer would take one more
        else:
            log.info(
                "GRPO with the %s reward on %s, on %s",
                task.reward_name(task.config.reward),
                task.training.name,
                trainer.args.device,
            )
            with _own_wandb_run():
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


def warm_up(task: Task, trainer: Any) -> None:
    """Give the trainer's model the weights that GRPO starts from."""
    if not task.has_warm_start:
        return
    settings = task.config.warm_start
    if settings.adapter:
        log.info("Warm start: the adapter in %s", settings.adapter)
        trainer.load_policy(Path(settings.adapter).expanduser())
        return
    if settings.steps:
        log.info("Warm start: %d steps on random legal calls", settings.steps)
    # GRPO must draw the same samples if it is resumed from the saved warm start.
    with torch.random.fork_rng([]), _checkpointing(trainer.model, trainer.args):
        task.warm_start()


@contextmanager
def _checkpointing(model: Any, args: Any) -> Iterator[None]:
    """The trainer turns activation checkpointing on only once it trains."""
    if not args.activation_checkpointing:
        yield
        return
    options = dict(args.activation_checkpointing_kwargs or {})
    layers = {key: options.pop(key) for key in ("every_n_layers", "offload") if key in options}
    model.train().activation_checkpointing_enable(activation_checkpointing_kwargs=options or None, **layers)
    with without_cudnn_attention():
        yield
    model.activation_checkpointing_disable()


@contextmanager
def _own_wandb_run() -> Iterator[None]:
    """The trainer leaves its Weights & Biases run open, so the next run of a comparison would log into it."""
    before = getattr(sys.modules.get("wandb"), "run", None)
    yield
    if (run := getattr(sys.modules.get("wandb"), "run", None)) and run is not before:
        run.finish()
