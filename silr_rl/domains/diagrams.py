"""A grid as the episode viewer draws it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def diagram(
    buses: Sequence[int],
    slack: int,
    branches: Mapping[str, Sequence[int]],
    devices: Sequence[tuple[int, str]],
    places: Mapping[int, Sequence[float]],
) -> dict[str, Any]:
    """Buses lie in the unit square: at their own `places` if all have one, and otherwise as a tree from the slack."""
    branches = {name: ends for name, ends in branches.items() if {*ends} <= {*buses}}
    points = np.array([places.get(bus, (np.nan, np.nan)) for bus in buses], float)
    if not np.isfinite(points).all() or len(np.unique(points, axis=0)) < len(buses) / 2:
        tree = _as_tree(buses, slack, [*branches.values()])
        points = np.array([tree[bus] for bus in buses], float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return {
        "buses": dict(zip(map(str, buses), points.round(4).tolist(), strict=True)),
        "branches": {name: [*map(str, ends)] for name, ends in branches.items()},
        "devices": [[str(bus), name] for bus, name in [(slack, "slack"), *devices]],
    }


def _as_tree(buses: Sequence[int], slack: int, branches: Sequence[Sequence[int]]) -> dict[int, tuple[int, int]]:
    """Depth runs to the right, and each further child of a bus opens a new row. Later branches close the loops."""
    part, neighbours = {bus: {bus} for bus in buses}, defaultdict[int, list[int]](list)
    for first, other in ((ends[0], other) for ends in branches for other in ends[1:]):
        if part[first] is not part[other]:
            small, large = sorted((part[first], part[other]), key=len)
            large |= small
            part |= dict.fromkeys(small, large)
            neighbours[first].append(other)
            neighbours[other].append(first)
    placed: dict[int, tuple[int, int]] = {}
    pending, row = [(bus, 0) for bus in (*reversed(buses), slack)], 0
    while pending:
        bus, depth = pending.pop()
        if bus not in placed:
            placed[bus] = depth, -row
            children = [(child, depth + 1) for child in reversed(neighbours[bus]) if child not in placed]
            pending += children
            row += not children
    return placed
