"""The part of a run that changes weights: the warm start, then GRPO."""

from pathlib import Path

from silr_rl.domains.suites import Suite
from silr_rl.progress import log
from silr_rl.runs import RunFolder
from silr_rl.train.adapters import load_adapter, save_adapter
from silr_rl.train.config import TrainConfig
from silr_rl.train.rollouts import Rollouts
from silr_rl.train.trainer import SharedPromptTrainer
from silr_rl.train.warm_start import warm_start


def fit(run: RunFolder, config: TrainConfig, trainer: SharedPromptTrainer, rollouts: Rollouts, suite: Suite) -> None:
    """Train from wherever the folder has got to, and save the adapter."""
    model, args = trainer.model, trainer.args
    main = args.process_index == 0
    if main and not run.warm.is_dir():
        warm_up(config, trainer, suite)
        save_adapter(model, run.warm)
    args.distributed_state.wait_for_everyone()
    for name in model.peft_config:  # with beta > 0 there is a second adapter, the KL reference
        load_adapter(model, run.warm, name)

    checkpoint = run.last_checkpoint()
    if checkpoint and rollouts.finished:
        load_adapter(model, checkpoint)  # resumed at its last step, the trainer would take one more
    else:
        log.info("GRPO with the %s reward on %s, on %s", trainer.reward_func_names[0], suite.name, args.device)
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    weights = trainer.accelerator.get_state_dict(trainer.model_wrapped)  # every process takes part in gathering
    if main and not run.adapter.is_dir():
        save_adapter(model, run.adapter, weights)
    args.distributed_state.wait_for_everyone()


def warm_up(config: TrainConfig, trainer: SharedPromptTrainer, suite: Suite) -> None:
    """Give the trainer's model the weights that GRPO starts from."""
    model, settings = trainer.model, config.warm_start
    if settings.adapter:
        log.info("Warm start: the adapter in %s", settings.adapter)
        load_adapter(model, Path(settings.adapter).expanduser())
        return
    log.info("Warm start: %d steps on random legal calls", settings.steps)
    tokenizer, template_options = trainer.processing_class, trainer.args.chat_template_kwargs
    warm_start(model, tokenizer, suite.domain, suite.starts(), settings, config.seed, template_options)
