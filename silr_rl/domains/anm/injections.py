"""What devices really inject for given set-points: gym-anm's clipping and projection, in closed form."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from silr_rl.domains.anm.grid import Array, Device, Dispatch, Grid

_TOLERANCE = 1e-9


def injections(grid: Grid, dispatch: Dispatch) -> Array:
    """(p, q) of the loads, generators and batteries, shaped (points, devices, 2)."""
    columns = []
    for load, asked in zip(grid.loads, dispatch.load_mw.T, strict=True):
        p = asked.clip(*load.p_range)
        columns.append(np.stack([p, p * load.q_per_p], axis=1))

    p_bounds = [
        (np.full_like(potential, generator.p_range[0]), potential.clip(*generator.p_range))
        for generator, potential in zip(grid.generators, dispatch.potential_mw.T, strict=True)
    ]
    charges = zip(grid.batteries, dispatch.soc_mwh.T, strict=True)
    p_bounds += [battery_reach(battery, soc, grid.step_hours) for battery, soc in charges]

    asked = np.stack([dispatch.p_mw, dispatch.q_mvar], axis=2)
    for index, (device, bounds) in enumerate(zip(grid.controlled, p_bounds, strict=True)):
        columns.append(_project(asked[:, index], device, *bounds))
    return np.stack(columns, axis=1)


def battery_reach(battery: Device, soc_mwh: ArrayLike, hours: float) -> tuple[Array, Array]:
    """The lowest and highest active power that a battery can hold for one step at this charge."""
    soc, (empty, full) = np.asarray(soc_mwh, dtype=float), battery.soc_range
    most_in = (soc - full) / (hours * battery.efficiency)
    most_out = (soc - empty) * battery.efficiency / hours
    return most_in.clip(*battery.p_range), most_out.clip(*battery.p_range)


def _project(points: Array, device: Device, p_low: Array, p_high: Array) -> Array:
    """The nearest point of the device's P-Q polygon, for each of a batch of points."""
    nearest = np.stack([points[:, 0].clip(p_low, p_high), points[:, 1].clip(*device.q_range)], axis=1)
    # The polygon lies within the box, so a point of the box that no cut excludes is already the answer.
    cuts = np.array(device.cuts)
    outside = (nearest @ cuts[:, :2].T > cuts[:, 2] + _TOLERANCE).any(axis=1)
    if outside.any():
        normals = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), *cuts[:, :2]], dtype=float)
        shared = np.tile([-device.q_range[0], device.q_range[1], *cuts[:, 2]], (outside.sum(), 1))
        offsets = np.column_stack([-p_low[outside], p_high[outside], shared])
        bounded = np.isfinite(offsets[0])  # reactive power may be unlimited on one side
        nearest[outside] = _nearest_in_polygon(points[outside], normals[bounded], offsets[:, bounded])
    return nearest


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
