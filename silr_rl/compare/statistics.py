"""Intervals and tests for tables of seeds × scenarios, in which both are samples. docs/comparing.md has the formulas.

Resampling three seeds cannot show how much seeds vary, and gives intervals that are far too narrow. So the tests here
use Student's t on the variance components of a crossed design, and the bootstrap is reported beside them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from silr_rl.eval.proportions import network_effect, paired_comparison, rate_interval
from silr_rl.eval.statistics import CLUSTER_RESAMPLES, SIGNIFICANCE, cluster_totals, unseen_share, with_zero
from silr_rl.rewards.advantages import Floats

MOST_SEEDS = 1_000
POWER = 0.8

# Whether each scenario was recovered, with a row for each seed.
Outcomes = Sequence[Sequence[bool]]
# The day or the network of each column, if scenarios are not independent.
Clusters = Sequence[Any] | None


class _Variance(NamedTuple):
    """Of a table's mean: `of_a_seed` divided by the number of seeds, plus `of_scenarios`, which no seed reduces."""

    of_a_seed: float
    of_scenarios: float
    columns: int

    def error(self, seeds: int) -> float:
        return float(np.sqrt(self.of_a_seed / seeds + self.of_scenarios))

    def reach(self, seeds: int, level: float = SIGNIFICANCE) -> float:
        return float(stdtrit(min(seeds, self.columns) - 1, 1 - level / 2)) * self.error(seeds)


def recovery(outcomes: Outcomes, days: Clusters = None, networks: Clusters = None) -> dict[str, Any]:
    """The mean rate. Its interval is never narrower than that of one run with that rate."""
    table = np.array(outcomes, dtype=float)
    mean, merged = float(table.mean()), _by_cluster(table, days or networks)
    low, high = rate_interval(_named(table.mean(axis=0).tolist()), _named(days), _named(networks))
    if min(merged.shape) > 1:
        reach = _variance(merged).reach(len(table))
        low, high = max(0.0, min(low, mean - reach)), min(1.0, max(high, mean + reach))
    return {"recovery": mean, "ci95": [low, high], "by_seed": table.mean(axis=1).tolist()}


def difference(first: Outcomes, second: Outcomes, days: Clusters = None, networks: Clusters = None) -> dict[str, Any]:
    """The first arm's rate less the second's. With one seed, it is about those two runs and not about the arms."""
    gaps = np.array(first, dtype=float) - np.array(second, dtype=float)
    mean, merged, seeds = float(gaps.mean()), _by_cluster(gaps, days or networks), len(gaps)
    found = {"difference": mean, "ci95": None, "bootstrap_ci95": None, "p": None, "by_seed": gaps.mean(axis=1).tolist()}
    if merged.shape[1] < 2:
        return found
    found["bootstrap_ci95"] = _bootstrap(merged)
    if seeds == 1:
        pair = paired_comparison(_named(first[0]), _named(second[0]), _named(days), _named(networks))
        return found | {"ci95": pair["ci95"], "p": pair["p"]}
    variance = _variance(merged)
    error = variance.error(seeds)
    by_t = 2 * float(stdtr(min(merged.shape) - 1, -abs(mean) / error)) if error else float(mean == 0)
    least_p, least_reach = _limits(gaps, networks)
    p, reach = min(1.0, max(by_t, least_p)), max(variance.reach(seeds), least_reach)
    return found | {"ci95": with_zero([max(-1.0, mean - reach), min(1.0, mean + reach)], p), "p": p}


def seeds_needed(
    first: Outcomes, second: Outcomes, days: Clusters, margin: float, level: float, networks: Clusters = None
) -> int | None:
    """The fewest that would likely show the arms to differ at this level, or to be equivalent, if the estimates hold.

    None if the scenarios are too few for any number of seeds. One seed gives no estimate, and is told to try three.
    """
    gaps = np.array(first, dtype=float) - np.array(second, dtype=float)
    size, merged, seeds = abs(float(gaps.mean())), _by_cluster(gaps, days or networks), len(gaps)
    if min(merged.shape) < 2:
        return 3 if merged.shape[1] > 1 else None
    variance = _variance(merged)
    least_p, least_reach = _limits(gaps, networks)
    for count in range(seeds + 1, MOST_SEEDS + 1):
        luck = ndtri(POWER) * variance.error(count)
        if least_p < level and size > variance.reach(count, level) + luck:
            return count
        if size + max(variance.reach(count) + luck, least_reach) <= margin:
            return count
    return None


def _limits(gaps: Floats, networks: Clusters) -> tuple[float, float]:
    """The least p and the least reach of an interval that so few scenarios or networks allow, whatever the seeds."""
    differing, draws = np.count_nonzero(gaps, axis=0), float(gaps.shape[1])
    if networks:
        differing = cluster_totals(differing.tolist(), networks)[0]
        draws /= network_effect(gaps.mean(axis=0).tolist(), networks)
    by_sign = 2.0 ** (1 - int(np.count_nonzero(differing)))
    by_unseen = 2 * (1 - abs(float(gaps.mean()))) ** draws  # the test of `unseen_share`
    return max(by_sign, by_unseen), unseen_share(draws)


def _named(values: Sequence[Any] | None) -> dict[str, Any]:
    return {str(place): value for place, value in enumerate(() if values is None else values)}


def _by_cluster(table: Floats, clusters: Clusters) -> Floats:
    """A column for each cluster, weighted so that the table's mean stays as it is."""
    if not clusters:
        return table
    sums = np.array([cluster_totals((row - table.mean()).tolist(), clusters)[0] for row in table])
    return np.asarray(table.mean() + sums * sums.shape[1] / table.shape[1])


def _variance(table: Floats) -> _Variance:
    """From the mean squares of a two-way analysis of variance with random effects."""
    (seeds, columns), by_seed, by_column = table.shape, table.mean(axis=1), table.mean(axis=0)
    residuals = table - by_seed[:, None] - by_column + table.mean()
    residual = (residuals**2).sum() / ((seeds - 1) * (columns - 1))
    of_seeds, of_columns = columns * by_seed.var(ddof=1), seeds * by_column.var(ddof=1)
    return _Variance(max(of_seeds, residual) / columns, max(of_columns - residual, 0.0) / table.size, columns)


def _bootstrap(table: Floats) -> list[float]:
    """Percentiles of the mean when seeds and scenarios are both drawn again."""
    if np.ptp(table) < 1e-12:
        mean, unseen = float(table.mean()), unseen_share(table.shape[1])
        return [mean - unseen * (1 + mean), mean + unseen * (1 - mean)]
    random = np.random.default_rng(0)
    seeds, scenarios = (random.multinomial(n, np.full(n, 1 / n), CLUSTER_RESAMPLES) / n for n in table.shape)
    bounds: list[float] = np.quantile(((seeds @ table) * scenarios).sum(axis=1), [0.025, 0.975]).tolist()
    return bounds
