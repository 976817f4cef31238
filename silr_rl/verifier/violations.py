"""The violation state Φ, and how a simulator's readings become one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from itertools import repeat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from silr_rl.runtime.collector import collector_paused


class Level(StrEnum):
    """How bad the worst violation of a state is."""

    NONE = "none"
    WARNING = "warning"
    VIOLATION = "violation"
    CRITICAL = "critical"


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
    values = np.asarray(values, dtype=float).reshape(-1, len(elements))
    if any(np.asarray(limits).dtype == object for limits in (low, high)):
        raise ValueError("limits must be numbers; for none write -math.inf or math.inf")
    low, high = np.asarray(low, dtype=float), np.asarray(high, dtype=float)
    if len(everything := frozenset(elements)) < len(elements):
        raise ValueError("each element needs a name of its own")
    if (low > high).any():
        raise ValueError("`low` must not exceed `high`")
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        above, below = values - high, low - values
        excess = np.maximum(above, below)
        finite &= ~np.isnan(excess)
        sigma = np.where(finite, excess.clip(min=0), 0.0)
        limit = np.abs(np.where(above >= below, high, low))
        limit = np.where(np.isfinite(limit) & (limit > 0), limit, 1.0)
        # A band's margin is measured against half its width, a one-sided limit's against the limit itself.
        room = np.where(np.isfinite(high - low), (high - low) / 2, limit)
        margin = np.where(finite, np.fmin(np.fmax(-excess / room, 0), 1), 0.0)
    penalties = sigma.sum(axis=1) if penalty is None else np.asarray(penalty, dtype=float)
    complete = finite.all(axis=1) & np.isfinite(penalties)
    is_critical = ~complete | (sigma > np.asarray(critical)).any(axis=1)
    ranks = np.where(is_critical, 3, np.where((sigma > np.asarray(warning)).any(axis=1), 2, sigma.any(axis=1)))

    severities: list[dict[str, float]] = [{} for _ in range(len(sigma))]
    rows, columns = sigma.nonzero()
    for row, column, size in zip(rows.tolist(), columns.tolist(), sigma[rows, columns].tolist(), strict=True):
        severities[row][elements[column]] = size
    families = _family_columns(tuple(elements))
    smallest = zip(*(margin[:, members].min(axis=1).tolist() for members in families.values()), strict=True)
    margins = map(dict, map(zip, repeat(families), smallest))
    totals, measured = penalties.tolist(), [everything] * len(sigma)
    costs = [None] * len(sigma) if cost is None else np.broadcast_to(np.asarray(cost, float), len(sigma)).tolist()
    if cost is not None and not np.isfinite(np.array(costs))[complete].all():
        raise ValueError("`cost` must be finite wherever the readings are")
    for row in np.flatnonzero(~complete).tolist():
        totals[row] = costs[row] = None
        measured[row] = frozenset(element for element, read in zip(elements, finite[row], strict=True) if read)
    levels, normalized = map(list(Level).__getitem__, ranks.tolist()), (sigma / limit).sum(axis=1).tolist()
    fields = zip(severities, levels, margins, totals, normalized, measured, costs, strict=True)
    with collector_paused():
        return [ViolationState(*state) for state in fields]


@lru_cache(maxsize=64)
def _family_columns(elements: tuple[str, ...]) -> dict[str, NDArray[np.intp]]:
    families = [family_of(element) for element in elements]
    return {family: np.flatnonzero(np.array(families) == family) for family in dict.fromkeys(families)}
