"""Checking a configuration without weights, a GPU or a run folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from silr_rl.store.records import FORMAT
from silr_rl.train.config import TrainConfig, load_config
from silr_rl.train.run import load_task
from silr_rl.train.tasks.base import Prompts
from silr_rl.train.tasks.numeric import NumericTask


def dry_run(config: TrainConfig | str | Path | None = None) -> dict[str, Any]:
    """What `silr train --dry-run --json` prints. Only the model's tokenizer and configuration are fetched."""
    config = config if isinstance(config, TrainConfig) else load_config(config)
    task = load_task(config)

    from silr_rl.train.arguments import make_grpo_config  # slow imports wait for the quick checks
    from silr_rl.train.assembly import load_trainable

    with TemporaryDirectory() as nowhere:
        args = make_grpo_config(config, Path(nowhere))
    if isinstance(task, NumericTask):
        trainable = total = sum(weight.numel() for weight in task.make_policy().network.parameters())
        prompts = Prompts([], [[]], "none", "")
    else:
        model, tokenizer = load_trainable(config, args, weights=False)
        prompts, (trainable, total) = task.prepare(model, tokenizer, args), model.get_nb_trainable_parameters()
    return {
        "format": FORMAT,
        "config": config.record(),
        "train_suite": task.training.name,
        "train_scenarios": task.training.size,
        "eval_suite": task.evaluation.name,
        "eval_scenarios": task.evaluation.size,
        "parameters": {"trainable": trainable, "total": total},
        "processes": args.world_size,
        "groups_per_batch": args.generation_batch_size // args.num_generations,
        "prompt": prompts.style,
        "longest_start_prompt": max(map(len, prompts.tokens)),
        "max_tokens": config.grpo.get("max_completion_length") and args.max_completion_length,
        "first_prompt": prompts.first,
    }
