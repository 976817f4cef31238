"""Checking a configuration without weights, a GPU or a run folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from silr_rl.store.records import FORMAT
from silr_rl.train.assembly import Training
from silr_rl.train.config import Configuration, read_config


def dry_run(config: Configuration = None) -> dict[str, Any]:
    """What `silr train --dry-run --json` prints. Only the model's tokenizer and configuration are fetched."""
    training = Training(read_config(config, None))
    with TemporaryDirectory() as nowhere:
        task, args = training.task, training.arguments(Path(nowhere))
    return {
        "format": FORMAT,
        "config": training.config.record(),
        "train_suite": task.training.name,
        "train_scenarios": task.training.size,
        "eval_suite": task.evaluation.name,
        "eval_scenarios": task.evaluation.size,
        "processes": args.world_size,
        "groups_per_batch": args.generation_batch_size // args.num_generations,
        **training.learner.preview(args),
    }
