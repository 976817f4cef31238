"""A network as the episode viewer draws it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Diagram:
    """A bus or a branch is marked while an element with its name as the id is violated: `4` for `voltage/4`.

    Attributes:
        buses: the names of the nodes.
        branches: the buses that each one joins.
        devices: labels, each as a bus and a text.
        places: each bus's x and y, in any unit. Unless all have one, the buses are drawn as a tree.
        root: where that tree begins; by default at the first bus.
        open: the branches that carry nothing in this state.
        labels: what to call a branch, if not by its name.
    """

    buses: Sequence[Hashable]
    branches: Mapping[str, Sequence[Hashable]] = field(default_factory=dict)
    devices: Sequence[tuple[Hashable, str]] = ()
    places: Mapping[Hashable, Sequence[float]] = field(default_factory=dict)
    root: Hashable | None = None
    open: Sequence[str] = ()
    labels: Mapping[str, str] = field(default_factory=dict)


class Change(NamedTuple):
    """A device's old and new setting in words, and the buses and branches of a diagram at which to mark it."""

    device: str
    text: str
    buses: Sequence[str] = ()
    branches: Sequence[str] = ()


def lay_out(diagram: Diagram) -> dict[str, Any]:
    """The diagram as a trace stores it, with its buses in the unit square."""
    buses, branches = diagram.buses, diagram.branches
    points = np.array([diagram.places.get(bus, (np.nan, np.nan)) for bus in buses], float)
    if not np.isfinite(points).all() or len(np.unique(points, axis=0)) < len(buses) / 2:
        tree = _as_tree(buses, buses[0] if diagram.root is None else diagram.root, [*branches.values()])
        points = np.array([tree[bus] for bus in buses], float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
    return {
        "buses": dict(zip(map(str, buses), points.round(4).tolist(), strict=True)),
        "branches": {name: [*map(str, ends)] for name, ends in branches.items()},
        "devices": [[str(bus), name] for bus, name in diagram.devices],
        "labels": dict(diagram.labels),
    }


def _as_tree(buses: Sequence[Any], root: Any, branches: Sequence[Sequence[Any]]) -> dict[Any, tuple[int, int]]:
    """Depth runs to the right, and each further child of a bus opens a new row. Later branches close the loops."""
    part, neighbours = {bus: {bus} for bus in buses}, defaultdict[Any, list[Any]](list)
    for first, other in ((ends[0], other) for ends in branches for other in ends[1:]):
        if part[first] is not part[other]:
            small, large = sorted((part[first], part[other]), key=len)
            large |= small
            part |= dict.fromkeys(small, large)
            neighbours[first].append(other)
            neighbours[other].append(first)
    placed: dict[Any, tuple[int, int]] = {}
    pending, row = [(bus, 0) for bus in (*reversed(buses), root)], 0
    while pending:
        bus, depth = pending.pop()
        if bus not in placed:
            placed[bus] = depth, -row
            children = [(child, depth + 1) for child in reversed(neighbours[bus]) if child not in placed]
            pending += children
            row += not children
    return placed
