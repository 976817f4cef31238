"""Putting model, adapter, dataset and trainer together, which is also the last check of a configuration."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import PrinterCallback, ProgressCallback, get_scheduler

from silr_rl.errors import InputError, first_line, located
from silr_rl.runtime.processes import Processes
from silr_rl.store.runs import RunFolder
from silr_rl.train.adapters import check_adapter
from silr_rl.train.arguments import make_lora_config
from silr_rl.train.base_model import load_base
from silr_rl.train.config import TrainConfig
from silr_rl.train.dev import DevEvaluation
from silr_rl.train.lora import adapt, plain_initialisation
from silr_rl.train.recorder import Recorder
from silr_rl.train.tasks.base import Task
from silr_rl.train.tasks.numeric import NumericTask
from silr_rl.train.trainer import SharedPromptTrainer


def load_trainable(
    config: TrainConfig, args: Any, run: RunFolder | None = None, *, weights: bool = True
) -> tuple[Any, Any]:
    """The base model with a fresh adapter, and its tokenizer."""
    make_lora_config(config)  # its faults are found before the weights are downloaded
    model, tokenizer = load_base(config, args, run, weights=weights)
    model = adapt(model, config, begun=bool(run and run.is_run()))
    if config.warm_start.adapter and not (run and run.warm.is_dir()):
        with located("warm_start.adapter"):
            check_adapter(model, Path(config.warm_start.adapter).expanduser())
    return model, tokenizer


def _check_optimizer(trainer: Any) -> None:
    """The trainer builds its optimiser and schedule only once training begins, so try them now."""
    args = trainer.args
    trainer.get_optimizer_cls_and_kwargs(args, trainer.model)
    stand_in = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=args.learning_rate)
    steps = max(args.max_steps, 1)
    get_scheduler(args.lr_scheduler_type, stand_in, args.get_warmup_steps(steps), steps, args.lr_scheduler_kwargs)


def make_trainer(run: RunFolder, task: Task, args: Any) -> tuple[Any, Recorder]:
    """Comes before the run's folder is claimed, so that whatever TRL refuses is refused before any work."""
    recorder = Recorder(run, args, task.logs, task.status)
    try:
        trainer = (
            task.make_trainer(recorder, args)
            if isinstance(task, NumericTask)
            else _language_trainer(run, task, recorder, args)
        )
        _check_optimizer(trainer)
    except InputError:
        raise
    except (ValueError, TypeError, ImportError, RuntimeError) as error:
        raise InputError(f"the trainer refuses this configuration: {first_line(error)}") from error
    for printer in (PrinterCallback, ProgressCallback):  # they write to standard output, which is for results
        trainer.remove_callback(printer)
    if task.config.dev.every:
        if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise InputError("dev.every: a sharded model cannot be evaluated in place; run `silr eval` on checkpoints")
        evaluate = partial(task.evaluate_on_dev, Processes(args.process_index, args.world_size))
        trainer.add_callback(DevEvaluation(task.config.dev, evaluate, recorder, args))
    trainer.add_callback(recorder)
    recorder.trainer = trainer
    return trainer, recorder


def _language_trainer(run: RunFolder, task: Task, recorder: Recorder, args: Any) -> SharedPromptTrainer:
    model, tokenizer = load_trainable(config := task.config, args, run)
    rows = task.prepare(model, tokenizer, args).rows
    # TRL drops a batch that it cannot fill, so a small suite is repeated.
    copies = math.ceil(args.generation_batch_size / args.num_generations / len(rows))
    with plain_initialisation(model.peft_config["default"]):  # TRL adds a second adapter, as the KL reference
        return SharedPromptTrainer(
            model=model,
            processing_class=tokenizer,
            args=args,
            train_dataset=Dataset.from_list(rows * copies),
            share_prompts=config.share_prompts,
            **task.trainer_options(recorder, args),
        )
