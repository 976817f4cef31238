"""Paired tests between policies that have been evaluated on the same scenarios."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.compare.arms import read_runs
from silr_rl.compare.findings import add_finding, named_pair
from silr_rl.errors import InputError, brief, located, one_of
from silr_rl.eval.networks import compare_summaries
from silr_rl.eval.statistics import add_holm
from silr_rl.store.evaluations import EvaluationFolder
from silr_rl.store.records import FORMAT, changed_files, read_record
from silr_rl.store.runs import RunFolder
from silr_rl.store.schemas import EvaluationSettings, EvaluationSummary

_RULES = ("gate", "max_steps", "max_proposals", "joint")


class EvaluatedPolicy(NamedTuple):
    """`digests` are of its scenarios, and of a user's domain."""

    path: Path
    summary: Mapping[str, Any]
    digests: Mapping[str, str]


def evaluation_folders(path: Path) -> list[EvaluationFolder]:
    """The folder itself if it holds an evaluation, and otherwise those in it that do."""
    candidates = [] if RunFolder(path).is_run() else [path, *sorted(path.glob("*"))]
    return [folder for folder in map(EvaluationFolder, candidates) if folder.settings.is_file()]


def compare_evaluations(paths: Sequence[Path], vary: Iterable[str], margin: float) -> dict[str, Any]:
    """A run among the paths stands for its trained policy."""
    found = list({one.path.resolve(): one for path in paths for one in _read(path)}.values())
    if len(found) < 2:
        raise InputError("a paired test needs the evaluations of at least two policies")
    with located("--vary"):
        free = [one_of("rule", key, _RULES) for key in vary]
    for first, second in combinations(found, 2):
        _require_comparable(first, second, free)
    names = [str(one.summary["policy"]) for one in found]
    labels = [name if names.count(name) == 1 else str(one.path) for name, one in zip(names, found, strict=True)]
    named = {label: one.summary for label, one in zip(labels, found, strict=True)}
    tests = {(a, b): compare_summaries(named[a], named[b]) for a, b in combinations(named, 2)}
    for family in ([*tests.values()], [each for test in tests.values() for each in test["networks"].values()]):
        add_holm(family)
        for test in family:
            add_finding(test, margin)
    pairs, size = [named_pair(a, b, test) for (a, b), test in tests.items()], len(found[0].summary["outcomes"])
    head = {"format": FORMAT, "kind": "evaluations", "eval_suite": found[0].summary["suite"]}
    return {**head, "scenarios": size, "margin": margin, "policies": named, "differences": pairs}


def _read(path: Path) -> list[EvaluatedPolicy]:
    found = []
    for folder in evaluation_folders(path):
        if not folder.summary.is_file():
            raise InputError(f"{folder.path}: this evaluation has not finished; repeat its command with --resume")
        if unanswered := (summary := read_record(folder.summary, EvaluationSummary))["unanswered"]:
            raise InputError(
                f"{folder.path}: this evaluation is incomplete, since {len(unanswered)} of its episodes were left"
                " unanswered; repeat its command with --resume"
            )
        settings = read_record(folder.settings, EvaluationSettings)
        digests = {**settings["files"], "scenarios": settings["scenarios"]}
        found.append(EvaluatedPolicy(folder.path, summary, digests))
    for run in () if found else read_runs([path]):
        if "recovery" not in (trained := run.summary["ungated"]["trained"]):
            raise InputError(f"{run.folder.path} was not evaluated on scenarios")
        digests = {**run.files, "scenarios": run.settings["eval.suite"]}
        found.append(EvaluatedPolicy(run.folder.path, {**trained, "policy": str(run.folder.path)}, digests))
    return found


def _require_comparable(first: EvaluatedPolicy, second: EvaluatedPolicy, free: Sequence[str]) -> None:
    both = f"{first.path} and {second.path} are not comparable"
    one, other = (set(e.summary["outcomes"]) for e in (first, second))
    if one != other:
        sizes = f"{len(one)} of {first.summary['suite']} and {len(other)} of {second.summary['suite']}"
        raise InputError(f"{both}: they were evaluated on different scenarios, {sizes}")
    played_on = {role: digest for role, digest in first.digests.items() if role.startswith(("scenarios", "domain"))}
    if role := changed_files(played_on, second.digests):
        raise InputError(f"{both}: the content of the {role} differs between them")
    for key in (key for key in _RULES if key not in free):
        if (a := first.summary[key]) != (b := second.summary[key]):
            raise InputError(
                f"{both}: {key} is {brief(a)} in one and {brief(b)} in the other. To study that, --vary {key}"
            )
