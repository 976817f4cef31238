"""Training arms × seeds from one warm start."""

import gc
import hashlib
import logging
import os
import re
import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, redirect_stdout
from itertools import product
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config

from silr_rl.compare.arms import read_runs, sort_into_arms
from silr_rl.compare.comparison import choose_folder, write_comparison
from silr_rl.compare.findings import MARGIN, check_margin
from silr_rl.compare.sweeps import Sweep, variants, with_rewards
from silr_rl.errors import InputError, Stopped, require_positive
from silr_rl.rewards.arms import SUMMABLE, RewardFunction
from silr_rl.runtime.processes import handling_signals, launched
from silr_rl.runtime.progress import Progress, log
from silr_rl.runtime.trust import is_trusted, trust_code
from silr_rl.store.records import flatten, read_record, require_unchanged
from silr_rl.store.runs import ComparisonFolder, RunFolder
from silr_rl.store.writing import write_json
from silr_rl.train.assembly import Training
from silr_rl.train.checkpoints import saved_whole
from silr_rl.train.config import Configuration, Stored, TrainConfig, read_config
from silr_rl.train.keys import classes_of
from silr_rl.train.provenance import check_data, check_folder
from silr_rl.train.run import complete_run

DEFAULT_SEEDS = 3

# Each run's configuration, and the runs whose baselines it may copy once one of them has finished.
Jobs = Mapping[RunFolder, tuple[TrainConfig, list[RunFolder]]]


def compare_rewards(
    config: Configuration = None,
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    seeds: int = DEFAULT_SEEDS,
    out: str | Path | None = None,
    gated: bool = True,
    vary: Sweep | None = None,
    margin: float = MARGIN,
    jobs: int | None = None,
) -> dict[str, Any]:
    """What `silr compare --json` prints. Called again, it skips finished runs and resumes unfinished ones.

    Args:
        config: as for `run_training`. Its `seed` is the first of the seeds.
        rewards: each as for `get_reward`; by default geometric, count and scalar, or with `vary` the configuration's.
            Where an arm adds an episode's rewards up, geometric_potential takes the place of geometric.
            For questions they are the rewards of `silr_rl.answers`, and by default all four.
        seeds: runs of each arm.
        out: the comparison's folder; by default one under `runs/` that is named after the configuration.
        gated: also evaluate each policy behind the structured gate.
        vary: values by dotted key, as in `{"horizon": [4, 8]}`. Each combination is an arm under each reward.
        margin: arms are equivalent if the interval of their difference lies within this.
        jobs: runs at a time; by default one for each core with the numeric policy, and otherwise one.
    """
    require_positive(seeds=seeds, jobs=jobs)
    check_margin(margin)
    if launched().count > 1:
        raise InputError("compare runs in one process; launch each run with accelerate, then compare their folders")
    config = read_config(config, stored_plan(out))
    sweep = {key.strip().lower(): values for key, values in (vary or {}).items()}
    settings = variants(config, sweep)
    if rewards is None:
        rewards = _default_rewards(config, settings.values(), bool(sweep))
    rewards = rewards if isinstance(rewards, str) or callable(rewards) else list(rewards)
    configs = {(name, tag): arm for tag in settings for name, arm in with_rewards(settings[tag], rewards).items()}
    if len(configs) < 2:
        raise InputError("name at least two rewards, as in --rewards geometric,count, or --vary a setting")
    arms = {key: Training(arm) for key, arm in configs.items()}  # each checks its reward
    if len({arm.task.evaluation.sha256 for arm in arms.values()}) > 1:
        raise InputError("--vary: the arms would be evaluated on different scenarios; set eval.suite")
    first = next(iter(arms.values()))
    scenarios = {"train": first.task.training.sha256[:12], "eval": first.task.evaluation.sha256[:12]}
    plan = {**config.record(), "reward": None, "scenarios": scenarios, "vary": list(sweep)}
    with (folder := choose_folder(out, plan)).claimed(resume=True):
        if folder.has_begun():
            require_unchanged(folder.path, flatten(read_record(folder.plan, dict)), flatten(plan))
        # Seed by seed, so that a comparison that is cut short leaves every arm about as far along.
        listed = [
            (tag, *_job(folder.path, name, tag, arms[name, tag], config.run.seed + n))
            for n, (name, tag) in product(range(seeds), arms)
        ]
        alike = {tag: [run for other, run, _ in listed if other == tag] for tag in settings}
        _start(folder, plan, {tag: arm for (_, tag), arm in reversed(arms.items())})
        log.info("Comparison folder: %s", folder.path)
        workers = jobs or (cpu_count() if first.learner.needs_one_core else 1)
        complete_runs({run: (run_config, alike[tag]) for tag, run, run_config in listed}, workers)
        runs = read_runs(run.path for _, run, _ in listed)
        return write_comparison(sort_into_arms(runs, sweep, swept=bool(sweep)), folder.path, gated, margin)


