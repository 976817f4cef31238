"""A benchmark's table:  python eval/operation.py FOLDER TIMELINE ROW... > eval/results/NAME.json

A row is a policy, NAME=POLICY, or `ppo`. Each plays the test split with and without the shield. FOLDER keeps what is
finished, so the command goes on where it stopped.
"""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import operate

LEFT_OUT = ("policy", "timeline", "episodes", "day")


def measure(folder: Path, timeline: str, policy: Any, gate: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if policy == "ppo":
        from ppo import trained_ppo

        policy, options = trained_ppo(timeline, folder / "ppo.safetensors"), {"joint": True, "calls": 1}
    summary = operate(policy, f"{timeline}:test", gate=gate, **options).summary
    returns = [own["discounted_return"] for own in summary["episodes"].values() if "discounted_return" in own]
    return {key: value for key, value in summary.items() if key not in LEFT_OUT} | {"returns": returns}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    folder, timeline, *rows = sys.argv[1:]
    measures = {
        row.partition("=")[0] + suffix: partial(measure, Path(folder), timeline, row.rpartition("=")[2], gate)
        for row in rows
        for suffix, gate in (("", "none"), (", shielded", "structured"))
    }
    publish(measures, Path(folder))
