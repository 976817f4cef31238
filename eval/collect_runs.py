"""The figures of finished runs, without their per-scenario outcomes:  python eval/collect_runs.py RUN... > runs.json"""

import json
import sys
from pathlib import Path
from typing import Any

KEYS = ("episodes", "recovered", "recovery", "ci95", "mean_steps", "unsafe_steps", "invalid_calls", "collapsed")
KEYS += ("cost", "curtailed_mwh", "shed_mwh")
ANSWER_KEYS = ("questions", "correct", "accuracy", "ci95", "f1", "without_answer")


def collect(run: Path) -> dict[str, Any]:
    summary, versions = (json.loads((run / name).read_text()) for name in ("summary.json", "versions.json"))
    del summary["run"]
    summary |= {key: Path(summary[key]).name for key in ("train_suite", "eval_suite")}
    for suite in versions["suites"].values():
        suite["name"] = Path(suite["name"]).name
    keys = ANSWER_KEYS if summary.get("task") == "answers" else KEYS
    summary["ungated"] = {name: {key: report.get(key) for key in keys} for name, report in summary["ungated"].items()}
    return {**summary, "versions": versions}


if __name__ == "__main__":
    print(json.dumps({Path(run).name: collect(Path(run)) for run in sys.argv[1:]}, indent=1))
