"""The power flow of a pandapower network, by either of two back ends."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandapower as pp
from pandapower.auxiliary import _add_ppc_options
from pandapower.pd2ppc import _pd2ppc
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from pandapower.pypower import idx_gen as ge
from pandapower.pypower.makeYbus import makeYbus
from scipy import sparse
from scipy.sparse.linalg import spsolve

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.devices import SIGNS
from silr_rl.domains.grid.matpower import CHARGING, START
from silr_rl.domains.grid.network import Branch, Flows, Network, Topology
from silr_rl.domains.grid.newton import Circuit, Complex, PowerFlow

# Voltages in one pass, so that its arrays stay in the processor's cache.
_PASS = 20_000
_UNLIMITED = 1e8  # pandapower writes 1e9 MVAr for no limit
_PLAIN = {
    "check_connectivity": True,
    "init_vm_pu": "flat",
    "init_va_degree": "flat",
    "enforce_p_lims": False,
    "recycle": None,
}
_FIRST_END = {"line": "p_from_mw", "trafo": "p_hv_mw", "trafo3w": "p_hv_mw"}
_OTHER_SIGNS = {"ext_grid": 1, "motor": -1, "asymmetric_load": -1, "asymmetric_sgen": 1}


class BatchedBackend:
    """The default: pandapower builds the admittances, once for each topology, and newton.py solves a batch."""

    def __init__(self, network: Network, topology: Topology, enforce_q_lims: bool) -> None:
        net, options = network.under(topology), network.options | {"enforce_q_lims": enforce_q_lims}
        for table in SIGNS:  # what is left is the fixed power of wards and motors
            net[table][[column for column in ("p_mw", "q_mvar") if column in net[table]]] = 0.0
        net._options = {}
        _add_ppc_options(net, mode="pf", **_PLAIN, **options)
        _, case = _pd2ppc(net)
        self._base, bus, gen, live = case["baseMVA"], case["bus"], case["gen"], case["internal"]["branch_is"]
        branch, node = case["branch"], net._pd2ppc_lookups["bus"]
        rows = np.where(live, live.cumsum() - 1, -1)  # of `branch`, which lacks those that are out
        if CHARGING in net.trafo:
            trafos = rows[slice(*net._pd2ppc_lookups["branch"]["trafo"])]
            branch[trafos[trafos >= 0], br.BR_B] = net.trafo[CHARGING][trafos >= 0]
        admittance, *currents = makeYbus(self._base, bus, branch)
        at, count = node[[injector.bus for injector in network.injectors]], len(network.injectors)
        self._gather = sparse.csr_array((np.full(count, 1 / self._base), (at, np.arange(count))), (len(bus), count))
        self._fixed = -(bus[:, bu.PD] + 1j * bus[:, bu.QD])[:, None] / self._base
        self._nodes, self._held_at = node[network.buses], at[network.generators]
        self._set_points, gen_at = np.ones((len(bus), 1)), gen[:, ge.GEN_BUS].astype(int)
        self._set_points[gen_at, 0] = gen[:, ge.VG]
        q_limits = np.array([np.bincount(gen_at, gen[:, edge], len(bus)) for edge in (ge.QMIN, ge.QMAX)]) / self._base
        slack, held = (bus[:, bu.BUS_TYPE] == kind for kind in (bu.REF, bu.PV))
        self._limited = held & (q_limits[0] < q_limits[1]) & (abs(q_limits) * self._base < _UNLIMITED).all(axis=0)
        self._q_limits = q_limits[:, self._limited, None]
        enforced = q_limits if enforce_q_lims else np.inf * np.array([[-1], [1]])
        circuit = Circuit(sparse.csr_array(admittance), slack, held, enforced)
        typical = self._gather @ network.nominal_power + self._fixed[:, 0]
        guess = self._set_points[:, 0] * np.exp(1j * _angles(bus, branch, typical.real - bus[:, bu.GS] / self._base))
        guesses = [guess]
        if START[0] in net.bus:
            (magnitude, angle), saved = net.bus.loc[network.buses, START].to_numpy().T, guess.copy()
            magnitude = np.where((slack | held)[self._nodes], abs(guess[self._nodes]), magnitude)
            saved[self._nodes] = magnitude * np.exp(1j * np.radians(angle))
            guesses.insert(0, saved)
        self._flow, self._admittance = PowerFlow(circuit, guesses, typical), circuit.admittance
        # A terminal is one end of a branch. The last stands for the ends of branches that are out, and carries nothing.
        ends = branch[:, [br.F_BUS, br.T_BUS]].real.astype(int).T.ravel()
        self._current = sparse.csr_array(sparse.vstack([*currents, sparse.csr_array((1, len(bus)))]))
        terminals = [[*_terminals(net, each)] for each in network.branches]
        places = [
            [-1 if rows[row] < 0 else rows[row] + end * len(branch) for row, end, _ in sides] for sides in terminals
        ]
        self._terminals = np.array([(sides * 2)[:3] for sides in places], int).reshape(-1, 3).T
        self._terminal_nodes = np.append(ends, 0)[self._terminals]
        rated_ka = np.array([[rating for *_, rating in (sides * 2)[:3]] for sides in terminals]).reshape(-1, 3).T
        self._percent = (100 * self._base / 3**0.5 / bus[self._terminal_nodes, bu.BASE_KV] / rated_ka)[..., None]

    def solve(self, power: Complex, voltage_pu: Array) -> Flows:
        size = max(16, _PASS // len(self._fixed))
        passes = [
            self._solve(power[:, n : n + size], voltage_pu[:, n : n + size]) for n in range(0, power.shape[1], size)
        ]
        return Flows(*(np.concatenate(parts, axis=-1) for parts in zip(*passes, strict=True)))

    def _solve(self, power: Complex, voltage_pu: Array) -> Flows:
        set_points = self._set_points.repeat(power.shape[1], axis=1)
        set_points[self._held_at] = voltage_pu
        voltage = self._flow.solve(given := self._gather @ power + self._fixed, set_points)
        current = self._current @ voltage
        forward = (voltage[self._terminal_nodes[0]] * current[self._terminals[0]].conj()).real
        loading = (abs(current)[self._terminals] * self._percent).max(axis=0)
        injected, (low, high) = voltage * (self._admittance @ voltage).conj(), self._q_limits
        reactive = (2 * (injected - given)[self._limited].imag - low - high) / (high - low)
        losses = injected.real.sum(axis=0) * self._base
        return Flows(abs(voltage[self._nodes]), np.copysign(loading, forward), losses, reactive)


def _terminals(net: Any, branch: Branch) -> Iterator[tuple[int, int, float]]:
    """For each end: the row of pandapower's branch table, which end of that row it is, and its rated current in kA."""
    table = net[branch.table]
    first = net._pd2ppc_lookups["branch"][branch.table][0] + table.index.get_loc(branch.row)
    cell = table.loc[branch.row]
    if branch.table == "trafo3w":  # three rows, which meet in a star
        for n, side in enumerate(("hv", "mv", "lv")):
            yield first + n * len(table), min(n, 1), cell[f"sn_{side}_mva"] / cell[f"vn_{side}_kv"] / 3**0.5
        return
    for end, side in enumerate(("hv", "lv")):
        rating = cell.max_i_ka if branch.table == "line" else cell.sn_mva / cell[f"vn_{side}_kv"] / 3**0.5
        yield first, end, rating * cell.df * cell.parallel if branch.limit < np.inf else np.inf


