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


def load_trainable(config: TrainConfig, args: Any, lora: Any) -> tuple[Any, Any]:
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


def fit(
    run: RunFolder, config: TrainConfig, args: Any, model: Any, tokenizer: Any, suite: Suite, reward: Reward
) -> dict[str, Any]:
    """Train from wherever the folder has got to, save the adapter, and return facts for the summary."""
    main = args.process_index == 0
    if main and not run.warm.is_dir():
        log.info("Warm start: %d steps on random legal calls", config.warm_start.steps)
        starts = suite.starts()
        warm_start(model, tokenizer, suite.domain, starts, config.warm_start, config.seed, args.chat_template_kwargs)
        _publish(run.warm, model.save_pretrained)
    args.distributed_state.wait_for_everyone()
    # Before the trainer exists, since with beta > 0 it copies the adapter as the KL reference.
    set_peft_model_state_dict(model, load_peft_weights(str(run.warm), device=str(model.device)))

    checkpoint = run.last_checkpoint()
    rollouts = Rollouts(config, args, suite.domain, checkpoint)
    dataset = build_dataset(suite)
    # TRL drops a batch that it cannot fill, so a small suite is repeated.
    copies = math.ceil(args.generation_batch_size / args.num_generations / len(dataset))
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
    for printer in (PrinterCallback, ProgressCallback):  # they write to standard output, which is for results
        trainer.remove_callback(printer)
    log.info("GRPO with the %s reward on %s, on the %s", reward.name, suite.name, args.device.type.upper())
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))

    weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)  # every process takes part in gathering
    if main and not run.adapter.is_dir():
        _publish(
            run.adapter, lambda path: model.save_pretrained(path, state_dict=weights, selected_adapters=["default"])
        )
    args.distributed_state.wait_for_everyone()
    return {
        "steps": trainer.state.global_step,
        "prompts_shared": bool(trainer.sharing and not trainer.sharing.obstacle),
        "warnings": rollouts.warnings,
    }


def _publish(folder: Path, save: Any) -> None:
    """Save beside the folder and rename, so that the folder is whole if it exists."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    save(str(partial))
    partial.rename(folder)
