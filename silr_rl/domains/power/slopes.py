"""What a state estimator tells of one operating point: each element's level, and how each lever would move it.

A branch carries a flow with an active and a reactive part. Each part is linear in a lever, so the square of the
loading is a parabola, and a lever can pass the point at which it relieves a branch most. A voltage is just linear.
"""

from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.power.plant import Plant, Reach

_PROBE = 0.01  # of a lever's range


class Slopes(NamedTuple):
    """Tables have a row for each direction of each lever: first all upwards, and then all downwards.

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

    def sizes(self, moves: Array) -> Array:
        """The elements' distances from the middle of their limits, after each direction's move."""
        x = moves[:, None]
        return np.asarray(np.sqrt(np.maximum(self.level**2 + (self.linear + self.square * x) * x, 0)))

    def within(self, bound: Array | float) -> tuple[Array, Array]:
        """From which move to which each element is within a bound. If it never is, both are where it comes closest."""
        closest = -self.linear / (2 * self.square)
        half = np.sqrt(np.maximum(closest**2 + (bound**2 - self.level**2) / self.square, 0))
        return closest - half, closest + half


def measure_slopes(plant: Plant, state: Any) -> Slopes:
    """From two small probes of each lever, one to each side unless it stands at an end of its range."""
    now, least, most = reach = plant.reach_of(state)
    size = _PROBE * (most - least)
    lower = np.where(now - size < least, 1, np.where(now + size > most, -2, -1))
    upper = np.where(lower == 1, 2, np.where(lower == -2, -1, 1))
    points = np.vstack([now, now + np.diag(lower * size), now + np.diag(upper * size)])
    states = [state._make((*state[:-1], row)) for row in map(tuple, points.tolist())]
    levels, count = plant.levels(states, solution := plant.solve(states)), len(now)
    is_branch, level = np.arange(levels.shape[1]) < len(plant.wiring.limits), np.nan_to_num(levels[0])
    values = np.column_stack([np.where(is_branch, levels**2, levels), solution.cost])
    offsets = (np.array([lower, upper]) * np.where(size > 0, size, 1.0))[..., None]
    below, above = np.nan_to_num((values[1:] - values[0]).reshape(2, count, -1)) / offsets
    bend = (above - below) / (offsets[1] - offsets[0])
    slope, bend = (below - bend * offsets[0])[:, :-1], bend[:, :-1]
    linear = np.where(is_branch, slope, 2 * level * slope)
    square = np.where(is_branch, np.maximum(bend, slope**2 / np.maximum(4 * level**2, 1e-4)), slope**2)
    return Slopes(
        level,
        np.vstack([linear, -linear]),
        np.vstack([square, square]).clip(min=1e-18),
        np.concatenate([most - now, now - least]),
        np.concatenate([above[:, -1], -below[:, -1]]),
        reach,
        float(np.nan_to_num(solution.cost[0])),
    )
