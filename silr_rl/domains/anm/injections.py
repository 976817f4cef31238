"""What devices really inject for given set-points: gym-anm's clipping and projection, in closed form."""

from itertools import combinations

import numpy as np

from silr_rl.domains.anm.grid import AnmDevice, Dispatch, Grid
from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import Batteries

_TOLERANCE = 1e-9


class Injections:
    """The limits of all devices as arrays, so that a batch takes a few operations however many devices there are."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._batteries = grid, Batteries(grid.levers(capped=False), grid.step_hours)
        self._load_range, self._p_range = (
            np.array([device.p_range for device in devices], dtype=float).reshape(-1, 2).T
            for devices in (grid.loads, grid.controlled)
        )
        self._q_range = np.array([device.q_range for device in grid.controlled], dtype=float).T
        self._q_per_p = np.array([load.q_per_p for load in grid.loads])
        cuts = [(index, *cut) for index, device in enumerate(grid.controlled) for cut in device.cuts]
        owners, *self._cuts = np.array(cuts, dtype=float).reshape(-1, 4).T
        self._owners = owners.astype(int)

    def __call__(self, dispatch: Dispatch) -> Array:
        """(p, q) of the loads, generators and batteries, shaped (points, devices, 2)."""
        grid, (p_low, p_high) = self._grid, self.reach(dispatch.potential_mw, dispatch.soc_mwh)
        injected = np.empty((len(p_low), len(grid.loads) + len(grid.controlled), 2))
        loads, controlled = injected[:, : len(grid.loads)], injected[:, len(grid.loads) :]
        loads[..., 0] = dispatch.load_mw.clip(*self._load_range)
        loads[..., 1] = loads[..., 0] * self._q_per_p
        controlled[..., 0] = p = dispatch.p_mw.clip(p_low, p_high)
        controlled[..., 1] = q = dispatch.q_mvar.clip(*self._q_range)
        # A polygon lies within its box, so a point of the box that no cut excludes is already the answer.
        a, b, c = self._cuts
        excluded = a * p[:, self._owners] + b * q[:, self._owners] > c + _TOLERANCE
        for index in set(self._owners[excluded.any(axis=0)].tolist()):
            rows = excluded[:, self._owners == index].any(axis=1)
            asked = np.stack([dispatch.p_mw[rows, index], dispatch.q_mvar[rows, index]], axis=1)
            controlled[rows, index] = _project(asked, grid.controlled[index], p_low[rows, index], p_high[rows, index])
        return injected

    def reach(self, potential_mw: Array, soc_mwh: Array) -> tuple[Array, Array]:
        """The lowest and highest active power of each controlled device."""
        low, high = self._p_range[:, None].repeat(len(potential_mw), axis=1)
        count = len(self._grid.generators)
        high[:, :count] = potential_mw.clip(*self._p_range[:, :count])
        low[:, count:], high[:, count:] = self._batteries.reach(soc_mwh)
        return low, high


def _project(points: Array, device: AnmDevice, p_low: Array, p_high: Array) -> Array:
    """The nearest point of the device's P-Q polygon, for each of a batch of points outside it."""
    cuts = np.array(device.cuts)
    normals = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), *cuts[:, :2]], dtype=float)
    shared = np.tile([-device.q_range[0], device.q_range[1], *cuts[:, 2]], (len(points), 1))
    offsets = np.column_stack([-p_low, p_high, shared])
    bounded = np.isfinite(offsets[0])  # reactive power may be unlimited on one side
    return _nearest_in_polygon(points, normals[bounded], offsets[:, bounded])


def _nearest_in_polygon(points: Array, normals: Array, offsets: Array) -> Array:
    """For points outside {x: normals·x ≤ offsets}: the nearest is a corner or the foot on an edge, so try them all."""
    overshoot = (points @ normals.T - offsets) / (normals**2).sum(axis=1)
    feet = points[:, None] - overshoot[:, :, None] * normals
    pairs = np.array(list(combinations(range(len(normals)), 2)))
    pairs = pairs[np.abs(np.linalg.det(normals[pairs])) > _TOLERANCE]
    corners = np.einsum("cij,pcj->pci", np.linalg.inv(normals[pairs]), offsets[:, pairs])
    candidates = np.concatenate([feet, corners], axis=1)
    inside = (candidates @ normals.T <= offsets[:, None] + _TOLERANCE).all(axis=2)
    distance = np.where(inside, ((candidates - points[:, None]) ** 2).sum(axis=2), np.inf)
    nearest: Array = candidates[np.arange(len(points)), distance.argmin(axis=1)]
    return nearest
