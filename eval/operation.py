"""A benchmark's table:  python eval/operation.py FOLDER TIMELINE ROW... > eval/results/NAME.json

A row is a policy, NAME=POLICY, or `ppo`. Each plays the test split with and without the shield, and `random`
also with a reserve, kept by `rule` and by each named policy. FOLDER keeps what is
finished, so the command goes on where it stopped.
"""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import operate

RESERVE = 0.7  # the best of 0.3, 0.5 and 0.7 on anm6easy:dev
LEFT_OUT = ("policy", "fallback", "timeline", "episodes", "day")


def measure(folder: Path, timeline: str, policy: Any, **options: Any) -> dict[str, Any]:
    if policy == "ppo":
        from ppo import trained_ppo

        policy, options = trained_ppo(timeline, folder / "ppo.safetensors"), options | {"joint": True, "calls": 1}
    summary = operate(policy, f"{timeline}:test", **options).summary
    returns = [own["discounted_return"] for own in summary["episodes"].values() if "discounted_return" in own]
    return {key: value for key, value in summary.items() if key not in LEFT_OUT} | {"returns": returns}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    folder, timeline, *rows = sys.argv[1:]
    measures = {
        row.partition("=")[0] + suffix: partial(measure, Path(folder), timeline, row.rpartition("=")[2], gate=gate)
        for row in rows
        for suffix, gate in (("", "none"), (", shielded", "structured"))
    }
    fallbacks = dict(row.split("=", 1) for row in ("rule=rule", *rows) if "=" in row)
    for name, fallback in fallbacks.items():
        shield = {"gate": "structured", "fallback": fallback, "reserve": RESERVE}
        measures[f"random, reserve kept by {name}"] = partial(measure, Path(folder), timeline, "random", **shield)
    publish(measures, Path(folder))
