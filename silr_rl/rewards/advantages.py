"""From a group's rewards to its advantages."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from silr_rl.errors import InputError, one_of
from silr_rl.verifier import Verdict

T = TypeVar("T")
Floats = NDArray[np.float64]
Advantage = Literal["reward", "lexicographic"]

TIE_TOLERANCE = 1e-9
_WORST_FIRST = (Verdict.ERROR, Verdict.FAIL, Verdict.SAFE_PROGRESS, Verdict.PASS)


def is_tied(values: Sequence[float]) -> bool:
    return max(values) - min(values) <= TIE_TOLERANCE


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
    return tiered_ranks([_WORST_FIRST.index(verdict) for verdict in verdicts], rewards)


def tiered_ranks(tiers: Sequence[int], rewards: ArrayLike) -> Floats:
    return ranks(np.array(tiers) * len(tiers) + ranks(rewards)) / max(1, len(tiers) - 1)


def ranked_among(advantage: str, num_generations: int | None) -> int | None:
    """The size of the groups that a callback must rank, or None if it returns its rewards as they are."""
    if check_advantage(advantage) == "reward":
        return None
    if (num_generations or 0) < 2:
        raise InputError("lexicographic advantages need num_generations, the trainer's group size, of at least 2")
    return num_generations


def ranks_in_groups(
    prompts: Sequence[str], samples: Sequence[T], size: int, rank: Callable[[Sequence[T]], Floats]
) -> list[float]:
    """A group can straddle processes, so each process ranks all samples and keeps its own."""
    from accelerate import PartialState
    from accelerate.utils import gather_object

    everyone = gather_object(list(zip(prompts, samples, strict=True)))
    ranked: list[float] = []
    for first in range(0, len(everyone), size):
        asked, group = zip(*everyone[first : first + size], strict=True)
        if len(asked) < size or len(set(asked)) > 1:
            raise InputError(f"the batch is not made of groups of {size}; num_generations must be the trainer's own")
        ranked += rank(group).tolist()
    first = PartialState().process_index * len(samples)
    return ranked[first : first + len(samples)]
