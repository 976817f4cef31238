"""The part of a run that changes weights: the warm start, then GRPO."""

import math
import shutil
from pathlib import Path
from typing import Any

from datasets import concatenate_datasets
from peft import get_peft_model, load_peft_weights, set_peft_model_state_dict
from transformers import PrinterCallback, ProgressCallback, set_seed

from silr_rl.domains.suites import Suite
from silr_rl.errors import InputError, first_line
from silr_rl.models.loading import load_model, loading_options
from silr_rl.progress import log
from silr_rl.rewards.callback import build_dataset, make_callback
from silr_rl.rewards.lookup import Reward
from silr_rl.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.rollouts import Rollouts
from silr_rl.train.trainer import SharedPromptTrainer
from silr_rl.train.warm_start import warm_start


def _load_trainable(config: TrainConfig, args: Any, lora: Any) -> tuple[Any, Any]:
    """The base model with a fresh adapter, and its tokenizer."""
    folder = Path(config.model).expanduser()
    if (folder / "adapter_config.json").is_file() or RunFolder(folder).is_run():
        raise InputError(f"model: {config.model} holds an adapter or a run; name a full model")
    # An absolute path, so that the adapter finds its base from any working directory.
    source = str(folder.resolve()) if folder.is_dir() else config.model
    model, tokenizer = load_model(source, args.device, config.dtype, **loading_options(config.grpo))
    # PEFT can pick layers only for a list of module names.
    if config.adapted_layers < 1 and lora.layers_to_transform is None and not isinstance(lora.target_modules, str):
        depth = model.config.get_text_config().num_hidden_layers
        lora.layers_to_transform = list(range(depth - math.ceil(config.adapted_layers * depth), depth))
    set_seed(config.seed)
    try:
        return get_peft_model(model, lora), tokenizer
    except ValueError as error:
        raise InputError(f"lora: {first_line(error)}") from error


def make_trainer(
    run: RunFolder, config: TrainConfig, args: Any, lora: Any, suite: Suite, reward: Reward
) -> tuple[SharedPromptTrainer, Rollouts]:
    """Writes nothing, so that whatever TRL refuses is refused before the run begins."""
    model, tokenizer = _load_trainable(config, args, lora)
    rollouts = Rollouts(config, args, suite.domain, run.last_checkpoint())
    dataset = build_dataset(suite)
    # TRL drops a batch that it cannot fill, so a small suite is repeated.
    copies = math.ceil(args.generation_batch_size / args.num_generations / len(dataset))
    try:
        trainer = SharedPromptTrainer(
            model=model,
            processing_class=tokenizer,
            args=args,
            train_dataset=concatenate_datasets([dataset] * copies),
            reward_funcs=make_callback(reward, config.backend, rollouts.observe),
            callbacks=[rollouts],
            share_prompts=config.share_prompts,
            swap_rows=rollouts.swap_rows,
        )
    except (ValueError, ImportError, RuntimeError) as error:
        raise InputError(f"the trainer refuses this configuration: {first_line(error)}") from error
    for printer in (PrinterCallback, ProgressCallback):  # they write to standard output, which is for results
        trainer.remove_callback(printer)
    rollouts.sharing = trainer.sharing
    return trainer, rollouts


def fit(run: RunFolder, config: TrainConfig, trainer: SharedPromptTrainer, rollouts: Rollouts, suite: Suite) -> None:
    """Train from wherever the folder has got to, and save the adapter."""
    model, args = trainer.model, trainer.args
    main = args.process_index == 0
    if main and not run.warm.is_dir():
        log.info("Warm start: %d steps on random legal calls", config.warm_start.steps)
        tokenizer, starts = trainer.processing_class, suite.starts()
        warm_start(model, tokenizer, suite.domain, starts, config.warm_start, config.seed, args.chat_template_kwargs)
        _save_adapter(model, run.warm)
    args.distributed_state.wait_for_everyone()
    for name in model.peft_config:  # with beta > 0 there is a second adapter, the KL reference
        _load_adapter(model, run.warm, name)

    checkpoint = run.last_checkpoint()
    if checkpoint and rollouts.finished:
        _load_adapter(model, checkpoint)  # resumed at its last step, the trainer would take one more
    else:
        log.info("GRPO with the %s reward on %s, on %s", trainer.reward_func_names[0], suite.name, args.device)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)  # every process takes part in gathering
    if main and not run.adapter.is_dir():
        _save_adapter(model, run.adapter, weights)
    args.distributed_state.wait_for_everyone()


def _load_adapter(model: Any, folder: Path, name: str = "default") -> None:
    set_peft_model_state_dict(model, load_peft_weights(str(folder), device=str(model.device)), name)


def _save_adapter(model: Any, folder: Path, weights: Any = None) -> None:
    """Save beside the folder and rename, so that the folder is whole if it exists."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    model.save_pretrained(str(partial), state_dict=weights, selected_adapters=["default"])
    partial.rename(folder)
