"""Putting model, adapter, dataset and trainer together, which is also the last check of a configuration."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import get_peft_model
from transformers import PrinterCallback, ProgressCallback, get_scheduler, set_seed

from silr_rl.errors import InputError, first_line, located, unknown
from silr_rl.runtime.processes import Processes
from silr_rl.store.runs import RunFolder
from silr_rl.train.adapters import check_adapter
from silr_rl.train.arguments import make_lora_config
from silr_rl.train.base_model import load_base
from silr_rl.train.config import TrainConfig
from silr_rl.train.dev import DevEvaluation
from silr_rl.train.recorder import Recorder
from silr_rl.train.tasks.base import Task
from silr_rl.train.tasks.numeric import NumericTask
from silr_rl.train.trainer import SharedPromptTrainer


def load_trainable(
    config: TrainConfig, args: Any, lora: Any, run: RunFolder | None = None, *, weights: bool = True
) -> tuple[Any, Any]:
    """The base model with a fresh adapter, and its tokenizer."""
    model, tokenizer = load_base(config, args, run, weights=weights)
    listed = not isinstance(lora.target_modules, str | None)
    if listed:
        _check_targets(model, lora.target_modules)
    if listed and config.adapted_layers < 1 and lora.layers_to_transform is None:  # PEFT picks layers for a list only
        depth = model.config.get_text_config().num_hidden_layers
        lora.layers_to_transform = list(range(depth - math.ceil(config.adapted_layers * depth), depth))
    set_seed(config.seed)
    try:
        return get_peft_model(model, lora), tokenizer
    except ValueError as error:
        raise InputError(f"lora: {first_line(error)}") from error


def _check_targets(model: Any, targets: Iterable[str]) -> None:
    """PEFT is content if any one target matches, so a misspelt one would silently go untrained."""
    names = [name for name, _ in model.named_modules()]
    for target in sorted(targets):
        if not any(f".{name}".endswith(f".{target}") for name in names):
            leaves = {name.rpartition(".")[2] for name, module in model.named_modules() if hasattr(module, "weight")}
            raise InputError(f"lora.target_modules: {unknown('module', target, leaves)}")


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
    model, tokenizer = load_trainable(config := task.config, args, make_lora_config(config), run)
    if config.warm_start.adapter and not run.warm.is_dir():
        with located("warm_start.adapter"):
            check_adapter(model, Path(config.warm_start.adapter).expanduser())
    rows = task.prepare(model, tokenizer, args).rows
    # TRL drops a batch that it cannot fill, so a small suite is repeated.
    copies = math.ceil(args.generation_batch_size / args.num_generations / len(rows))
    return SharedPromptTrainer(
        model=model,
        processing_class=tokenizer,
        args=args,
        train_dataset=Dataset.from_list(rows * copies),
        share_prompts=config.share_prompts,
        **task.trainer_options(recorder, args),
    )
