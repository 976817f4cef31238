"""The rewards compared in teaching the language model to follow orders.

    python eval/order_arms.py FOLDER RUN > eval/results/order_arms.json

Every arm starts from the drills of RUN, a run of configs/assistant-orders.yaml, with its own reward and seed.
FOLDER is that of orders.py. It keeps the runs and the evaluations, so the command goes on where it stopped.
"""

import json
import logging
import sys
from itertools import combinations
from pathlib import Path

import yaml
from analyses import headlines
from orders import mined_pairs, played
from scipy.stats import ttest_rel

from silr_rl import load_config, run_training

REWARDS = ("geometric", "count", "scalar")
SEEDS = range(3)
STEPS = 50
RECIPE = Path(__file__).parents[1] / "configs" / "assistant-orders.yaml"


def trained(reward, seed, warm, out):
    if not (out / "summary.json").is_file():
        recipe = {key: value for key, value in yaml.safe_load(RECIPE.read_text()).items() if key != "drills"}
        # The pairs below are the evaluation, so the run's own is cut to one scenario.
        changes = {"warm_start.adapter": str(warm), "grpo.max_steps": STEPS, "eval.limit": 1}
        run_training(load_config(overrides={**recipe, **changes, "reward": reward, "seed": seed}), out=out)
    return out / "adapter"


def shares(adapter, suites, folder):
    rows = [row for suite in suites for row in played(adapter, {}, suite, folder / suite.stem)]
    return {key: sum(row[key] for row in rows) / len(rows) for key in rows[0]}


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    folder, run = map(Path, sys.argv[1:])
    suites = [file for (wordings, _), file in mined_pairs(folder).items() if wordings == "held out"]
    found = {reward: {} for reward in REWARDS}
    for seed in SEEDS:
        for reward in REWARDS:
            arm = folder / "order arms" / f"{reward}-{seed}"
            for key, share in shares(trained(reward, seed, run / "warm", arm / "run"), suites, arm).items():
                found[reward].setdefault(key, []).append(share)
    # A seed fixes the order of the scenarios in every arm, so the seeds pair up.
    tests = {
        f"{one} and {other}": {key: float(ttest_rel(found[one][key], found[other][key]).pvalue) for key in found[one]}
        for one, other in combinations(REWARDS, 2)
    }
    drilled = shares(run / "warm", suites, folder / "orders" / "warm")
    print(json.dumps(headlines({"after the drills": drilled, "by seed": found, "p": tests}), indent=1))
