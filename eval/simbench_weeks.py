"""Splits the year of simbench.yaml by weeks:  python eval/simbench_weeks.py > eval/simbench.jsonl

A scenario of dev or test starts a week, which `--ticks 672` plays whole. Train has one for each day of its weeks.
"""

import json

from silr_rl.domains.days import split_of
from silr_rl.store.records import FORMAT

WEEKS, TICKS_PER_DAY = 52, 96

if __name__ == "__main__":
    for week in range(WEEKS):
        for day in range(7 * week, 7 * week + (7 if split_of(week) == "train" else 1)):
            name = f"day-{day}" if split_of(week) == "train" else f"week-{week}"
            head = {"format": FORMAT, "id": name, "domain": "grid:simbench.yaml", "split": split_of(week)}
            print(json.dumps({**head, "time_step": day * TICKS_PER_DAY}))