def stored_plan(out: str | Path | None) -> Stored | None:
    """What the arms of the comparison in `out` have in common, if there is one."""
    if not (out and (folder := ComparisonFolder(Path(out).expanduser())).has_begun()):
        return None
    if "runs" in (plan := read_record(folder.plan, dict)):
        raise InputError(f"{folder.path} holds a comparison of other run folders; choose another folder")
    common = {key: value for key, value in plan.items() if key not in ("reward", "scenarios", "vary")}
    return Stored(folder.path, common)


def _default_rewards(config: TrainConfig, varied: Iterable[TrainConfig], swept: bool) -> list[str | RewardFunction]:
    if swept and "reward" in config.named:
        return [config.task.reward]
    rewards = [config.task.reward] if swept else classes_of(config.run)[0].default_rewards
    summed = any(variant.record().get("credit") not in ("step", "value", None) for variant in varied)
    continues_geometric = config.continues and any(config.continues.folder.glob("geometric-*"))
    graded = SUMMABLE if summed and not continues_geometric else "geometric"
    return [graded if reward in ("geometric", SUMMABLE) else reward for reward in rewards]


def _folder_name(name: str, tag: str, ending: str = "") -> str:
    """Values such as 1.5 and 1_5 may be spelled alike, or be very long, so those get a digest."""
    plain = re.sub(r"[^\w=.-]", "_", tag)[:100]
    digest = "" if plain == tag else f"-{hashlib.sha256(tag.encode()).hexdigest()[:6]}"
    return re.sub(r"[^\w-]", "_", name) + plain + digest + ending


def _job(folder: Path, reward: str, tag: str, arm: Training, seed: int) -> tuple[RunFolder, TrainConfig]:
    run, changes = RunFolder(folder / _folder_name(reward, tag, f"-seed{seed}")), dict[str, Any](seed=seed)
    if arm.learner.has_warm_start:
        # A run that has begun has its own copy of the warm start, so the folder may have moved since.
        stored = run.is_run() and flatten(run.read_config()).get("warm_start.adapter")
        changes["warm_start.adapter"] = stored or (folder / _folder_name("warm", tag)).resolve()
    config = arm.config.changed(changes)
    check_folder(run, config.record(), True)
    check_data(run, arm.task)
    return run, config


def _start(folder: ComparisonFolder, plan: Mapping[str, Any], arms: Mapping[str, Training]) -> None:
    """Make each variant's warm start. A whole trainer is built first, so that a bad configuration claims no folder."""
    for tag, arm in arms.items():
        warm, has_warm_start = folder.path / _folder_name("warm", tag), arm.learner.has_warm_start
        if warm.exists() or (not has_warm_start and folder.has_begun() and not tag):
            continue
        shared = RunFolder(folder.path / _folder_name("tailored", tag))  # for a base model of the variant's own
        trainer = arm.make_trainer(shared, arm.arguments(folder.path))[0]
        if has_warm_start:
            write_json(folder.plan, plan)
            arm.learner.warm_up(trainer, shared)
            with saved_whole(warm) as partial:
                trainer.save_policy(partial)
        del trainer
        gc.collect()
    if not folder.has_begun():
        write_json(folder.plan, plan)


def complete_runs(jobs: Jobs, workers: int) -> None:
    """Runs that go side by side each have a process with one thread."""
    left = {run: job for run, job in jobs.items() if not run.summary.is_file()}
    if (workers := min(workers, len(left))) < 2:
        for number, (run, job) in enumerate(left.items(), len(jobs) - len(left) + 1):
            log.info("Run %d/%d: %s", number, len(jobs), run.path.name)
            _complete(run, *job)
        return
    log.info("Training %d runs, %d at a time", len(left), workers)
    progress = Progress("runs finished:", len(jobs), done := len(jobs) - len(left))
    with handling_signals([signal.SIGTERM], _stop), parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(workers, return_as="generator_unordered", batch_size=1)
        for number, name in enumerate(
            pool(delayed(_in_worker)(os.getcwd(), is_trusted(), run, *job) for run, job in left.items()), 1
        ):
            progress.update(done + number, name)


def _complete(run: RunFolder, config: TrainConfig, alike: list[RunFolder]) -> None:
    complete_run(run, config, True, next((other for other in alike if other.summary.is_file()), None))


def _in_worker(folder: str, trusted: bool, run: RunFolder, config: TrainConfig, alike: list[RunFolder]) -> str:
    os.chdir(folder)  # a worker outlives the comparison that started it
    log.setLevel(logging.ERROR)  # the comparison repeats each run's warnings
    with redirect_stdout(sys.stderr), trust_code() if trusted else nullcontext():
        _complete(run, config, alike)
    return run.path.name


def _stop(number: int, _: object) -> None:
    """An exception makes joblib end its workers. Dying would leave them running, with their folders locked."""
    raise Stopped("repeat the command to go on from each run's last checkpoint", number)
