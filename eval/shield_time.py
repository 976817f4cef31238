"""The time of a shielded tick on the 33-bus feeder:  python eval/shield_time.py > eval/results/shield_time.json

The feeder has no series of its own, so it gets four synthetic days in steps of 15 minutes, as a user would give them.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

from silr_rl import operate
from silr_rl.domains.grid.description import BUILT_IN

DAYS, POLICIES = 4, ("hold", "random", "rule", "thrifty")


def write_feeder(folder: Path) -> str:
    rng, hours = np.random.default_rng(0), np.arange(DAYS * 96) / 4
    load = 0.5 + 0.5 * np.exp(-(((hours % 24 - 19) / 3) ** 2)) + 0.02 * rng.normal(size=len(hours))
    solar = np.sin((hours % 24 - 6) * np.pi / 12).clip(min=0) * rng.uniform(0.8, 1, len(hours))
    wind = (0.5 + 0.4 * np.sin(hours / 9) + 0.03 * rng.normal(size=len(hours))).clip(0, 1)
    np.savetxt(folder / "days.csv", np.c_[load, solar, wind], "%.4f", ",", header="load,solar,wind", comments="")
    description = yaml.safe_load(BUILT_IN["ieee33"].read_text()) | {"series": "days.csv", "step_minutes": 15}
    (folder / "feeder.yaml").write_text(yaml.safe_dump({k: v for k, v in description.items() if k != "scenarios"}))
    return f"grid:{folder / 'feeder.yaml'}"


def measure(policy: str, timeline: str) -> dict[str, float]:
    operation = operate(policy, timeline, gate="structured")
    times = 1000 * np.array([tick["seconds"] for tick in operation.traces()])
    found = {"mean_ms": times.mean(), "p99_ms": np.quantile(times, 0.99), "most_ms": times.max()}
    counts = {key: operation.summary[key] for key in ("ticks", "violation_ticks", "interventions")}
    return (
        {key: round(float(ms), 1) for key, ms in found.items()} | {"within_100_ms": int((times <= 100).sum())} | counts
    )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        timeline = write_feeder(Path(folder))
        operate("random", timeline, gate="structured", ticks=4)  # the solver is loaded at its first use
        print(json.dumps({policy: measure(policy, timeline) for policy in sys.argv[1:] or POLICIES}, indent=1))
