"""The study's figures:  python -m eval.study.report FOLDER PICTURES > eval/results/study.json

FOLDER is that of eval.study.runs. The plots are written to the folder PICTURES.
"""

import json
import logging
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from eval.analyses import headlines
from eval.study import design, plots
from eval.study.design import ARMS, BUDGETS, CELLS, SCAFFOLDS, SUITES, Cell
from eval.study.runs import contrast, finished, remembered, split, tuning
from silr_rl import get_reward, measure_fidelity
from silr_rl.compare.statistics import recovery
from silr_rl.eval.statistics import add_holm

PRIMARY = list(product([("step", "guarded"), ("episode", "bare")], ["count", "scalar", "geometric_potential"]))
VALUES = ("one-step value", "steps to recovery")


def measures(folder: Path, cell: Cell, arm: str, ratio: float = 1.0) -> dict[str, Any]:
    runs = finished(folder, cell, arm, ratio)
    found = {
        "seeds": len(runs),
        **recovery([run["recovered"] for run in runs]),
        "area": fmean(fmean(run["curve"]) for run in runs),
        "unsafe_steps_per_episode": fmean(run["unsafe_steps"] / len(run["recovered"]) for run in runs),
    }
    del found["ci95"]  # it would take a day's scenarios as independent
    return found | {"less_geometric": contrast(folder, [(cell.suite, runs, finished(folder, cell, ARMS[0]))])}


def pooled(folder: Path, first: tuple[str, str, str], second: tuple[str, str, str]) -> dict[str, Any]:
    """Each side is a credit, a scaffold and an arm."""
    both = [[finished(folder, Cell(suite, *side[:2]), side[2]) for side in (first, second)] for suite in SUITES]
    return contrast(folder, [(suite, *runs) for suite, runs in zip(SUITES, both, strict=True)])  # type: ignore[misc]


def agreements(folder: Path, suite: str) -> dict[str, list[float]]:
    """By scaffold and arm, with each of the two values."""
    rewards = [
        replace(get_reward(arm, stall_guard=guard, refusal_slope=slope), name=f"{scaffold} {arm}")
        for (scaffold, (guard, slope)), arm in product(SCAFFOLDS.items(), ARMS)
    ]
    found = measure_fidelity(split(folder, suite, "dev"), rewards, controls=False)
    rates = {name: (own, found["steps_to_recovery"]["arms"][name]) for name, own in found["arms"].items()}
    return {name: [1 - own["inversion_rate"] - own["tie_rate"] / 2 for own in both] for name, both in rates.items()}


def against_fidelity(folder: Path, cells: dict[str, Any]) -> dict[str, Any]:
    points = []
    for cell, arm in product(CELLS, ARMS):
        agreed = remembered(folder / f"fidelity {cell.suite}.json", partial(agreements, folder, cell.suite))
        gain = cells[cell.name][arm]["recovery"] - fmean(own["recovery"] for own in cells[cell.name].values())
        points.append([cell.credit, arm, gain, *agreed[f"{cell.scaffold} {arm}"]])
    chosen = {
        **{credit: [point for point in points if point[0] == credit] for credit in BUDGETS},
        **{f"{c}, without binary": [p for p in points if p[0] == c and p[1] != "binary"] for c in BUDGETS},
    }
    spearman = {
        name: {value: spearmanr([p[2] for p in own], [p[n] for p in own])[0] for n, value in enumerate(VALUES, 3)}
        for name, own in chosen.items()
    }
    return {"spearman": spearman, "columns": ["credit", "arm", "recovery less the mean", *VALUES], "rows": points}


def report(folder: Path) -> dict[str, Any]:
    cells = {cell.name: {arm: measures(folder, cell, arm) for arm in ARMS} for cell in CELLS}
    overall = {
        " ".join(where): {arm: pooled(folder, (*where, arm), (*where, ARMS[0])) for arm in ARMS[1:]}
        for where in product(BUDGETS, SCAFFOLDS)
    }
    add_holm(overall[" ".join(where)][arm] for where, arm in PRIMARY)
    return {
        "less_geometric": overall,
        "guarded_less_bare": {c: pooled(folder, (c, "guarded", ARMS[0]), (c, "bare", ARMS[0])) for c in BUDGETS},
        **{f"cell: {name}": own for name, own in cells.items()},
        **{
            f"units: {cell.name}": {
                f"{ratio:g}": measures(folder, cell, "scalar", ratio)
                for ratio in sorted([1.0, *design.RATIOS[cell.suite]])
            }
            for cell in design.SWEPT
        },
        "fidelity": against_fidelity(folder, cells),
        "learning_rate_and_entropy_bonus": {
            f"{credit} {scaffold} {arm}": list(design.SETTINGS[int(np.argmax(tried))])
            for credit in BUDGETS
            for (scaffold, arm), tried in tuning(folder, credit).items()
        },
    }


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    found = report(Path(sys.argv[1]))
    plots.save(found, Path(sys.argv[2]))
    print("{\n" + ",\n".join(f'"{key}": {json.dumps(headlines(own))}' for key, own in found.items()) + "\n}")
