"""Training arms × seeds from one warm start."""

import gc
import re
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from silr_rl.compare.arms import read_runs, sort_into_arms
from silr_rl.compare.comparison import choose_folder, is_comparison, write_comparison
from silr_rl.errors import InputError, brief, require_positive
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import split_names
from silr_rl.runtime.processes import launched
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT, read_record, require_unchanged
from silr_rl.store.runs import COMPARISON_PLAN, RunFolder
from silr_rl.store.writing import locked, write_json
from silr_rl.train.config import TrainConfig, read_config
from silr_rl.train.provenance import check_data, check_folder, flat_settings
from silr_rl.train.run import complete_run, load_task
from silr_rl.train.tasks import task_of
from silr_rl.train.tasks.base import Task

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
    config = config if isinstance(config, TrainConfig) else read_config(config, {}, begun=is_comparison(out))
    arms = _arm_configs(config, task_of(dict(config)).default_rewards if rewards is None else rewards)
    tasks = {name: load_task(arm) for name, arm in arms.items()}  # each checks its reward
    task = next(iter(tasks.values()))
    plan = {
        **config.record(),
        "format": FORMAT,
        "reward": None,
        "scenarios": {"train": task.training.sha256[:12], "eval": task.evaluation.sha256[:12]},
    }
    folder = choose_folder(out, plan)
    if (folder / COMPARISON_PLAN).is_file():
        if "runs" in (saved := read_record(folder / COMPARISON_PLAN, dict)):
            raise InputError(f"{folder} holds a comparison of other run folders; choose another folder")
        require_unchanged(folder, flat_settings(saved), flat_settings(plan))
    # Seed by seed, so that a comparison that is cut short leaves every arm about as far along.
    jobs = dict(_job(folder, name, tasks[name], config.seed + n) for n, name in product(range(seeds), arms))
    with locked(folder):
        if not (folder / ("warm" if task.has_warm_start else COMPARISON_PLAN)).exists():
            _start(folder, plan, task)
        log.info("Comparison folder: %s", folder)
        for number, (run, settings) in enumerate(jobs.items(), 1):
            log.info("Run %d/%d: %s", number, len(jobs), run.path.name)
            complete_run(run, settings, True, next((other for other in jobs if other.summary.is_file()), None))
        return write_comparison(sort_into_arms(read_runs(run.path for run in jobs)), folder, gated)


def _arm_configs(config: TrainConfig, rewards: Iterable[str | RewardFunction]) -> dict[str, TrainConfig]:
    given = split_names([rewards] if isinstance(rewards, str) or callable(rewards) else rewards)
    names = [*map(task_of(dict(config)).reward_name, given)]
    if twins := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two rewards have the same name, {brief(twins[0])}; rename one, or set its __name__")
    if len(names) < 2:
        raise InputError("name at least two rewards, as in --rewards geometric,count")
    return {
        name: config.model_copy(update={"reward": reward if callable(reward) or ":" in reward else name})
        for name, reward in zip(names, given, strict=True)
    }


def _job(folder: Path, arm: str, task: Task, seed: int) -> tuple[RunFolder, TrainConfig]:
    run, warm_start = RunFolder(folder / re.sub(r"[^\w-]", "_", f"{arm}-seed{seed}")), task.config.warm_start
    if task.has_warm_start:
        # A run that has begun has its own copy of the warm start, so the folder may have moved since.
        begun = run.is_run() and run.read_config().get("warm_start", {}).get("adapter")
        warm_start = warm_start.model_copy(update={"adapter": begun or str((folder / "warm").resolve())})
    config = task.config.model_copy(update={"seed": seed, "warm_start": warm_start})
    check_folder(run, config, True)
    check_data(run, task)
    return run, config


def _start(folder: Path, plan: Mapping[str, Any], task: Task) -> None:
    """Make the shared warm start. A whole trainer is built first, so that a bad configuration claims no folder."""
    from silr_rl.train.adapters import save_adapter
    from silr_rl.train.arguments import make_grpo_config
    from silr_rl.train.assembly import make_trainer
    from silr_rl.train.fit import warm_up

    trainer = make_trainer(RunFolder(folder), task, make_grpo_config(task.config, folder))[0]
    write_json(folder / COMPARISON_PLAN, plan)
    if task.has_warm_start:
        warm_up(task, trainer)
        save_adapter(trainer, folder / "warm")
    del trainer
    task.release()
    gc.collect()
