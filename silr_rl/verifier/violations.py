"""The violation state Φ, and how a simulator's readings become one."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from itertools import compress, repeat, starmap

import numpy as np
from numpy.typing import ArrayLike, NDArray

from silr_rl.runtime.collector import collector_paused

Table = NDArray[np.float64]


class Level(StrEnum):
    """How bad the worst violation of a state is."""

    NONE = "none"
    WARNING = "warning"
    VIOLATION = "violation"
    CRITICAL = "critical"


_LEVELS = [*Level]


@dataclass(frozen=True, slots=True)
class ViolationState:
    """What the verifier knows of one state.

    Attributes:
        severity: σ of each violated element, named `family/id`, in its family's unit. Its keys are the set S.
        level: the level of the worst violation.
        margins: each family's smallest normalised margin, in [0, 1].
        penalty: the domain's own aggregate P, or None where a reading is missing.
        normalized: the sum of σ over each element's limit.
        measured: the elements with a finite reading. It serves the coverage rule and is not stored in records.
        cost: what one step in this state costs, if the domain puts a price on it.
    """

    severity: Mapping[str, float]
    level: Level
    margins: Mapping[str, float]
    penalty: float | None
    normalized: float
    measured: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    cost: float | None = field(default=None, compare=False)

    @property
    def complete(self) -> bool:
        """Whether every reading arrived and was finite."""
        return self.penalty is not None

    @property
    def recovered(self) -> bool:
        return self.complete and not self.severity

    def __copy__(self) -> "ViolationState":
        rest = self.penalty, self.normalized, self.measured, self.cost  # `replace` takes three times as long
        return ViolationState(dict(self.severity), self.level, dict(self.margins), *rest)


@lru_cache(maxsize=65_536)  # rewards ask this of every element of every step
def family_of(element: str) -> str:
    return element.partition("/")[0]


def by_family(severity: Mapping[str, float]) -> dict[str, dict[str, float]]:
    families: dict[str, dict[str, float]] = {}
    for element, sigma in severity.items():
        families.setdefault(family_of(element), {})[element] = sigma
    return families


def measure(
    elements: Sequence[str],
    values: ArrayLike,
    *,
    high: ArrayLike = np.inf,
    low: ArrayLike = -np.inf,
    critical: ArrayLike,
    warning: ArrayLike = 0.0,
    penalty: ArrayLike | None = None,
    cost: ArrayLike | None = None,
) -> list[ViolationState]:
    """Turn a batch of readings, shaped (states, elements), into violation states.

    `low` and `high` are the limits. A severity above `critical` is critical, and one up to `warning` is only a
    warning. All four broadcast against `values`. `penalty` is P for each state and defaults to the sum of σ.
    `cost` is each state's price. Mark a failed solve or a lost reading with NaN.
    """
    return Limits(elements, low, high, critical, warning).measure(values, penalty, cost)


class Limits:
    """The arguments of `measure` that seldom change, for a simulator that is read many times."""

    def __init__(
        self, elements: Sequence[str], low: ArrayLike, high: ArrayLike, critical: ArrayLike, warning: ArrayLike = 0.0
    ) -> None:
        if any(np.asarray(limits).dtype == object for limits in (low, high)):
            raise ValueError("limits must be numbers; for none write -math.inf or math.inf")
        self._elements, self._everything = elements, frozenset(elements)
        if len(self._everything) < len(elements):
            raise ValueError("each element needs a name of its own")
        self._low, self._high = low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
        if (low > high).any():
            raise ValueError("`low` must not exceed `high`")
        self._critical, self._warning = np.asarray(critical), np.asarray(warning)
        self._sizes = [np.where(np.isfinite(limit) & (limit != 0), abs(limit), 1.0) for limit in (high, low)]
        with np.errstate(invalid="ignore", over="ignore"):
            # A band's margin is measured against half its width, a one-sided limit's against the limit itself.
            one_sided = np.where(np.isfinite(high), *self._sizes)
            self._room = -np.where(np.isfinite(high - low), (high - low) / 2, one_sided)
        self._families, self._order, self._firsts = _family_columns(tuple(elements))

    def severities(self, values: Table) -> Table:
        """With NaN for a reading that is NaN."""
        return np.asarray(np.maximum(values - self._high, self._low - values).clip(min=0))

    def measure(
        self, values: ArrayLike, penalty: ArrayLike | Callable[[Table], Table] | None, cost: ArrayLike | None
    ) -> list[ViolationState]:
        """`penalty` may be a function of the table of severities."""
        elements, values = self._elements, np.asarray(values, dtype=float).reshape(-1, len(self._elements))
        with np.errstate(all="ignore"):
            above, below = values - self._high, self._low - values
            excess = np.maximum(above, below)
            sigma, margin, finite = np.maximum(excess, 0), excess / self._room, np.isfinite(values) & (excess == excess)
        if not (all_read := finite.all()):
            sigma[~finite] = margin[~finite] = 0
        penalties = sigma.sum(axis=1) if penalty is None else penalty(sigma) if callable(penalty) else penalty
        totals = np.asarray(penalties, dtype=float).tolist()
        costs = [None] * len(sigma) if cost is None else np.full(len(sigma), cost, float).tolist()
        # Sorted by family, so that one pass finds the least of each.
        least = np.minimum.reduceat(margin.take(self._order, axis=1), self._firsts, axis=1)
        margins = map(dict, map(zip, repeat(self._families), np.fmin(np.fmax(least, 0), 1).tolist()))

        severities: list[dict[str, float]] = [{} for _ in totals]
        levels, normalized, measured = [Level.NONE] * len(sigma), [0.0] * len(sigma), [self._everything] * len(sigma)
        if len(violated := np.flatnonzero(sigma > 0)):
            rows, columns = np.divmod(violated, len(elements))
            for row, column, size in zip(rows.tolist(), columns.tolist(), sigma.take(violated).tolist(), strict=True):
                severities[row][elements[column]] = size
            ranks = np.where(
                (sigma > self._critical).any(1), 3, np.where((sigma > self._warning).any(1), 2, sigma.any(1))
            )
            levels = [*map(_LEVELS.__getitem__, ranks.tolist())]
            normalized = (sigma / np.where(above >= below, *self._sizes)).sum(axis=1).tolist()
        if not (all_read and math.isfinite(sum(totals))):
            for row in np.flatnonzero(~(finite.all(axis=1) & np.isfinite(totals))).tolist():
                totals[row], costs[row], levels[row] = None, None, Level.CRITICAL
                measured[row] = frozenset(compress(elements, finite[row]))
        if not all(map(math.isfinite, filter(None, costs))):
            raise ValueError("`cost` must be finite wherever the readings are")
        fields = zip(severities, levels, margins, totals, normalized, measured, costs, strict=True)
        with collector_paused():
            return [*starmap(ViolationState, fields)]


@lru_cache(maxsize=64)
def _family_columns(elements: tuple[str, ...]) -> tuple[list[str], NDArray[np.intp], NDArray[np.intp]]:
    """The families, the columns of one after the other, and where each family begins among those."""
    families = [*dict.fromkeys(map(family_of, elements))]
    numbers = np.array([families.index(family_of(element)) for element in elements])
    return families, numbers.argsort(kind="stable"), np.searchsorted(np.sort(numbers), np.arange(len(families)))
