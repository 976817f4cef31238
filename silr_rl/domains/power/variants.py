"""Many states that differ only in their set-points, as search and the optimiser make them."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from silr_rl.domains.fields import Array, as_table


class Variants(Sequence[Any]):
    """A state under each row of a table of set-points. The states are made only if a plant asks for them."""

    def __init__(self, state: Any, table: Array) -> None:
        self.state, self.table = state, table

    @cached_property
    def _states(self) -> list[Any]:
        return [self.state._make((*self.state[:-1], row)) for row in map(tuple, self.table.tolist())]

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._states)

    def __getitem__(self, index: Any) -> Any:
        return self._states[index]


def set_points_of(states: Sequence[Any]) -> Array:
    return states.table if isinstance(states, Variants) else as_table([state.set_points for state in states])


def settings_of(states: Sequence[Any]) -> Sequence[Any]:
    """For reading all else than set-points: the states, or one that stands for them all."""
    return [states.state] if isinstance(states, Variants) else states


def keys_of(set_points: Any) -> list[Hashable]:
    """For each row, bytes, which are quicker to make than a state. Adding 0 turns -0.0 into 0.0."""
    table = np.ascontiguousarray(set_points, float) + 0.0
    return table.view(f"V{table[0].nbytes}")[:, 0].tolist() if table.size else [b""] * len(table)


def with_rows(state: Any, set_points: Array) -> tuple[Variants, list[int]]:
    """A state for each row of set-points that is unlike the others, and each row's place among those states."""
    places: dict[Hashable, int] = {}
    rows = [places.setdefault(key, len(places)) for key in keys_of(set_points)]
    distinct = np.empty((len(places), set_points.shape[1]))
    distinct[rows] = set_points
    return Variants(state, distinct), rows
