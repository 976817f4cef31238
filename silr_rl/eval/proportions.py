"""Intervals and tests for the outcomes of single policies. An interval leaves out 0 exactly when its p is below 0.05.

Scenarios of one day resemble each other, so together they count for fewer: see `design_effect`. Where
there are several networks, those take the place of the days, and a figure is about further networks of their kind.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, betaincinv, ndtri, stdtrit

from silr_rl.eval.statistics import SIGNIFICANCE, cluster_totals, network_interval

# The day or the network of each scenario, or nothing where those do not set scenarios apart.
Clusters = Mapping[str, Any] | None

# Fewer networks cannot show how much networks vary. Even if all of them favour one policy, a sign test finds nothing.
FEWEST_NETWORKS = 6
_TAIL = SIGNIFICANCE / 2
_Z = float(ndtri(1 - _TAIL))
_QUANTILES = (np.arange(200) + 0.5) / 200


def wilson_interval(successes: float, trials: float) -> tuple[float, float]:
    middle = (successes + _Z**2 / 2) / (trials + _Z**2)
    reach = _Z * (successes * (trials - successes) / trials + _Z**2 / 4) ** 0.5 / (trials + _Z**2)
    return (middle - reach if successes else 0.0), (middle + reach if successes < trials else 1.0)


def rate_interval(won: Mapping[str, float], days: Clusters = None, networks: Clusters = None) -> Sequence[float]:
    if networks:
        return network_interval([*won.values()], [networks[name] for name in won], (0, 1))
    effect = design_effect([*won.values()], days and [days[name] for name in won])
    return wilson_interval(sum(won.values()) / effect, len(won) / effect)


def paired_comparison(
    first: Mapping[str, bool], second: Mapping[str, bool], days: Clusters = None, networks: Clusters = None
) -> dict[str, Any]:
    """How much more often the first policy recovers than the second, with McNemar's exact test."""
    if first.keys() != second.keys():
        raise ValueError("a paired comparison needs both policies' results on the same scenarios")
    gaps = [int(first[name]) - int(second[name]) for name in first]
    counts = wins, losses, total = gaps.count(1), gaps.count(-1), len(gaps)
    if networks:
        effect = network_effect(gaps, [networks[name] for name in first])
    else:
        effect = design_effect(gaps, days and [days[name] for name in first])
    ahead, behind, size = (count / effect for count in counts)
    fewer, more = sorted((ahead, behind))
    return {
        "difference": (wins - losses) / total,
        "ci95": [_lower_limit(ahead, behind, size), -_lower_limit(behind, ahead, size)] if total > 1 else None,
        "wins": wins,
        "losses": losses,
        "p": min(1.0, 2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0,
    }


def design_effect(values: Sequence[float], clusters: Sequence[Any] | Clusters) -> float:
    """How many of these values are worth one independent one, after Korn and Graubard (1998). At least 1."""
    if not clusters:
        return 1.0
    centred = np.array(values, dtype=float) - np.mean(values)
    sums, _ = cluster_totals(centred.tolist(), [*clusters])
    if (count := len(sums)) == 1:
        return float(len(values))
    spread = float(centred @ centred) * len(values) / (len(values) - 1)
    ratio = float(sums @ sums) * count / (count - 1) / spread if spread > 1e-12 else 1.0
    # The spread of a few days is itself uncertain.
    doubt = float(stdtrit(count - 1, 1 - _TAIL) / stdtrit(len(values) - 1, 1 - _TAIL)) ** 2
    return min(max(ratio, 1.0) * doubt, len(values))


def network_effect(values: Sequence[float], networks: Sequence[Any]) -> float:
    """The design effect where the clusters are networks, which may be few and of very unequal sizes.

    At most, the values of a network are all worth one. That is assumed wherever the data cannot show otherwise.
    """
    centred = np.array(values, dtype=float) - np.mean(values)
    sums, sizes = cluster_totals(centred.tolist(), networks)
    most, spread = float(sizes @ sizes) / len(values), float(centred @ centred)
    count = len(values) / most  # as many networks of one size would tell as much
    if round(count) < FEWEST_NETWORKS or spread < 1e-12:
        return most
    # A large network pulls the mean towards itself, and so hides part of its own deviation.
    ratio = float((sums**2 / (1 - sizes / len(values))).sum()) / spread
    doubt = float(stdtrit(count - 1, 1 - _TAIL) / _Z) ** 2
    return min(max(ratio, 1.0) * doubt, most)


def _lower_limit(wins: float, losses: float, total: float) -> float:
    """Of the melded interval (Fay and Lumbard, 2021). The difference is D·(2W − 1), where D is the share of pairs that
    disagree and W the share of those that are wins, and each has the confidence distribution of an exact interval."""
    disagree = wins + losses
    if wins and betainc(wins, losses + 1, 0.5) < _TAIL:
        shares = betaincinv(disagree, total - disagree + 1, _QUANTILES)
    elif disagree >= total - 1e-9:
        shares = np.ones(1)
    elif not wins:
        return -float(betaincinv(disagree + 1, total - disagree, 1 - _TAIL))
    else:
        shares = betaincinv(disagree + 1, total - disagree, _QUANTILES)
    if not wins:
        return -1.0

    def excess(limit: float) -> float:
        return float(betainc(wins, losses + 1, ((1 + limit / shares) / 2).clip(0, 1)).mean()) - _TAIL

    return float(brentq(excess, -1, 1, xtol=1e-9))
