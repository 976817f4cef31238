"""The table of SimBench's test weeks:  python eval/weeks.py FOLDER [ROW...] > eval/results/weeks.json

A row is a policy, or NAME=POLICY. None has a shield. FOLDER keeps what is finished, so the command goes on where it
stopped.
"""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import operate

WEEKS, TICKS = f"{Path(__file__).parent / 'simbench.jsonl'}:test", 672
POLICIES = ("hold", "rule", "opf", "first", "thrifty", "assistant")
TOTALS = ("ticks", "violation_ticks", "cost", "curtailed_mwh", "shed_mwh", "operations", "invalid_calls", "collapsed")


def measure(folder: Path, name: str, policy: str) -> dict[str, Any]:
    out = folder / f"operation-{name}"
    summary = operate(policy, WEEKS, ticks=TICKS, out=out, resume=out.exists()).summary
    by_week = {f"weekly_{key}": [week[key] for week in summary["episodes"].values()] for key in TOTALS[1:3]}
    return {key: summary[key] for key in (*TOTALS, "seconds_per_decision")} | by_week


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    rows = {row.partition("=")[0]: row.rpartition("=")[2] for row in sys.argv[2:] or POLICIES}
    publish({name: partial(measure, folder, name, policy) for name, policy in rows.items()}, folder)
