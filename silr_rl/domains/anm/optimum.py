"""A short cut for `opf` on gym-anm's small grids, where SLSQP is five times as fast as the linear programs.

It needs a smooth cost, so it leaves out the lines' losses and puts a small price on reactive power instead.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.power.plant import Plant

# The method is dense, so its work grows with the cube of this.
MAX_DEVICES = 30
# Costs, beside 1 for a curtailed MW. A battery's MW costs its conversion loss, and this at least.
LEAST_BATTERY_COST = 0.05
REACTIVE_COST = 0.01
_MARGIN = 1e-3  # of each limit, so that rounding cannot cross it
_STEP = 1e-5


def by_slsqp(plant: Plant, grid: Grid, solve: Callable[[list[AnmState]], Flows], state: AnmState) -> Numbers | None:
    """The cheapest safe set-points that it finds, if it finds any."""
    count, generators = len(grid.controlled), len(grid.generators)
    unit = max(abs(bound) for device in grid.controlled for bound in device.p_range) or 1.0
    p_ranges = np.column_stack(plant.reach_of(state)[1:])[:count]
    ranges = np.array([*p_ranges, *(device.q_range for device in grid.controlled)]).clip(-10 * unit, 10 * unit)
    bounds, (low, high) = ranges / unit, plant.limits_of([state])[:, 0, len(grid.lines) :]
    weights = [max(1 - b.efficiency, LEAST_BATTERY_COST) for b in grid.batteries] + [REACTIVE_COST] * count
    cuts = [(index, *cut) for index, device in enumerate(grid.controlled) for cut in device.cuts]

    def cost(x: Array) -> tuple[float, Array]:
        size = np.hypot(x[generators:], 1e-2)  # |x|, made smooth
        gradient = np.concatenate([-np.ones(generators), weights * x[generators:] / size])
        return weights @ size - x[:generators].sum(), gradient

    @lru_cache(maxsize=2)
    def room(*point: float) -> tuple[Array, Array]:
        """How far inside each limit a point lies, and the slopes of that, from one batched solve."""
        steps = np.where(np.array(point) > bounds.mean(axis=1), -_STEP, _STEP)  # inwards, since devices clip
        x = np.vstack([point, point + np.diag(steps)])
        flows = solve([state._replace(set_points=tuple(row)) for row in (x.clip(*bounds.T) * unit).tolist()])
        widths = np.tile(np.maximum(high - low, 1e-9), 2)
        voltages = np.hstack([flows.voltage_pu - low, high - flows.voltage_pu]) / widths
        polygon = [c / unit - a * x[:, index] - b * x[:, count + index] for index, a, b, c in cuts if np.isfinite(c)]
        limits = np.hstack([1 - flows.apparent_mva / state.rating_mva, voltages]) - _MARGIN
        rooms = np.nan_to_num(np.column_stack([limits, *polygon]), nan=-10.0)
        return rooms[0], (rooms[1:] - rooms[0]).T / steps

    safe = {"type": "ineq", "fun": lambda x: room(*x)[0], "jac": lambda x: room(*x)[1]}
    for share in (0.5, 0.1, 0.9):  # of what the generators could give
        start = np.concatenate([share * bounds[:generators, 1], np.zeros(2 * count - generators)]).clip(*bounds.T)
        found = minimize(cost, start, jac=True, bounds=bounds, constraints=safe, method="SLSQP", options={"ftol": 1e-5})
        if room(*found.x)[0].min() > -_MARGIN / 2:
            # Exactly within the ranges, which scaling may have missed by a rounding.
            return tuple(np.clip((found.x * unit).round(6), *ranges.T).tolist())
    return None
