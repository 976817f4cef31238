"""The part of a run that changes weights: the warm start, then GRPO."""

import shutil
from pathlib import Path
from typing import Any

from peft import load_peft_weights, set_peft_model_state_dict

from silr_rl.domains.suites import Suite
from silr_rl.progress import log
from silr_rl.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.rollouts import Rollouts
from silr_rl.train.trainer import SharedPromptTrainer
from silr_rl.train.warm_start import warm_start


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
