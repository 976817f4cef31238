"""What a state estimator tells of one operating point: each element's level, and how each lever would move it.

A branch carries a flow with an active and a reactive part. Each part is linear in a lever, so the square of the
loading is a parabola, and a lever can pass the point at which it relieves a branch most. A voltage is just linear.
A switch cannot move a little, so the slope of a switching is all that it changes.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.power.plant import Plant, Reach
from silr_rl.domains.power.switching import Switching
from silr_rl.domains.power.variants import with_rows

_PROBE = 0.01  # of a lever's range


class Slopes(NamedTuple):
    """Tables have a row for each lever upwards, then for each downwards, and last for each of the `switchings`.

    A move of x, in the lever's own unit, takes the square of a level to level² + linear·x + square·x².

    Attributes:
        level: of each element, on a scale on which its limits are ±1.
        room: how far each can go.
        price: what a unit of each adds to the cost.
    """

    level: Array
    linear: Array
    square: Array
    room: Array
    price: Array
    reach: Reach
    cost: float
    switchings: Sequence[Switching]

    def sizes(self, moves: Array) -> Array:
        """The elements' distances from the middle of their limits, after each direction's move."""
        x = moves[:, None]
        return np.asarray(np.sqrt(np.maximum(self.level**2 + (self.linear + self.square * x) * x, 0)))

    def against(self, share: float) -> "Slopes":
        """As if every limit were that share of what it is."""
        return self._replace(level=self.level / share, linear=self.linear / share**2, square=self.square / share**2)

    def within(self, bound: Array | float) -> tuple[Array, Array]:
        """From which move to which each element is within a bound. If it never is, both are where it comes closest."""
        closest = -self.linear / (2 * self.square)
        half = np.sqrt(np.maximum(closest**2 + (bound**2 - self.level**2) / self.square, 0))
        return closest - half, closest + half


@lru_cache(maxsize=8)  # one state may be briefed under many messages
def measure_slopes(plant: Plant, state: Any) -> Slopes:
    """From two small probes of each lever, one to each side unless it stands at an end of its range."""
    now, least, most = reach = plant.reach_of(state)
    size = _PROBE * (most - least)
    size[plant.controls] = np.minimum(1, (most - least)[plant.controls] / 2)
    lower = np.where(now - size < least, 1, np.where(now + size > most, -2, -1))
    upper = np.where(lower == 1, 2, np.where(lower == -2, -1, 1))
    states, rows = with_rows(state, np.vstack([now, now + np.diag(lower * size), now + np.diag(upper * size)]))
    levels, count = plant.levels(states, solution := plant.solve(states))[rows], len(now)
    is_branch, level = np.arange(levels.shape[1]) < len(plant.wiring.limits), np.nan_to_num(levels[0])
    values = np.column_stack([np.where(is_branch, levels**2, levels), solution.cost[rows]])
    offsets = (np.array([lower, upper]) * np.where(size > 0, size, 1.0))[..., None]
    below, above = np.nan_to_num((values[1:] - values[0]).reshape(2, count, -1)) / offsets
    bend = (above - below) / (offsets[1] - offsets[0])
    slope, bend = (below - bend * offsets[0])[:, :-1], bend[:, :-1]
    linear = np.where(is_branch, slope, 2 * level * slope)
    square = np.where(is_branch, np.maximum(bend, slope**2 / np.maximum(4 * level**2, 1e-4)), slope**2)
    cost = float(np.nan_to_num(solution.cost[0]))
    switchings, change, costs = measure_switchings(plant, state, level)
    return Slopes(
        level,
        np.vstack([linear, -linear, 2 * level * change]),
        np.vstack([square, square, change**2]).clip(min=1e-18),
        np.concatenate([most - now, now - least, np.ones(len(switchings))]),
        np.concatenate([above[:, -1], -below[:, -1], costs - cost]),
        reach,
        cost,
        switchings,
    )


def measure_switchings(plant: Plant, state: Any, level: Array) -> tuple[list[Switching], Array, Array]:
    """Some switchings, with what each adds to the levels, and the cost after it.

    A tie counts as one lever, whose position is the place where its loop is opened. So of the many switchings that
    close it, only the one that leaves the least violation is kept.
    """
    if not (switchings := plant.switchings(state)):
        return [], np.empty((0, len(level))), np.empty(0)
    states, branches = [plant.moved(state, switching) for switching in switchings], len(plant.wiring.limits)
    levels = plant.levels(states, solution := plant.solve(states))
    levels[:, :branches] = np.copysign(levels[:, :branches], level[:branches])
    left, best = violation(abs(levels)), dict[int, int]()
    for row in np.lexsort([solution.cost.round(6), left.round(6)]).tolist():
        if np.isfinite(left[row]):
            best.setdefault(next(iter(switchings[row])), row)
    kept = sorted(best.values())
    return [switchings[row] for row in kept], levels[kept] - level, solution.cost[kept]


def violation(sizes: Array) -> Array:
    """One figure for all elements. With squares, a long run of like buses does not drown out the rest."""
    return np.asarray(np.linalg.norm((sizes - 1).clip(min=0), axis=-1))
