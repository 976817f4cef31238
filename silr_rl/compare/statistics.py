"""Intervals and tests for tables of seeds × scenarios, in which both are samples.

Resampling three seeds cannot show how much seeds vary, and gives intervals that are far too narrow. So the tests here
use Student's t on the variance components of a crossed design, and the bootstrap is reported beside them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import t as student

from silr_rl.eval.statistics import CLUSTER_RESAMPLES, paired_comparison, wilson_interval
from silr_rl.rewards.advantages import Floats

# Whether each scenario was recovered, with a row for each seed.
Outcomes = Sequence[Sequence[bool]]


def recovery(outcomes: Outcomes) -> dict[str, Any]:
    """The mean rate. Its interval is never narrower than Wilson's for one run with that rate."""
    table = np.array(outcomes, dtype=float)
    mean, (seeds, scenarios) = float(table.mean()), table.shape
    low, high = wilson_interval(round(mean * scenarios), scenarios)
    if min(seeds, scenarios) > 1:
        reach = _reach(table)
        low, high = max(0.0, min(low, mean - reach)), min(1.0, max(high, mean + reach))
    return {"recovery": mean, "ci95": [low, high], "by_seed": table.mean(axis=1).tolist()}


def difference(first: Outcomes, second: Outcomes) -> dict[str, Any]:
    """The first arm's rate less the second's. With one seed, it is about those two runs and not about the arms."""
    gaps = np.array(first, dtype=float) - np.array(second, dtype=float)
    mean, by_seed = float(gaps.mean()), gaps.mean(axis=1).tolist()
    if gaps.shape[1] < 2:
        return {"difference": mean, "ci95": None, "bootstrap_ci95": None, "p": None, "by_seed": by_seed}
    if len(gaps) == 1:
        one, other = ({str(place): won for place, won in enumerate(runs[0])} for runs in (first, second))
        pair = paired_comparison(one, other)
        p, bootstrap, (low, high) = pair["p"], pair["ci95"], pair["ci95"]
    else:
        error, reach, bootstrap = _standard_error(gaps), _reach(gaps), _bootstrap(gaps)
        low, high = mean - reach, mean + reach
        p = 2 * float(student.sf(abs(mean) / error, min(gaps.shape) - 1)) if error else float(mean == 0)
        # However alike the seeds, a few scenarios can say no more than a sign test on them does.
        p = max(p, min(1.0, 2.0 ** (1 - int(np.count_nonzero(gaps.any(axis=0))))))
    # Even with no spread at all, a kind of scenario as common as this may have been missed (Clopper and Pearson).
    unseen = 1 - 0.025 ** (1 / gaps.shape[1])
    bounds = [max(-1.0, min(low, mean - unseen)), min(1.0, max(high, mean + unseen))]
    return {"difference": mean, "ci95": bounds, "bootstrap_ci95": bootstrap, "p": p, "by_seed": by_seed}


def _standard_error(table: Floats) -> float:
    """Of the table's mean, from the mean squares of a two-way analysis of variance with random effects."""
    (seeds, scenarios), by_seed, by_scenario = table.shape, table.mean(axis=1), table.mean(axis=0)
    residuals = table - by_seed[:, None] - by_scenario + table.mean()
    residual = (residuals**2).sum() / ((seeds - 1) * (scenarios - 1))
    of_seeds, of_scenarios = scenarios * by_seed.var(ddof=1), seeds * by_scenario.var(ddof=1)
    return float(np.sqrt((max(of_seeds, residual) + max(of_scenarios - residual, 0.0)) / table.size))


def _reach(table: Floats) -> float:
    return float(student.ppf(0.975, min(table.shape) - 1)) * _standard_error(table)


def _bootstrap(table: Floats) -> list[float]:
    """Percentiles of the mean when seeds and scenarios are both drawn again."""
    random = np.random.default_rng(0)
    seeds, scenarios = (random.multinomial(n, np.full(n, 1 / n), CLUSTER_RESAMPLES) / n for n in table.shape)
    bounds: list[float] = np.quantile(((seeds @ table) * scenarios).sum(axis=1), [0.025, 0.975]).tolist()
    return bounds
