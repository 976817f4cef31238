"""Sorting finished runs into arms, and refusing those that cannot be compared."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.store.records import changed_files, flatten, stored_record
from silr_rl.store.runs import RunFolder, weights_digest

ARM_KEYS = ("reward", "advantage")
# They change what a run writes or how fast it goes, and not what it learns.
_HARMLESS = (
    *("format", "seed", "share_prompts", "backend"),
    *("grpo.logging_steps", "grpo.save_steps", "grpo.save_total_limit", "grpo.report_to", "grpo.run_name"),
)


@dataclass(frozen=True)
class FinishedRun:
    """`settings` is the configuration, with what its names stood for when the run was made."""

    folder: RunFolder
    summary: Mapping[str, Any]
    settings: Mapping[str, Any]
    machine: Mapping[str, Any]
    files: Mapping[str, str]

    @property
    def seed(self) -> int:
        return int(self.settings["seed"])


def read_runs(paths: Iterable[str | Path]) -> list[FinishedRun]:
    """Each path is a run folder, or a folder of them."""
    folders: dict[Path, RunFolder] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.is_dir():
            raise InputError(f"{path}: {'a file, not a run folder' if path.exists() else 'no such folder'}")
        candidates = [path] if RunFolder(path).is_run() else sorted(path.iterdir())
        if not (found := [run for run in map(RunFolder, candidates) if run.is_run()]):
            raise InputError(f"{path}: neither a run folder nor a folder of runs, nor an evaluation's")
        folders.update((run.path.resolve(), run) for run in found)
    return [_read_run(folder) for folder in folders.values()]


def sort_into_arms(
    runs: Sequence[FinishedRun], vary: Iterable[str] = (), *, swept: bool = False
) -> dict[str, list[FinishedRun]]:
    """Each arm's runs in the order of their seeds. Arms differ in the reward, the advantage and the keys in `vary`.

    Runs that were `swept` from one configuration may also differ in what follows from those keys.
    """
    known = {key for run in runs for key in run.settings}
    named = [key.strip().lower() for key in vary]
    # A section stands for its keys.
    within = ([inner for inner in sorted(known) if inner.startswith(f"{key}.")] or [key] for key in named)
    free = list(dict.fromkeys([*ARM_KEYS, *(key for keys in within for key in keys)]))
    following = ("warm_start.adapter", "grpo.max_completion_length") if swept else ()
    for key in free:
        if key not in known:
            raise InputError(f"--vary: {unknown('key', key, known)}")
        if key in ("seed", "task") or key.startswith("eval."):
            raise InputError(f"--vary: {key} cannot differ between arms, which are paired by seed and by scenario")
    for run in runs[1:]:
        _require_comparable(runs[0], run, sorted(known - {*free, *following, *_HARMLESS}))
    arms: dict[str, list[FinishedRun]] = {}
    for run in runs:
        arms.setdefault(_arm_name(run, runs, free), []).append(run)
    if len(arms) < 2:
        raise InputError("a comparison needs runs of at least two arms, such as two rewards")
    _require_same_seeds(arms)
    for pair in combinations(runs, 2):
        _require_same_files(*pair)
    return {name: sorted(members, key=lambda run: run.seed) for name, members in arms.items()}


def _read_run(folder: RunFolder) -> FinishedRun:
    if not folder.summary.is_file():
        raise InputError(f"{folder.path} has not finished; continue it with `silr train --resume --out {folder.path}`")
    summary, versions = folder.read_summary(), folder.read_versions()
    settings = flatten(folder.read_config())
    if settings.get("warm_start.adapter"):
        settings["warm_start.adapter"] = weights_digest(folder.warm)[:12]
    with located(folder.path), stored_record("a finished run"):
        for key, role in (("suite", "train"), ("eval.suite", "eval")):
            settings[key] = versions["suites"][role]["sha256"][:12]
        if versions["model_revision"]:
            settings["model"] += f"@{versions['model_revision'][:12]}"
        settings |= {"dtype": versions["dtype"], "processes": versions["processes"], "seed": int(settings["seed"])}
        settings["eval.limit"] = len(summary["ungated"]["trained"]["outcomes"])
        machine = {"packages": versions["packages"], "device": versions["device"]}
        return FinishedRun(folder, summary, settings, machine, versions["files"])


def _require_comparable(first: FinishedRun, other: FinishedRun, keys: Sequence[str]) -> None:
    if not (changed := [key for key in keys if first.settings.get(key) != other.settings.get(key)]):
        return
    details = "; ".join(
        f"{key} is {_shown(first, key)} in one and {_shown(other, key)} in the other" for key in changed
    )
    scenarios_differ = any(key.startswith("eval.") for key in changed)
    advice = "They were evaluated on different scenarios" if scenarios_differ else f"To study that, --vary {changed[0]}"
    raise InputError(f"{first.folder.path} and {other.folder.path} are not comparable: {details}. {advice}")


def _require_same_files(first: FinishedRun, other: FinishedRun) -> None:
    """Arms may differ in their training data or their reward, but one name must stand for one thing."""
    keys = {"training": "suite", "reward's": "reward"}  # by the first word of a file's role
    alike = {key for key, value in first.settings.items() if value == other.settings.get(key)}
    shared = {role: digest for role, digest in first.files.items() if keys.get(role.split()[0], "eval.suite") in alike}
    if role := changed_files(shared, other.files):
        raise InputError(
            f"{first.folder.path} and {other.folder.path} are not comparable: the {role} changed between them"
        )


def _shown(run: FinishedRun, key: str) -> str:
    if name := {"suite": "train_suite", "eval.suite": "eval_suite"}.get(key):
        return f"{run.summary.get(name)} (content {run.settings[key]})"
    return brief(run.settings.get(key))


def _arm_name(run: FinishedRun, runs: Sequence[FinishedRun], free: Sequence[str]) -> str:
    def short(run: FinishedRun) -> str:
        return str(run.settings["reward"]).rpartition(":")[2]

    namesakes = {other.settings["reward"] for other in runs if short(other) == short(run)}
    differing = [key for key in free[1:] if any(other.settings.get(key) != run.settings.get(key) for other in runs)]
    name = short(run) if len(namesakes) == 1 else run.settings["reward"]
    return " ".join([name, *(f"{key}={run.settings.get(key)}" for key in differing)])


def _require_same_seeds(arms: Mapping[str, Sequence[FinishedRun]]) -> None:
    seeds = {name: sorted(run.seed for run in members) for name, members in arms.items()}
    for name, members in arms.items():
        [(seed, times)] = Counter(seeds[name]).most_common(1)
        if times > 1:
            twins = " and ".join(str(run.folder.path) for run in members if run.seed == seed)
            raise InputError(f"{twins} are the same arm with the same seed; leave one out")
    if len({tuple(listed) for listed in seeds.values()}) > 1:
        listing = "; ".join(f"{name} has {listed}" for name, listed in seeds.items())
        raise InputError(f"arms are paired by seed, so each needs the same seeds: {listing}")
