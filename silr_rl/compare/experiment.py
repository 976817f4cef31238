"""Training arms × seeds from one warm start."""

import gc
import hashlib
import re
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from joblib import cpu_count

from silr_rl.compare.arms import read_runs, sort_into_arms
from silr_rl.compare.comparison import choose_folder, is_comparison, write_comparison
from silr_rl.compare.findings import MARGIN, check_margin
from silr_rl.compare.sweeps import Sweep, variants, with_rewards
from silr_rl.compare.workers import complete_runs
from silr_rl.errors import InputError, require_positive
from silr_rl.rewards.arms import SUMMABLE, RewardFunction
from silr_rl.runtime.processes import launched
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT, read_record, require_unchanged
from silr_rl.store.runs import COMPARISON_PLAN, ComparisonFolder, RunFolder
from silr_rl.store.writing import write_json
from silr_rl.train.config import TrainConfig, read_config
from silr_rl.train.provenance import check_data, check_folder, flat_settings
from silr_rl.train.run import load_task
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
    config = config if isinstance(config, TrainConfig) else read_config(config, {}, begun=is_comparison(out))
    if out and (stored := Path(out).expanduser() / COMPARISON_PLAN).is_file():
        config = config.as_begun(read_record(stored, dict))
    sweep = {key.strip().lower(): values for key, values in (vary or {}).items()}
    settings = variants(config, sweep)
    if rewards is None:
        rewards = _default_rewards(config, settings.values(), bool(sweep), out)
    rewards = rewards if isinstance(rewards, str) or callable(rewards) else list(rewards)
    arms = {(name, tag): arm for tag, own in settings.items() for name, arm in with_rewards(own, rewards).items()}
    if len(arms) < 2:
        raise InputError("name at least two rewards, as in --rewards geometric,count, or --vary a setting")
    tasks = {key: load_task(arm) for key, arm in arms.items()}  # each checks its reward
    if len({task.evaluation.sha256 for task in tasks.values()}) > 1:
        raise InputError("--vary: the arms would be evaluated on different scenarios; set eval.suite")
    task = next(iter(tasks.values()))
    plan = {
        **config.record(),
        "format": FORMAT,
        "reward": None,
        "scenarios": {"train": task.training.sha256[:12], "eval": task.evaluation.sha256[:12]},
        **({"vary": list(sweep)} if sweep else {}),
    }
    folder = choose_folder(out, plan)
    # Seed by seed, so that a comparison that is cut short leaves every arm about as far along.
    listed = [
        (tag, *_job(folder, name, tag, tasks[name, tag], config.seed + n))
        for n, (name, tag) in product(range(seeds), arms)
    ]
    alike = {tag: [run for other, run, _ in listed if other == tag] for tag in settings}
    with (place := ComparisonFolder(folder)).claimed(resume=True):
        if place.has_begun():
            if "runs" in (saved := read_record(place.plan, dict)):
                raise InputError(f"{folder} holds a comparison of other run folders; choose another folder")
            require_unchanged(folder, flat_settings(saved), flat_settings(plan))
        _start(folder, plan, {tag: task for (_, tag), task in reversed(tasks.items())})
        log.info("Comparison folder: %s", folder)
        workers = jobs or (1 if task.uses_language_model else cpu_count())
        complete_runs({run: (own, alike[tag]) for tag, run, own in listed}, workers)
        runs = read_runs(run.path for _, run, _ in listed)
        return write_comparison(sort_into_arms(runs, sweep, swept=bool(sweep)), folder, gated, margin)


def _default_rewards(
    config: TrainConfig, varied: Iterable[TrainConfig], swept: bool, out: str | Path | None
) -> list[str | RewardFunction]:
    if swept and config.names("reward"):
        return [config.reward]
    rewards = [config.reward] if swept else task_of(dict(config)).default_rewards
    summed = any(variant.credit not in ("step", "value") for variant in varied)
    begun_with_geometric = out and any(Path(out).expanduser().glob("geometric-*"))
    graded = SUMMABLE if summed and not begun_with_geometric else "geometric"
    return [graded if reward in ("geometric", SUMMABLE) else reward for reward in rewards]


def _folder_name(name: str, tag: str, ending: str = "") -> str:
    """Values such as 1.5 and 1_5 may be spelled alike, or be very long, so those get a digest."""
    plain = re.sub(r"[^\w=.-]", "_", tag)[:100]
    digest = "" if plain == tag else f"-{hashlib.sha256(tag.encode()).hexdigest()[:6]}"
    return re.sub(r"[^\w-]", "_", name) + plain + digest + ending


def _job(folder: Path, reward: str, tag: str, task: Task, seed: int) -> tuple[RunFolder, TrainConfig]:
    run, warm_start = RunFolder(folder / _folder_name(reward, tag, f"-seed{seed}")), task.config.warm_start
    if task.has_warm_start:
        # A run that has begun has its own copy of the warm start, so the folder may have moved since.
        begun = run.is_run() and run.read_config().get("warm_start", {}).get("adapter")
        shared = (folder / _folder_name("warm", tag)).resolve()
        warm_start = warm_start.model_copy(update={"adapter": begun or str(shared)})
    config = task.config.model_copy(update={"seed": seed, "warm_start": warm_start})
    check_folder(run, config, True)
    check_data(run, task)
    return run, config


def _start(folder: Path, plan: Mapping[str, Any], tasks: Mapping[str, Task]) -> None:
    """Make each variant's warm start. A whole trainer is built first, so that a bad configuration claims no folder."""
    from silr_rl.train.adapters import save_adapter
    from silr_rl.train.arguments import make_grpo_config
    from silr_rl.train.assembly import make_trainer
    from silr_rl.train.fit import warm_up

    for tag, task in tasks.items():
        warm = folder / _folder_name("warm", tag)
        if warm.exists() or (not task.has_warm_start and is_comparison(folder) and not tag):
            continue
        trainer = make_trainer(RunFolder(folder), task, make_grpo_config(task.config, folder))[0]
        if task.has_warm_start:
            write_json(folder / COMPARISON_PLAN, plan)
            warm_up(task, trainer)
            save_adapter(trainer, warm)
        del trainer
        task.release()
        gc.collect()
    if not is_comparison(folder):
        write_json(folder / COMPARISON_PLAN, plan)
