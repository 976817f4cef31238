"""Intervals and tests. Scenarios are the unit that is sampled, so they are the unit that is resampled."""

from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 20_000
CLUSTER_RESAMPLES = 2_000
SIGNIFICANCE = 0.05
_EXACT_UP_TO = 50

# The least and the most that a value can be.
Span = tuple[float, float]


def unseen_share(draws: float) -> float:
    """How common a kind of case can be, and yet be missed by this many draws (Clopper and Pearson)."""
    return float(1 - (SIGNIFICANCE / 2) ** (1 / draws))


def with_zero(bounds: list[float], p: float) -> list[float]:
    """An interval must not leave out a difference of 0 that the test beside it cannot reject."""
    return bounds if p < SIGNIFICANCE else [min(bounds[0], 0.0), max(bounds[1], 0.0)]


def mean_interval(values: Sequence[float], span: Span) -> list[float] | None:
    """A percentile bootstrap of the mean, drawn as counts of the distinct values so that it is quick for any size."""
    if len(values) < 2:
        return None
    distinct, counts = np.unique(np.round(values, 4), return_counts=True)
    draw, chunk = np.random.default_rng(0).multinomial, RESAMPLES // 20
    means = [draw(len(values), counts / len(values), chunk) @ distinct / len(values) for _ in range(20)]
    return _percentiles(np.concatenate(means), len(values), span)


def cluster_interval(values: Sequence[float], clusters: Sequence[str], span: Span | None = None) -> list[float] | None:
    """A percentile bootstrap of the mean that draws whole clusters. None for fewer than two."""
    return _percentiles(_resampled(values, clusters), count, span) if (count := len(set(clusters))) > 1 else None


def network_interval(values: Sequence[float], networks: Sequence[Any], span: Span) -> list[float]:
    """Of the mean on further networks that are drawn as these were, each with its own number of values.

    The networks get random weights, as in a Bayesian bootstrap, and so does one more: as large as the largest, and at
    the end of the span (Gaffke, 2005). It stands for a kind of network that the sample missed, which no spread among
    the others can reveal. So the interval also holds for two networks, and where all of them look alike.
    """
    sums, sizes = np.array(sorted(zip(*cluster_totals(values, networks), strict=True))).T
    weights = np.random.default_rng(0).standard_exponential((RESAMPLES, len(sums) + 1))
    missed, total = weights[:, 0] * sizes.max(), weights[:, 1:] @ sums
    low, high = ((total + missed * end) / (weights[:, 1:] @ sizes + missed) for end in span)
    return [float(np.quantile(low, SIGNIFICANCE / 2)), float(np.quantile(high, 1 - SIGNIFICANCE / 2))]


def cluster_difference(gaps: Sequence[float], clusters: Sequence[str], span: Span | None = None) -> dict[str, Any]:
    """`ci95` and `p` of a mean difference. It counts as shown only if the bootstrap and the ranks both show it."""
    bounds, p = cluster_interval(gaps, clusters, span), signed_rank_p(gaps, clusters)
    if bounds is None or p is None:
        return {"ci95": bounds, "p": p}
    if p < SIGNIFICANCE and bounds[0] <= 0 <= bounds[1]:
        means = _resampled(gaps, clusters)
        p = min(1.0, max(SIGNIFICANCE, 2 * float(min((means <= 0).mean(), (means >= 0).mean()))))
    return {"ci95": with_zero(bounds, p), "p": p}


def _resampled(values: Sequence[float], clusters: Sequence[str]) -> NDArray[Any]:
    sums, sizes = cluster_totals(values, clusters)
    drawn = np.random.default_rng(0).integers(len(sums), size=(CLUSTER_RESAMPLES, len(sums)))
    return np.asarray(sums[drawn].sum(axis=1) / sizes[drawn].sum(axis=1))


def _percentiles(means: NDArray[Any], draws: int, span: Span | None) -> list[float] | None:
    """Identical values leave a bootstrap nothing to vary. What was missed may then lie anywhere in the span."""
    low, high = np.quantile(means, [SIGNIFICANCE / 2, 1 - SIGNIFICANCE / 2]).tolist()
    if high - low > 1e-12:
        return [low, high]
    return [low + unseen_share(draws) * (end - low) for end in span] if span else None


def signed_rank_p(differences: Sequence[float], clusters: Sequence[str]) -> float | None:
    """Wilcoxon's two-sided test on each cluster's mean difference. None for fewer than two clusters."""
    from scipy.stats import rankdata, wilcoxon  # slow to import

    sums, sizes = cluster_totals(differences, clusters)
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


def cluster_totals(values: Sequence[float], clusters: Sequence[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    numbers = {cluster: number for number, cluster in enumerate(dict.fromkeys(clusters))}
    index = np.array([numbers[cluster] for cluster in clusters], dtype=int)
    return np.bincount(index, weights=values), np.bincount(index)
