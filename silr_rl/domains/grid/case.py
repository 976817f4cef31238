"""A network as pandapower's converter lays it out for a solver: nodes, and branches with two ends each."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from pandapower.auxiliary import _add_ppc_options
from pandapower.pd2ppc import _pd2ppc
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from pandapower.pypower.makeYbus import branch_vectors
from scipy import sparse
from scipy.interpolate import make_interp_spline
from scipy.sparse.linalg import spsolve

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.devices import SIGNS
from silr_rl.domains.grid.matpower import CHARGING
from silr_rl.domains.grid.network import Branch, Network, Topology
from silr_rl.domains.grid.regulators import CONTINUOUS

_PLAIN = {
    "check_connectivity": True,
    "init_vm_pu": "flat",
    "init_va_degree": "flat",
    "enforce_p_lims": False,
    "recycle": None,
}
_LEAK = 1e-9  # gives an angle also to a node that is cut off
_FINE_POSITIONS = 13  # between which a spline errs by less than the solver does


class Case(NamedTuple):
    """The tables have MATPOWER's columns. `branch` has every branch, and `live` says which of them carry anything.

    Attributes:
        node: the row of `bus` for each of the network's buses, by its index.
    """

    net: Any
    base_mva: float
    bus: Array
    gen: Array
    branch: Array
    live: Array
    ends: Array
    node: Array

    @property
    def stamps(self) -> Array:
        branch = self.branch.copy()
        branch[:, br.BR_STATUS] = 1
        to_to, from_from, from_to, to_from = branch_vectors(branch, len(branch))
        return np.array([[from_from, from_to], [to_from, to_to]]).transpose(2, 0, 1)

    def rows_of(self, table: str, row: int) -> list[int]:
        """A transformer with three windings has three, which meet in a star."""
        first = self.net._pd2ppc_lookups["branch"][table][0] + self.net[table].index.get_loc(row)
        return [first + n * len(self.net[table]) for n in range(3 if table == "trafo3w" else 1)]

    def terminals(self, branches: Sequence[Branch]) -> Iterator[list[tuple[int, int, float]]]:
        """For each end of each: its row, which end of that row it is, and its rated current in kA."""
        cells = {
            (table, row.Index): row for table in {b.table for b in branches} for row in self.net[table].itertuples()
        }
        for branch in branches:
            cell, rows = cells[branch.table, branch.row], self.rows_of(branch.table, branch.row)
            if branch.table == "trafo3w":
                ka = [getattr(cell, f"sn_{s}_mva") / getattr(cell, f"vn_{s}_kv") / 3**0.5 for s in ("hv", "mv", "lv")]
                yield [*zip(rows, (0, 1, 1), ka, strict=True)]
                continue
            ka = (
                [cell.max_i_ka] * 2
                if branch.table == "line"
                else [cell.sn_mva / kv / 3**0.5 for kv in (cell.vn_hv_kv, cell.vn_lv_kv)]
            )
            yield [(rows[0], end, ka[end] * cell.df * cell.parallel) for end in (0, 1)]

    def angles(self, carrying: Array, active: Array) -> Array:
        """A DC power flow on some branches. Transformers may turn the phase by 150°, which no flat start survives."""
        bus, branch, (start, end) = self.bus, self.branch[carrying], self.ends[carrying].T
        unit = sparse.eye_array(len(bus), format="csr")
        incidence, weight = unit[start] - unit[end], 1 / np.hypot(*branch[:, [br.BR_R, br.BR_X]].real.T)
        matrix = sparse.csr_array(incidence.T @ incidence.multiply(weight[:, None]) + _LEAK * unit)
        free, angles = bus[:, bu.BUS_TYPE] != bu.REF, np.radians(bus[:, bu.VA]) * (bus[:, bu.BUS_TYPE] == bu.REF)
        driven = active + incidence.T @ (weight * np.radians(branch[:, br.SHIFT].real)) - matrix @ angles
        angles[free] = spsolve(matrix[free][:, free].tocsc(), driven[free])
        return np.asarray(angles)


def convert(net: Any, options: dict[str, Any]) -> Case:
    """`net` is a shallow copy, which this changes. The power that is left in it is that of wards and motors."""
    for table in SIGNS:
        net[table] = net[table].assign(**{column: 0.0 for column in ("p_mw", "q_mvar") if column in net[table]})
    net._options = {}
    _add_ppc_options(net, mode="pf", **_PLAIN, **options)
    whole, case = _pd2ppc(net)
    branch, live, lookups = whole["branch"], case["internal"]["branch_is"], net._pd2ppc_lookups
    if CHARGING in net.trafo:
        branch[slice(*lookups["branch"]["trafo"]), br.BR_B] = net.trafo[CHARGING]
    ends = np.zeros((len(branch), 2), int)
    ends[live] = case["branch"][:, [br.F_BUS, br.T_BUS]].real
    return Case(net, case["baseMVA"], case["bus"], case["gen"], branch, live, ends, lookups["bus"])


def tap_curves(network: Network) -> dict[tuple[str, int], Any]:
    """For each tap that moves, by its table and row, a function from positions to the stamps of its transformer.

    pandapower has many kinds of tap changer, so it is asked for each position, of all transformers at once.
    """
    fine = {(each.table, row) for each in network.regulators if each.kind == CONTINUOUS for row in each.rows}
    knots = {}
    for table, row in network.taps:
        low, high = network.net[table].loc[row, ["tap_min", "tap_max"]].astype(float)
        count = max(2, round(high - low) + 1)
        knots[table, row] = np.linspace(low, max(high, low + 1), max(count, _FINE_POSITIONS * ((table, row) in fine)))
    stamps: dict[tuple[str, int], list[Array]] = {tap: [] for tap in knots}
    for place in range(max(map(len, knots.values()), default=0)):
        net, moving = network.under(Topology()), [tap for tap in knots if place < len(knots[tap])]
        for table in {table for table, _ in moving}:
            net[table] = net[table].astype({"tap_pos": float})
        for table, row in moving:
            net[table].at[row, "tap_pos"] = knots[table, row][place]
        found = (case := convert(net, network.options)).stamps
        for tap in moving:
            stamps[tap].append(found[case.rows_of(*tap)])
    return {tap: make_interp_spline(at, stamps[tap], k=min(5, len(at) - 1)) for tap, at in knots.items()}
