"""Training arms × seeds from one warm start."""

import gc
import re
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from silr_rl.answers.rewards import ARMS as ANSWER_ARMS
from silr_rl.answers.rewards import get_arm
from silr_rl.compare.arms import read_runs, sort_into_arms
from silr_rl.compare.comparison import choose_folder, write_comparison
from silr_rl.errors import InputError, require_positive
from silr_rl.files import write_json
from silr_rl.locks import locked
from silr_rl.processes import launched
from silr_rl.progress import log
from silr_rl.records import FORMAT, require_unchanged
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import get_rewards, split_names
from silr_rl.runs import COMPARISON_PLAN, RunFolder, read_record
from silr_rl.train.config import TrainConfig, load_config
from silr_rl.train.provenance import check_folder, flat_settings
from silr_rl.train.run import complete_run, load_task

DEFAULT_ARMS = {"recovery": ("geometric", "count", "scalar"), "answers": ANSWER_ARMS}
DEFAULT_SEEDS = 3


def compare_rewards(
    config: TrainConfig | str | Path | None = None,
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    seeds: int = DEFAULT_SEEDS,
    out: str | Path | None = None,
    gated: bool = True,
) -> dict[str, Any]:
    """What `silr compare --json` prints. Called again, it skips finished runs and resumes an unfinished one.

    Args:
        config: as for `run_training`. Its `reward` is not used, and its `seed` is the first of the seeds.
        rewards: at least two, each as for `get_reward`; by default geometric, count and scalar.
            For questions they are the rewards of `silr_rl.answers`, and by default all four.
        seeds: runs of each arm.
        out: the comparison's folder; by default one under `runs/` that is named after the configuration.
        gated: also evaluate each policy behind the structured gate.
    """
    require_positive(seeds=seeds)
    if launched().count > 1:
        raise InputError("compare runs in one process; launch each run with accelerate, then compare their folders")
    config = config if isinstance(config, TrainConfig) else load_config(config)
    arms = _arm_configs(config, DEFAULT_ARMS[config.task] if rewards is None else rewards)
    task, *_ = map(load_task, arms.values())  # each checks its reward
    plan = {
        **config.record(),
        "format": FORMAT,
        "reward": None,
        "scenarios": {"train": task.training.sha256[:12], "eval": task.evaluation.sha256[:12]},
    }
    folder = choose_folder(out, plan)
    if (folder / COMPARISON_PLAN).is_file():
        if "runs" in (saved := read_record(folder / COMPARISON_PLAN)):
            raise InputError(f"{folder} holds a comparison of other run folders; choose another folder")
        require_unchanged(folder, flat_settings(saved), flat_settings(plan))
    # Seed by seed, so that a comparison that is cut short leaves every arm about as far along.
    jobs = dict(_job(folder, name, arms[name], config.seed + n) for n, name in product(range(seeds), arms))
    for run, settings in jobs.items():
        check_folder(run, settings, True)
    with locked(folder):
        if not (folder / ("warm" if _shares_warm_start(config) else COMPARISON_PLAN)).exists():
            _start(folder, plan, next(iter(arms.values())))
        log.info("Comparison folder: %s", folder)
        for number, (run, settings) in enumerate(jobs.items(), 1):
            log.info("Run %d/%d: %s", number, len(jobs), run.path.name)
            complete_run(run, settings, True, next((other for other in jobs if other.summary.is_file()), None))
        return write_comparison(sort_into_arms(read_runs(run.path for run in jobs)), folder, gated)


def _arm_configs(config: TrainConfig, rewards: Iterable[str | RewardFunction]) -> dict[str, TrainConfig]:
    given = split_names([rewards] if isinstance(rewards, str) or callable(rewards) else rewards)
    names = [get_arm(str(reward)).name for reward in given] if config.task == "answers" else list(get_rewards(given))
    if len(set(names)) < 2:
        raise InputError("name at least two rewards, as in --rewards geometric,count")
    return {
        name: config.model_copy(update={"reward": reward if callable(reward) or ":" in reward else name})
        for name, reward in zip(names, given, strict=True)
    }


def _shares_warm_start(config: TrainConfig) -> bool:
    return config.task == "recovery" or config.warm_start.adapter is not None


def _job(folder: Path, arm: str, config: TrainConfig, seed: int) -> tuple[RunFolder, TrainConfig]:
    run = RunFolder(folder / re.sub(r"[^\w-]", "_", f"{arm}-seed{seed}"))
    if not _shares_warm_start(config):
        return run, config.model_copy(update={"seed": seed})
    # A run that has begun has its own copy of the warm start, so the folder may have moved since.
    begun = run.is_run() and run.read_config().get("warm_start", {}).get("adapter")
    warm_start = config.warm_start.model_copy(update={"adapter": begun or str((folder / "warm").resolve())})
    return run, config.model_copy(update={"seed": seed, "warm_start": warm_start})


def _start(folder: Path, plan: Mapping[str, Any], config: TrainConfig) -> None:
    """Make the shared warm start. A whole trainer is built first, so that a bad configuration claims no folder."""
    from silr_rl.train.adapters import save_adapter
    from silr_rl.train.arguments import make_grpo_config, make_lora_config
    from silr_rl.train.assembly import make_trainer
    from silr_rl.train.fit import warm_up

    args, lora = make_grpo_config(config, folder), make_lora_config(config)
    assembly = make_trainer(RunFolder(folder), config, args, lora, load_task(config))
    write_json(folder / COMPARISON_PLAN, plan)
    if _shares_warm_start(config):
        warm_up(config, assembly)
        save_adapter(assembly.trainer.model, folder / "warm")
    del assembly
    gc.collect()
