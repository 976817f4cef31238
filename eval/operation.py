"""A benchmark's table:  python eval/operation.py FOLDER TIMELINE ROW... > eval/results/NAME.json

A row is a policy, NAME=POLICY, or `ppo`, and plays the test split. With + before it, it also plays behind the shield
that judges one tick, and behind the one that looks ahead. FOLDER keeps what is finished, so the command goes on where
it stopped.
"""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish
from weeks import TICKS

from silr_rl import operate

SHIELDS = {"": {}, ", one tick": {"gate": "structured", "lookahead": 0}, ", looking ahead": {"gate": "structured"}}
LEFT_OUT = ("policy", "fallback", "timeline", "episodes", "day")
WEEKS_PPO_STEPS = 300_000  # a step on SimBench's grid takes longer


def measure(folder: Path, timeline: str, policy: Any, **options: Any) -> dict[str, Any]:
    has_weeks = timeline.endswith("simbench.jsonl")
    if policy == "ppo":
        from ppo import STEPS, trained_ppo

        policy = trained_ppo(timeline, folder / "ppo.safetensors", WEEKS_PPO_STEPS if has_weeks else STEPS)
        options |= {"joint": True, "calls": 1}
    summary = operate(policy, f"{timeline}:test", ticks=TICKS if has_weeks else None, **options).summary
    returns = [own["discounted_return"] for own in summary["episodes"].values() if "discounted_return" in own]
    return {key: value for key, value in summary.items() if key not in LEFT_OUT} | {"returns": returns}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    folder, timeline, *rows = sys.argv[1:]
    measures = {
        row.lstrip("+").partition("=")[0] + suffix: partial(
            measure, Path(folder), timeline, row.lstrip("+").rpartition("=")[2], **shield
        )
        for row in rows
        for suffix, shield in SHIELDS.items()
        if row.startswith("+") or not shield
    }
    publish(measures, Path(folder))
