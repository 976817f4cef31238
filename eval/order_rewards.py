"""The rewards compared where an order is unmet at the start, so that they can differ on it.

    python eval/order_rewards.py FOLDER > eval/results/order_rewards.json

Every scenario has the same cap, so the numeric policy needs no text. FOLDER keeps the runs.
"""

import json
import logging
import sys
from pathlib import Path

from analyses import headlines

from silr_rl import compare_rewards, load_config
from silr_rl.domains.suites import DATA
from silr_rl.store.writing import json_lines

CAP_MW = 15
SEEDS = 3

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    scenarios = map(json.loads, (DATA / "anm.jsonl").read_text().splitlines())
    windy = (each for each in scenarios if each["potential_mw"]["4"] > CAP_MW)
    (suite := folder / "capped.jsonl").write_text(
        json_lines({**s, "orders": [{"cap": {"wind": CAP_MW}}]} for s in windy)
    )
    config = load_config(overrides={"policy": "numeric", "suite": str(suite), "eval.baselines": ["rule", "opf"]})
    comparison = compare_rewards(config, ["geometric", "count", "scalar"], seeds=SEEDS, out=folder / "comparison")
    del comparison["folder"]
    print(json.dumps(headlines(comparison), indent=1))
