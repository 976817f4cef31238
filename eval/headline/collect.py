"""The figures of docs/protocol.md's studies:  python eval/headline/collect.py FOLDER > eval/results/headline.json

FOLDER holds the comparisons `dual` and `city` and the run `unguarded`. The best arm's evaluations on the other suites
are made here and kept in FOLDER/transfer, so the same command goes on where it stopped.
"""

import argparse
import json
import logging
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl import evaluate
from silr_rl.compare.statistics import difference, recovery
from silr_rl.store.records import read_record
from silr_rl.store.runs import COMPARISON, METRICS, RunFolder, successes
from silr_rl.store.writing import write_json

OTHER_SUITES = ("anm-hard:test", "paper24")
TRAINING_KEYS = ("groups/tied", "stalls", "entropy")


def outcomes(summaries: list[dict[str, Any]]) -> list[list[bool]]:
    return [[won for _, won in sorted(successes(summary).items())] for summary in summaries]


def training_means(runs: list[RunFolder]) -> dict[str, float]:
    steps = [json.loads(line) for run in runs for line in (run.path / METRICS).read_text().splitlines()]
    return {key: fmean(step[key] for step in steps if key in step) for key in TRAINING_KEYS}


def arm_figures(runs: list[RunFolder]) -> dict[str, Any]:
    """With each run's outcomes as a string of digits, from which every interval and test can be computed again."""
    ungated = [run.read_summary()["ungated"] for run in runs]
    trained, warm, blind = (outcomes([run[name] for run in ungated]) for name in ("trained", "warm", "blind"))
    return {
        **recovery(trained),
        "unsafe_steps": fmean(run["trained"]["unsafe_steps"] for run in ungated),
        "minus_warm": difference(trained, warm),
        "minus_blind": difference(trained, blind),
        "training": training_means(runs),
        "outcomes": ["".join(str(int(won)) for won in row) for row in trained],
    }


def study(folder: Path) -> tuple[dict[str, Any], dict[str, list[RunFolder]]]:
    comparison = read_record(folder / COMPARISON, dict)
    arms = {name: [RunFolder(folder / run) for run in arm["runs"]] for name, arm in comparison["arms"].items()}
    figures = {
        "seeds": comparison["seeds"],
        "arms": {name: arm_figures(runs) for name, runs in arms.items()},
        "baselines": comparison["baselines"],
        "differences": comparison["differences"]["ungated"],
        "warnings": comparison["warnings"],
        "packages": arms["geometric"][0].read_versions()["packages"],
    }
    return figures, arms


def transfer(runs: list[RunFolder], suite: str, folder: Path) -> dict[str, Any]:
    def played(name: str, policy: str | Path) -> dict[str, Any]:
        if not (saved := folder / suite.partition(":")[0] / f"{name}.json").is_file():
            write_json(saved, evaluate(policy, suite).summary)
        return read_record(saved, dict)

    base = runs[0].read_config()["model"]
    references = {"base": base, "warm": runs[0].warm, "blind": "blind", "planner": "planner"}
    return {
        "trained": recovery(outcomes([played(run.path.name, run.path) for run in runs])),
        **{name: recovery(outcomes([played(name, policy)])) for name, policy in references.items()},
    }


def collect(folder: Path) -> dict[str, Any]:
    dual, arms = study(folder / "dual")
    best = max(arms, key=lambda name: dual["arms"][name]["recovery"])
    elsewhere = {suite: transfer(arms[best], suite, folder / "transfer") for suite in OTHER_SUITES}
    return {
        "format": 1,
        "dual": dual,
        "stall_guard": {
            "on": arm_figures(arms["geometric"][:1]),
            "off": arm_figures([RunFolder(folder / "unguarded")]),
        },
        "transfer": {"arm": best, **elsewhere},
        "city": study(folder / "city")[0],
    }


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(json.dumps(collect(parser.parse_args().folder), indent=1))