def _angles(bus: Array, branch: Array, active: Array) -> Array:
    """A DC power flow. Transformers may turn the phase by 150°, from which no flat start recovers."""
    start, end = branch[:, [br.F_BUS, br.T_BUS]].real.astype(int).T
    unit = sparse.eye_array(len(bus), format="csr")
    incidence, weight = unit[start] - unit[end], 1 / np.hypot(*branch[:, [br.BR_R, br.BR_X]].real.T)
    matrix = sparse.csr_array(incidence.T @ incidence.multiply(weight[:, None]))
    free, angles = bus[:, bu.BUS_TYPE] != bu.REF, np.radians(bus[:, bu.VA]) * (bus[:, bu.BUS_TYPE] == bu.REF)
    driven = active + incidence.T @ (weight * np.radians(branch[:, br.SHIFT].real)) - matrix @ angles
    angles[free] = spsolve(matrix[free][:, free].tocsc(), driven[free])
    return np.asarray(angles)


class PandapowerBackend:
    """The reference: pandapower's own `runpp`, a point at a time."""

    def __init__(self, network: Network, topology: Topology, enforce_q_lims: bool) -> None:
        self._network, self._net = network, network.under(topology)
        self._options = network.options | {"enforce_q_lims": enforce_q_lims}
        if START[0] in (net := self._net).bus:
            self._options |= {"init_vm_pu": net.bus[START[0]], "init_va_degree": net.bus[START[1]]}
        # A shunt at each end gives a transformer its charging. These are their MVAr at 1 p.u.
        self._charging: dict[str, Any] = {}
        if CHARGING in net.trafo:
            live = net.trafo[net.trafo.in_service]
            mvar = -net.sn_mva * live[CHARGING] / 2
            self._charging = {"hv": mvar / (1 + live.tap_step_percent / 100) ** 2, "lv": mvar}
            for side, charging in self._charging.items():
                pp.create_shunts(net, live[f"{side}_bus"].to_numpy(), charging.to_numpy())

    def solve(self, power: Complex, voltage_pu: Array) -> Flows:
        solved = [self._solve(*point) for point in zip(power.T, voltage_pu.T, strict=True)]
        return Flows(*(np.array(part).T for part in zip(*solved, strict=True)))

    def _solve(self, power: Complex, voltage_pu: Array) -> tuple[Any, Any, float, Any]:
        net, network = self._net, self._network
        _write_point(net, network, power, voltage_pu)
        try:
            pp.runpp(net, numba=False, max_iteration=30, **self._options)
        except pp.LoadflowNotConverged:
            return np.full(len(network.buses), np.nan), np.full(len(network.branches), np.nan), np.nan, []
        if self._charging:
            currents = (_end_current(net.res_trafo, side, mvar) for side, mvar in self._charging.items())
            net.res_trafo["loading_percent"] = 100 * np.maximum(*currents) / net.trafo.sn_mva
        results = {table: net[f"res_{table}"] for table in _FIRST_END}
        signed = {
            table: np.copysign(result.loading_percent, result[_FIRST_END[table]]).fillna(0)
            for table, result in results.items()
        }
        loading = [signed[branch.table][branch.row] if branch.limit < np.inf else 0.0 for branch in network.branches]
        losses = sum(sign * net[f"res_{table}"].p_mw.sum() for table, sign in (SIGNS | _OTHER_SIGNS).items())
        losses -= sum(
            wards.ps_mw[wards.in_service & wards.bus.isin(network.buses)].sum() for wards in (net.ward, net.xward)
        )
        return net.res_bus.vm_pu[network.buses].to_numpy(), loading, losses, []


def _end_current(results: Any, side: str, charging_mvar: Any) -> Any:
    """As MVA at 1 p.u."""
    voltage = results[f"vm_{side}_pu"]
    return np.hypot(results[f"p_{side}_mw"], results[f"q_{side}_mvar"].add(charging_mvar * voltage**2)) / voltage


def _write_point(net: Any, network: Network, power: Complex, voltage_pu: Array) -> None:
    for table, sign in SIGNS.items():
        places = [place for place, injector in enumerate(network.injectors) if injector.table == table]
        if rows := [network.injectors[place].row for place in places]:
            second = ("vm_pu", voltage_pu) if table == "gen" else ("q_mvar", sign * power.imag[places])
            net[table].loc[rows, ["p_mw", second[0]]] = np.column_stack([sign * power.real[places], second[1]])
