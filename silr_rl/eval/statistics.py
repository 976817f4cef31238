"""Intervals and tests for recovery rates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import binomtest

RESAMPLES = 20_000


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
