"""How well one group's rewards order its calls by their values. Pure functions of two arrays."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from silr_rl.rewards.advantages import TIE_TOLERANCE, Floats, ranks

# Two calls are a pair only if their values differ by more than this share of the best value.
PAIR_GAP = 0.05


class Agreement(NamedTuple):
    """A measure is None where it is undefined: the rates without a pair, the correlation for a constant."""

    tie_rate: float | None
    inversion_rate: float | None
    spearman: float | None
    regret: float | None


def is_informative(values: Floats) -> bool:
    """Whether there is a choice between calls, and one of them helps."""
    return len(values) > 1 and bool(values.max() > TIE_TOLERANCE)


def agreement(rewards: Floats, values: Floats) -> Agreement:
    gaps = _reward_gaps(rewards, values)
    preferred = rewards >= rewards.max() - TIE_TOLERANCE
    return Agreement(
        tie_rate=float((abs(gaps) <= TIE_TOLERANCE).mean()) if len(gaps) else None,
        inversion_rate=float((gaps < -TIE_TOLERANCE).mean()) if len(gaps) else None,
        spearman=spearman(rewards, values),
        regret=float((values.max() - values[preferred]).mean()),
    )


def spearman(first: Floats, second: Floats) -> float | None:
    x, y = (ranks(values) - (len(values) - 1) / 2 for values in (first, second))
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else None


def best_binary_tie_rate(values: Floats) -> float | None:
    """The tie rate of the best two-level reward that orders no pair wrongly: a threshold chosen knowing the values."""
    rates = [
        float((gaps == 0).mean())
        for threshold in np.unique(values)
        if len(gaps := _reward_gaps((values >= threshold).astype(float), values))
    ]
    return min(rates, default=None)


def misordered_under_noise(rewards: Floats, values: Floats, levels: Floats) -> Floats | None:
    """The expected share of pairs in the wrong order once Gaussian noise is added to each reward; a tie counts half.

    A level is the noise's standard deviation over that of the rewards. Two independent draws differ by √2 of it.
    """
    gaps = _reward_gaps(rewards, values)
    if not len(gaps):
        return None
    gaps = np.where(abs(gaps) <= TIE_TOLERANCE, 0.0, gaps)
    spread = np.maximum(np.sqrt(2) * levels * rewards.std(), 1e-100)
    shares: Floats = ndtr(-gaps / spread[:, None]).mean(axis=1)
    return shares


def _reward_gaps(rewards: Floats, values: Floats) -> Floats:
    """For each pair, the better call's reward less the worse call's."""
    better, worse = np.nonzero(values[:, None] - values > PAIR_GAP * values.max())
    gaps: Floats = rewards[better] - rewards[worse]
    return gaps
