"""The smallest differences that docs/protocol.md can detect:  python eval/power.py"""

import math

from scipy.optimize import brentq
from scipy.stats import nct, t

POWER = 0.8
SCENARIOS = 200
# Assumed: how far one arm's recovery varies between seeds, and the share of scenarios on which two runs disagree.
SEED_SPREAD = 0.06
DISAGREEMENT = 0.25


def detectable(seeds: int, level: float) -> float:
    """The true difference that the test of `silr compare` finds with this power, from the noncentral t."""
    error = math.sqrt((2 * SEED_SPREAD**2 + DISAGREEMENT / SCENARIOS) / seeds)
    critical = t.ppf(1 - level / 2, seeds - 1)
    return float(error * brentq(lambda shift: nct.sf(critical, seeds - 1, shift) - POWER, 0, 3 * critical))


if __name__ == "__main__":
    print("seeds  of 2 pairs  of 10 pairs")
    for seeds in (3, 5, 10):
        print(f"{seeds:5}  {detectable(seeds, 0.05 / 2):10.2f}  {detectable(seeds, 0.05 / 10):11.2f}")
