"""The table for `ieee33`:  python eval/ieee33.py FOLDER NAME=RUN... > eval/results/ieee33.json

The baselines and the runs play the test split, and then scenarios with a line out, of which training has none.
FOLDER keeps those scenarios and what is finished, so the command goes on where it stopped.
"""

import logging
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from analyses import publish

from silr_rl import evaluate
from silr_rl.domains.grid.description import BUILT_IN

KEYS = ("episodes", "recovered", "recovery", "ci95", "unsafe_steps", "collapsed", "curtailed_mwh", "cost", "beside_opf")
KEYS += ("shed_mwh",)


def with_outages(folder: Path, train: int = 200) -> str:
    """`blind` alone gains from the train split, on which it is fitted."""
    if not (suite := folder / "outages.jsonl").is_file():
        description = yaml.safe_load(BUILT_IN["ieee33"].read_text())
        description["scenarios"]["outages"] = 1
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "outages.yaml").write_text(yaml.safe_dump(description))
        command = ["mine", f"grid:{folder / 'outages.yaml'}", f"--train={train}", "--dev=0", f"--out={suite}"]
        subprocess.run([sys.executable, "-m", "silr_rl", *command], check=True, stdout=sys.stderr)
    return f"{suite}:test"


def measure(policy: str, suite: str) -> dict[str, Any]:
    summary = evaluate(policy, suite).summary
    return {key: summary[key] for key in KEYS}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    suites = {"test": "ieee33:test", "outages": with_outages(folder)}
    measures = {
        f"{name}: {row.partition('=')[0]}": partial(measure, row.rpartition("=")[2], suite)
        for name, suite in suites.items()
        for row in ("blind", "rule", "opf", *sys.argv[2:])
    }
    publish(measures, folder)
