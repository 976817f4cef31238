"""Comparing finished runs. Their folders are only read, and gated evaluations are kept in the comparison's."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from silr_rl.compare.arms import FinishedRun, read_runs, sort_into_arms
from silr_rl.compare.evaluations import compare_evaluations, evaluation_folders
from silr_rl.compare.findings import MARGIN, beats, check_margin, pairs_of, pooled
from silr_rl.domains.registry import domain_digests
from silr_rl.domains.suites import suite_digest
from silr_rl.errors import InputError, located
from silr_rl.eval.evaluation import evaluate
from silr_rl.runtime.progress import log
from silr_rl.runtime.trust import opening
from silr_rl.store.records import FORMAT, changed_files, read_record, stored_record
from silr_rl.store.runs import COMPARISON, ComparisonFolder, RunFolder, weights_digest
from silr_rl.store.writing import json_lines, write_json, write_text
from silr_rl.train.registry import measures_of
from silr_rl.train.tasks.recovery import load_suites

GATE = "structured"
_DECISIVE = ("model", "dtype", "seed", "eval.suite", "eval.limit", "prompt", "thinking", "grpo.max_completion_length")


def compare_runs(
    runs: Iterable[str | Path],
    out: str | Path | None = None,
    *,
    vary: Iterable[str] = (),
    gated: bool = True,
    margin: float = MARGIN,
) -> dict[str, Any]:
    """What `silr compare RUN... --json` prints. The runs' folders are only read.

    Args:
        runs: finished run folders, or folders of them. Evaluation folders among them ask for a paired test
            between single policies, in which a run stands for its trained one.
        out: the comparison's folder; by default one under `runs/` that is named after the runs.
        vary: dotted configuration keys that may differ between arms, besides `reward` and `advantage`;
            or the rules that may differ between evaluations.
        gated: also evaluate each policy behind the structured gate, which needs the model.
        margin: arms are equivalent if the interval of their difference lies within this.
    """
    check_margin(margin)
    paths = [Path(path).expanduser() for path in ([runs] if isinstance(runs, str | Path) else runs)]
    vary = [vary] if isinstance(vary, str) else vary
    if are_single_policies(paths):
        result = compare_evaluations(paths, vary, margin)
        with _claimed_folder(out, paths) as folder:
            write_json(folder / COMPARISON, result := {**result, "folder": str(folder)})
        return result
    arms = sort_into_arms(found := read_runs(paths), vary)
    with _claimed_folder(out, [run.folder.path for run in found]) as folder:
        return write_comparison(arms, folder, gated, margin)


def are_single_policies(paths: Sequence[Path]) -> bool:
    """Whether the paths ask for a test between evaluated policies, and not between arms."""
    return any(map(evaluation_folders, paths)) and not all(map(_holds_runs, paths))


def _holds_runs(path: Path) -> bool:
    return any(RunFolder(folder).is_run() for folder in (path, *path.glob("*")))


@contextmanager
def _claimed_folder(out: str | Path | None, compared: Sequence[Path]) -> Iterator[Path]:
    plan = {"format": FORMAT, "runs": sorted(str(path.resolve()) for path in compared)}
    with (folder := choose_folder(out, plan)).claimed(resume=True):
        if not folder.has_begun():
            write_json(folder.plan, plan)
        elif read_record(folder.plan, dict) != plan:
            raise InputError(f"{folder.path} holds another comparison; choose another folder")
        yield folder.path


def choose_folder(out: str | Path | None, plan: Mapping[str, Any]) -> ComparisonFolder:
    """The default follows from the plan, so the same command resumes."""
    digest = hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()
    return ComparisonFolder(Path(out or f"runs/compare-{digest[:8]}").expanduser())


def write_comparison(
    arms: Mapping[str, Sequence[FinishedRun]], folder: Path, gated: bool, margin: float
) -> dict[str, Any]:
    every, reference = [run for runs in arms.values() for run in runs], next(iter(arms.values()))
    measures = measures_of(every[0].settings)
    gated = gated and measures.episodic
    behind_gate = {arm: [gated_evaluation(run, folder) for run in runs] for arm, runs in arms.items() if gated}

    def relative(paths: Iterable[Path]) -> list[str]:
        return [os.path.relpath(path.resolve(), folder.resolve()) for path in paths]

    with stored_record("a finished run's summary"):
        results = {"ungated": {arm: [run.summary["ungated"]["trained"] for run in runs] for arm, runs in arms.items()}}
        if gated:
            results["gated"] = {arm: [summary for summary, _ in found] for arm, found in behind_gate.items()}
        first = every[0].summary
        comparison = {
            "format": FORMAT,
            "kind": "comparison",
            "task": every[0].settings["task"],
            "folder": str(folder),
            "eval_suite": first["eval_suite"],
            "held_out": all(run.summary["held_out"] for run in every),
            "scenarios": len(first["ungated"]["trained"]["outcomes"]),
            "seeds": [run.seed for run in reference],
            "margin": margin,
            "gate": GATE if gated else None,
            "arms": {
                arm: {
                    "stall_guard": runs[0].summary.get("stall_guard"),
                    "runs": relative(run.folder.path for run in runs),
                    "gated_traces": relative(traces for _, traces in behind_gate.get(arm, [])),
                    "gated": None,
                    **{condition: pooled(by_arm[arm], measures) for condition, by_arm in results.items()},
                }
                for arm, runs in arms.items()
            },
            "baselines": {
                name: pooled([run.summary["ungated"][name] for run in reference], measures)
                for name in first["ungated"]
                if name not in ("trained", "unconstrained") and all(name in r.summary["ungated"] for r in reference)
            },
            "differences": {
                "gated": None,
                **{condition: pairs_of(by_arm, margin) for condition, by_arm in results.items()},
            },
            "warnings": [*_warnings(every), *_below_blind(arms)],
        }
    write_json(folder / COMPARISON, comparison)
    return comparison


def _warnings(runs: Sequence[FinishedRun]) -> list[str]:
    warnings = [f"{run.folder.path.name}: {warning}" for run in runs for warning in run.summary["warnings"]]
    for key, value in runs[0].machine.items():
        if any(run.machine[key] != value for run in runs):
            warnings.append(f"The runs differ in `{key}` of versions.json, which can move a result as a seed does.")
    return warnings


def _below_blind(arms: Mapping[str, Sequence[FinishedRun]]) -> list[str]:
    results = [[run.summary["ungated"] for run in runs] for runs in arms.values()]
    if any("blind" not in seed for arm in results for seed in arm):
        return []
    if any(beats([seed["trained"] for seed in arm], [seed["blind"] for seed in arm]) for arm in results):
        return []
    return [
        "No arm is shown to beat `blind`, which ignores the state. Until one does, a difference between arms says"
        " little about what they teach: train for longer, or add seeds."
    ]


def gated_evaluation(run: FinishedRun, folder: Path) -> tuple[dict[str, Any], Path]:
    """Its summary and its traces. The files are named by what decides the result, so none is ever out of date."""
    modes = [key for key in ("joint", "constrained") if run.settings.get(key)]
    identity = json.dumps([weights_digest(run.folder.adapter), [run.settings.get(key) for key in _DECISIVE], *modes])
    stored = folder / "gated" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    traces = stored.with_suffix(".jsonl")
    if not stored.is_file():
        place = f"the gated evaluation of {run.folder.path} (run it where training was run, or pass --no-gated)"
        with located(place), opening(run.folder.path):
            config = run.folder.read_config()
            _, suite = load_suites(config["suite"], config["eval"]["suite"], config["backend"])
            edited = changed_files(run.files, domain_digests("domain", *suite.domains))
            if edited or not suite_digest(suite).startswith(run.settings["eval.suite"]):
                raise InputError(f"{suite.name} or its domain has changed since the run")
            log.info("Evaluating %s on %s, gated", run.folder.path, suite.name)
            evaluation = evaluate(
                run.folder.path.absolute(), suite, gate=GATE, limit=config["eval"]["limit"], seed=run.seed
            )
        write_text(traces, json_lines(evaluation.traces()))
        write_json(stored, evaluation.summary)
    with located("remove this file to evaluate again"):
        return read_record(stored, dict), traces
