"""What each part of the recipe is worth on dev:  python eval/ablation.py FOLDER > eval/results/ablation.json"""

import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from analyses import publish

from silr_rl import load_config, run_training

CONFIG = Path(__file__).parents[1] / "configs" / "anm-hard.yaml"
SHORT = {"grpo.max_steps": 500, "dev.every": 500, "eval.suite": "anm-hard:dev", "eval.limit": 1, "rank_by_cost": False}
CHANGES = {
    "none": {},
    "no slope": {"refusal_slope": 0},
    "horizon 4": {"horizon": 4},
    "unconstrained": {"constrained": False},
    "one layer": {"readings.layers": 1},
    "no entropy bonus": {"grpo.entropy_coef": 0},
}


def on_dev(run: Path, changes: dict[str, Any]) -> dict[str, Any]:
    summary = run_training(load_config(CONFIG, SHORT | changes), run, resume=True)
    return {**summary["best"], "seconds": summary["seconds"]["training"]}


def with_random_weights(folder: Path) -> dict[str, Any]:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    name, model = load_config(CONFIG).record()["model"], folder / "random-model"
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(name)).save_pretrained(model)
    AutoTokenizer.from_pretrained(name).save_pretrained(model)
    return on_dev(folder / "random weights", {"model": str(model)})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    runs = {name: partial(on_dev, folder / name, changes) for name, changes in CHANGES.items()}
    publish({**runs, "random weights": partial(with_random_weights, folder)}, folder)
