"""The numeric policy's figures:  python eval/numeric.py FOLDER [SUITE...] > eval/results/numeric.json

FOLDER keeps the runs, so that the same command goes on where it stopped.
"""

import json
import sys
from pathlib import Path

from silr_rl import load_config, run_training

SUITES = ("anm", "anm-hard", "anm-dual", "city")
SEEDS = (0, 1, 2)


def measure(folder: Path, suite: str, seed: int) -> dict[str, object]:
    config = load_config(overrides={"policy": "numeric", "suite": suite, "seed": seed})
    summary = run_training(config, folder / f"{suite}-{seed}", resume=True)
    trained = {key: summary["ungated"]["trained"][key] for key in ("recovery", "unsafe_steps", "cost")}
    against = {name: summary["trained_minus"][name] for name in ("blind", "rule")}
    return {**trained, "training_seconds": summary["seconds"]["training"], "minus": against}


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    suites = sys.argv[2:] or SUITES
    print(
        json.dumps({suite: [measure(Path(sys.argv[1]), suite, seed) for seed in SEEDS] for suite in suites}, indent=1)
    )
