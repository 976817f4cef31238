"""Intervals and tests. Scenarios are the unit that is sampled, so they are the unit that is resampled."""

from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, rankdata, wilcoxon

RESAMPLES = 20_000
CLUSTER_RESAMPLES = 2_000
SIGNIFICANCE = 0.05
_EXACT_UP_TO = 50


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    interval = binomtest(successes, trials).proportion_ci(0.95, method="wilson")
    return float(interval.low), float(interval.high)


def mcnemar_p(wins: int, losses: int) -> float:
    """The exact two-sided test, from the pairs on which two policies disagree."""
    return float(binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0


def paired_comparison(first: Mapping[str, bool], second: Mapping[str, bool], seed: int = 0) -> dict[str, Any]:
    """How much more often the first policy recovers than the second, from their results by scenario.

    The interval is a percentile bootstrap over scenarios, and is None for a single scenario.
    """
    if first.keys() != second.keys():
        raise ValueError("a paired comparison needs both policies' results on the same scenarios")
    total = len(first)
    wins = sum(first[scenario] and not second[scenario] for scenario in first)
    losses = sum(second[scenario] and not first[scenario] for scenario in first)
    # A scenario is a win, a loss or a tie, so resampling scenarios is a multinomial draw.
    shares = np.array([wins, losses, total - wins - losses]) / total
    drawn = np.random.default_rng(seed).multinomial(total, shares, RESAMPLES)
    interval = np.quantile((drawn[:, 0] - drawn[:, 1]) / total, [0.025, 0.975]).tolist()
    return {
        "difference": (wins - losses) / total,
        "ci95": interval if total > 1 else None,
        "wins": wins,
        "losses": losses,
        "p": mcnemar_p(wins, losses),
    }


def mean_interval(values: Sequence[float]) -> list[float] | None:
    """A percentile bootstrap of the mean, drawn as counts of the distinct values so that it is quick for any size."""
    if len(values) < 2:
        return None
    distinct, counts = np.unique(np.round(values, 4), return_counts=True)
    draw, chunk = np.random.default_rng(0).multinomial, RESAMPLES // 20
    means = [draw(len(values), counts / len(values), chunk) @ distinct / len(values) for _ in range(20)]
    bounds: list[float] = np.quantile(means, [0.025, 0.975]).tolist()
    return bounds


def cluster_interval(values: Sequence[float], clusters: Sequence[str]) -> list[float] | None:
    """A percentile bootstrap of the mean that draws whole clusters. None for fewer than two."""
    sums, sizes = _cluster_totals(values, clusters)
    if len(sums) < 2:
        return None
    drawn = np.random.default_rng(0).integers(len(sums), size=(CLUSTER_RESAMPLES, len(sums)))
    bounds: list[float] = np.quantile(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1), [0.025, 0.975]).tolist()
    return bounds


def signed_rank_p(differences: Sequence[float], clusters: Sequence[str]) -> float | None:
    """Wilcoxon's two-sided test on each cluster's mean difference. None for fewer than two clusters."""
    sums, sizes = _cluster_totals(differences, clusters)
    if len(sums) < 2:
        return None
    means = (sums / sizes).round(9)
    nonzero = means[means != 0]
    if len(nonzero) > _EXACT_UP_TO:
        return float(wilcoxon(nonzero, method="asymptotic").pvalue)
    # SciPy's exact test allows no tied ranks, and its permutation test is slow, so count the sign patterns here.
    ranks = np.rint(2 * rankdata(np.abs(nonzero))).astype(int)
    chances = np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    smaller = min(ranks[nonzero > 0].sum(), ranks[nonzero < 0].sum())
    return min(1.0, 2 * float(chances[: smaller + 1].sum()))


def add_holm(tests: Iterable[MutableMapping[str, Any]]) -> None:
    """Give each test `p_holm`: its `p` under Holm's correction for the whole family. An undefined p stays so."""
    family = list(tests)
    defined = sorted((test for test in family if test["p"] is not None), key=lambda test: test["p"])
    for test in family:
        test["p_holm"] = None
    running = 0.0
    for place, test in enumerate(defined):
        test["p_holm"] = running = max(running, min(1.0, (len(defined) - place) * test["p"]))


def _cluster_totals(values: Sequence[float], clusters: Sequence[str]) -> tuple[NDArray[Any], NDArray[Any]]:
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters))}
    index = np.array([numbers[cluster] for cluster in clusters], dtype=int)
    return np.bincount(index, weights=values), np.bincount(index)
