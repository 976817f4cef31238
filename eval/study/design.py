"""The cells, the arms and the budgets of PROTOCOL.md."""

from itertools import product
from typing import NamedTuple

from eval.study.ensemble import Recipe
from eval.study.scoring import Arm

SUITES = ("anm-hard", "anm-dual", "city", "city-2022")
ARMS = ("geometric", "geometric_potential", "count", "scalar", "verdict", "binary")
# The stall guard, and the refusal slope.
SCAFFOLDS = {"guarded": (True, 1.0), "bare": (False, 0.0)}
# Steps, and groups in a batch.
BUDGETS = {"step": (1_000, 32), "episode": (400, 8)}
HIDDEN = (64, 64)
# The learning rate, and the entropy bonus.
SETTINGS = ((1e-2, 0.02), (1e-2, 0.06), (1e-2, 0.18), (4e-3, 0.06))
TUNING_SEED = 1_000
BLOCK = 10
# By credit and scaffold, as far as the computing went.
MOST_SEEDS = {("step", "guarded"): 100, ("step", "bare"): 100, ("episode", "guarded"): 60, ("episode", "bare"): 60}
CURVE_POINTS, CURVE_SCENARIOS = 10, 200
# What the second family's severities are multiplied by: voltages on the grid, and the feeder's power in the district.
RATIOS = {"anm-dual": (1e-2, 1e2, 1e3, 1e4, 1e6), "city": (1e-4, 1e-2, 1e2, 1e4)}


class Cell(NamedTuple):
    suite: str
    credit: str
    scaffold: str

    @property
    def name(self) -> str:
        return " ".join(self)

    def arm(self, name: str, ratio: float = 1.0) -> Arm:
        return Arm(name, *SCAFFOLDS[self.scaffold], ratio)

    def recipe(self, setting: tuple[float, float]) -> Recipe:
        return Recipe(self.credit, *BUDGETS[self.credit], HIDDEN, *setting)


CELLS = [Cell(suite, credit, scaffold) for credit, scaffold, suite in product(BUDGETS, SCAFFOLDS, SUITES)]
SWEPT = [cell for cell in CELLS if cell.credit == "step" and cell.suite in RATIOS]
