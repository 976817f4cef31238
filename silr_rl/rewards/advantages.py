"""From a group's rewards to its advantages."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from silr_rl.errors import one_of
from silr_rl.verifier import Verdict

Floats = NDArray[np.float64]
Advantage = Literal["reward", "lexicographic"]

TIE_TOLERANCE = 1e-9
_WORST_FIRST = (Verdict.ERROR, Verdict.FAIL, Verdict.SAFE_PROGRESS, Verdict.PASS)


def check_advantage(name: str) -> Advantage:
    known: tuple[Advantage, ...] = get_args(Advantage)
    return one_of("advantage", name, known)


def standardize(rewards: ArrayLike) -> Floats:
    """GRPO's advantages along the last axis, as TRL computes them: the sample's standard deviation, plus 1e-4."""
    values = np.asarray(rewards, dtype=float)
    if values.shape[-1] < 2:
        return np.zeros_like(values)
    spread = values.std(axis=-1, ddof=1, keepdims=True) + 1e-4
    advantages: Floats = (values - values.mean(axis=-1, keepdims=True)) / spread
    return advantages


def ranks(values: ArrayLike) -> Floats:
    """Ranks from 0. Values that differ by rounding alone share the mean of their ranks."""
    values = np.asarray(values, dtype=float)
    order = values.argsort()
    level = np.cumsum(np.diff(values[order], prepend=values[order[:1]]) > TIE_TOLERANCE)
    sizes = np.bincount(level)
    ranked = np.empty(len(values))
    ranked[order] = (sizes.cumsum() - (sizes + 1) / 2)[level]
    return ranked


def lexicographic_ranks(verdicts: Sequence[Verdict], rewards: ArrayLike) -> Floats:
    """Each sample's rank in its group, from 0 to 1: by verdict first, and by reward only within a verdict."""
    tiers = np.array([_WORST_FIRST.index(verdict) for verdict in verdicts])
    return ranks(tiers * len(tiers) + ranks(rewards)) / max(1, len(tiers) - 1)
