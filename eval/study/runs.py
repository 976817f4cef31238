"""Trains the study's runs:  python -m eval.study.runs FOLDER

FOLDER holds the mined scenarios and gains a file for each block of runs, so the command goes on where it stopped.
"""

import json
import logging
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count, product, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from eval.study import design
from eval.study.design import ARMS, BLOCK, CELLS, SCAFFOLDS, SETTINGS, SUITES, Cell
from eval.study.ensemble import Ensemble, Member, Recipe
from eval.study.tables import Table, tabulate
from silr_rl import load_suite
from silr_rl.compare.findings import MARGIN
from silr_rl.compare.statistics import difference
from silr_rl.domains.suites import Suite
from silr_rl.env.numbers import layout_of
from silr_rl.store.writing import write_text

Run = dict[str, Any]


@cache
def split(folder: Path, suite: str, name: str) -> Suite:
    if (whole := folder / f"{suite}.jsonl").is_file():
        return load_suite(f"{whole}:{name}")
    return load_suite(folder / f"{suite}-test.jsonl" if name == "test" else f"{suite}:{name}")


@cache
def table(folder: Path, suite: str, name: str) -> Table:
    return tabulate(split(folder, suite, name), layout_of(split(folder, suite, "train")).timeless())


def remembered(path: Path, make: Callable[[], Any]) -> Any:
    if not path.is_file():
        logging.info("%s", path.stem)
        write_text(path, json.dumps(make()))
    return json.loads(path.read_text())


def train(folder: Path, suite: str, members: Sequence[Member], recipe: Recipe, scored_on: str) -> list[Run]:
    ensemble, held_out = Ensemble(table(folder, suite, "train"), members, recipe), table(folder, suite, scored_on)
    curves = [
        ensemble.evaluate(held_out, design.CURVE_SCENARIOS)[0].mean(axis=1)
        for step in ensemble.train()
        if step % (recipe.max_steps // design.CURVE_POINTS) == 0
    ]
    return [
        {"recovered": recovered.astype(int).tolist(), "unsafe_steps": int(unsafe.sum()), "curve": curve.tolist()}
        for recovered, unsafe, curve in zip(*ensemble.evaluate(held_out), np.transpose(curves), strict=True)
    ]


@cache
def tuning(folder: Path, credit: str) -> dict[tuple[str, str], list[float]]:
    """By scaffold and arm, each setting's mean recovery on dev. Both scaffolds share an ensemble."""
    entrants = list(product(SCAFFOLDS, ARMS))

    def tried(suite: str, setting: tuple[float, float]) -> list[float]:
        cells = {scaffold: Cell(suite, credit, scaffold) for scaffold in SCAFFOLDS}
        members = [Member(cells[scaffold].arm(arm), design.TUNING_SEED) for scaffold, arm in entrants]
        make = partial(train, folder, suite, members, cells["bare"].recipe(setting), "dev")
        return [fmean(run["recovered"]) for run in remembered(folder / f"tuning {suite} {credit} {setting}.json", make)]

    means = np.mean([[tried(suite, setting) for setting in SETTINGS] for suite in SUITES], axis=0)
    return dict(zip(entrants, means.T.tolist(), strict=True))


def block(folder: Path, cell: Cell, arm: str, number: int, ratio: float = 1.0) -> list[Run]:
    setting = SETTINGS[int(np.argmax(tuning(folder, cell.credit)[cell.scaffold, arm]))]
    members = [Member(cell.arm(arm, ratio), seed) for seed in range(number * BLOCK, (number + 1) * BLOCK)]
    make = partial(train, folder, cell.suite, members, cell.recipe(setting), "test")
    return list(remembered(_path(folder, cell, arm, number, ratio), make))


def finished(folder: Path, cell: Cell, arm: str, ratio: float = 1.0) -> list[Run]:
    numbers = takewhile(lambda number: _path(folder, cell, arm, number, ratio).is_file(), count())
    return [run for number in numbers for run in block(folder, cell, arm, number, ratio)]


def contrast(folder: Path, pairs: Sequence[tuple[str, list[Run], list[Run]]]) -> dict[str, Any]:
    """The first runs' recovery less the second's, over these suites together and the seeds that all of them have."""
    seeds = min(len(runs) for _, *both in pairs for runs in both)
    first, second = (np.hstack([[run["recovered"] for run in pair[n][:seeds]] for pair in pairs]) for n in (1, 2))
    days = [
        f"{suite} {place if day is None else day}"
        for suite, *_ in pairs
        for place, day in enumerate(_days(folder, suite))
    ]
    found = difference(first.tolist(), second.tolist(), days)
    return {"seeds": seeds, **{key: found[key] for key in ("difference", "ci95", "p")}}


def complete(folder: Path) -> None:
    for cell, arm in product(CELLS, ARMS):
        block(folder, cell, arm, 0)
    for cell in design.SWEPT:
        for ratio in design.RATIOS[cell.suite]:
            block(folder, cell, "scalar", 0, ratio)
    for cell in CELLS:
        for number, arm in product(range(1, design.MOST_SEEDS[cell.credit, cell.scaffold] // BLOCK), ARMS[1:]):
            so_far = [finished(folder, cell, name)[: number * BLOCK] for name in (ARMS[0], arm)]
            low, high = contrast(folder, [(cell.suite, so_far[0], so_far[1])])["ci95"]
            if high - low > 2 * MARGIN:
                block(folder, cell, ARMS[0], number)
                block(folder, cell, arm, number)


@cache
def _days(folder: Path, suite: str) -> list[int | None]:
    test = split(folder, suite, "test")
    return [scenario.domain.scenario_day(scenario.state) for scenario in test.scenarios]


def _path(folder: Path, cell: Cell, arm: str, number: int, ratio: float) -> Path:
    return folder / f"{cell.name} {arm} {ratio:g} {number}.json"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.set_flush_denormal(True)
    complete(Path(sys.argv[1]))
