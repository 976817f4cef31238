"""A network's own tap controllers, called regulators here, which act as under `runpp(run_control=True)`.

They are read as data, since a file may name any class. In every state they start from the taps that the file has.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.sources import plain
from silr_rl.errors import InputError, brief, gist

DISCRETE, CONTINUOUS = "DiscreteTapControl", "ContinuousTapControl"
_ROUNDS = 30  # pandapower's limit
_SIDES = {"trafo": ("hv", "lv"), "trafo3w": ("hv", "mv", "lv")}
_NUMBERS = ("tap_min", "tap_max", "tap_pos", "tap_step_percent")


class Regulator(NamedTuple):
    """It holds the voltage at one side of some transformers. Each array has a row for each of those, and one column.

    Attributes:
        levels: it acts once those of all lower levels have settled.
        band: the lower and upper voltage of a discrete one. A continuous one has its set-point as both.
        raising: the way, 1 or -1, in which a tap goes to raise that voltage.
        gain: the steps by which a continuous one moves for an error of 1 p.u.
    """

    kind: str
    table: str
    rows: list[int]
    side: str
    buses: list[int]
    levels: list[float]
    order: float
    band: tuple[Array, Array]
    tolerance: Array
    edges: tuple[Array, Array]
    raising: Array
    gain: Array

    def moved(self, positions: Array, voltage: Array) -> tuple[Array, Array]:
        """Its taps after one round, and in which states it has not settled. Tables have a column for each state."""
        (lower, upper), (least, most) = self.band, self.edges
        way = self.raising * ((voltage < lower).astype(int) - (voltage > upper))
        stuck = ((way > 0) & (positions == most)) | ((way < 0) & (positions == least))
        if self.kind == DISCRETE:
            settled, moved = (
                stuck | (way == 0),
                positions + way * np.where(way > 0, positions < most, positions > least),
            )
        else:
            settled = stuck | (abs(1 - lower / voltage) < self.tolerance)
            moved = (positions + self.gain * (lower - voltage)).clip(least, most)
        unsettled = ~(settled | np.isnan(voltage)).all(axis=0)
        return np.where(unsettled, moved, positions), unsettled


# A regulator, the rows of its taps in a table of positions, and those of its buses in a table of voltages.
Wired = tuple[Regulator, Array, Array]


def regulate(regulators: Sequence[Wired], positions: Array, solve: Callable[[Array, Array], Array]) -> Array:
    """The voltages once all have settled, with NaN where they hunt. Their taps are moved in `positions`.

    Args:
        solve: from the places of some states, and their positions, to their voltages.
    """
    voltage = solve(everywhere := np.arange(positions.shape[1]), positions)
    for level in sorted({level for regulator, *_ in regulators for level in regulator.levels}):
        acting, at = [wired for wired in regulators if level in wired[0].levels], everywhere
        for _ in range(_ROUNDS + 1):
            going = np.zeros(len(at), bool)
            for regulator, taps, buses in acting:
                cells = np.ix_(taps, at)
                positions[cells], unsettled = regulator.moved(positions[cells], abs(voltage[np.ix_(buses, at)]))
                going |= unsettled
            if not len(at := at[going]):
                break
            voltage[:, at] = solve(at, positions[:, at])
        voltage[:, at] = np.nan
    return voltage


def find_regulators(net: Any) -> list[Regulator]:
    found = []
    for row in net.controller[net.controller.in_service.astype(bool)].itertuples():
        try:
            found.append(_regulator(net, row, *_kind_and_fields(row.object)))
        except (InputError, LookupError, TypeError, ValueError) as error:
            cause = error if isinstance(error, InputError) else f"it cannot be read ({gist(error)})"
            raise InputError(f"controller {row.Index}: {cause}; mend it, or take it out of service") from error
    return sorted((regulator for regulator in found if regulator.rows), key=lambda regulator: regulator.order)


def _kind_and_fields(cell: Any) -> tuple[str, Mapping[str, Any]]:
    if isinstance(cell, Mapping):
        return cell["_class"], plain(json.loads(cell["_object"]))
    return type(cell).__name__, vars(cell)


def _regulator(net: Any, row: Any, kind: str, fields: Mapping[str, Any]) -> Regulator:
    if kind not in (DISCRETE, CONTINUOUS):
        raise InputError(f"{brief(kind)} cannot be modelled, only {DISCRETE} and {CONTINUOUS}")
    if not fields.get("check_tap_bounds", True):
        raise InputError("check_tap_bounds=False cannot be modelled")
    table, side = fields["element"], fields["side"]
    trafos = net[table].loc[np.atleast_1d(fields["element_index"])]
    if trafos[[*_NUMBERS]].isna().any(axis=None) or not trafos.tap_side.isin(_SIDES[table]).all():
        raise InputError(f"its transformer needs {', '.join(_NUMBERS)} and tap_side")
    acts = (trafos.in_service & ~trafos[f"{side}_bus"].isin(net.ext_grid.bus[net.ext_grid.in_service])).to_numpy()

    def column(values: Any) -> Array:
        return np.asarray(np.broadcast_to(np.asarray(values, float), acts.shape)[acts, None])

    turned = np.where(np.cos(np.radians(trafos.tap_step_degree.astype(float))) < 0, -1, 1)
    raising = np.where((trafos.tap_side == "hv") == (side == "hv"), 1, -1) * np.sign(trafos.tap_step_percent) * turned
    far = "mv" if side == "mv" else "lv"
    high_kv, far_kv = (net.bus.vn_kv[trafos[f"{end}_bus"]].to_numpy() for end in ("hv", far))
    ratio = trafos[f"vn_{far}_kv"] / trafos.vn_hv_kv * high_kv / far_kv
    lower, upper = ("vm_lower_pu", "vm_upper_pu") if kind == DISCRETE else ("vm_set_pu", "vm_set_pu")
    return Regulator(
        kind,
        table,
        rows=trafos.index[acts].tolist(),
        side=side,
        buses=trafos[f"{side}_bus"][acts].tolist(),
        levels=np.atleast_1d(np.asarray(row.level, float)).tolist(),
        order=float(row.order),
        band=(column(fields[lower]), column(fields[upper])),
        tolerance=column(fields["tol"]),
        edges=(column(trafos.tap_min), column(trafos.tap_max)),
        raising=column(raising),
        gain=column(100 * raising / trafos.tap_step_percent / ratio),
    )
