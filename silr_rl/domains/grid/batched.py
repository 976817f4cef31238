"""The default back end: pandapower lays a network out once, and newton.py solves batches of its states.

Taps and capacitors are changes to a few admittances, which differ from state to state within one solve. Switches on
lines give another matrix, made from the same stamps. Only a switch that joins buses, or one on a transformer, needs
pandapower again. None of these copies the network.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pandapower.pypower import idx_bus as bu
from pandapower.pypower import idx_gen as ge
from scipy import sparse

from silr_rl.domains.fields import Array, by_key
from silr_rl.domains.grid.case import Case, convert, tap_curves
from silr_rl.domains.grid.controls import TABLES, Element
from silr_rl.domains.grid.matpower import START
from silr_rl.domains.grid.network import Flows, Network, Topology
from silr_rl.domains.grid.newton import Circuit, Complex, PowerFlow
from silr_rl.domains.grid.regulators import regulate

# Voltages in one pass, so that its arrays stay in the processor's cache.
_PASS = 20_000
_UNLIMITED = 1e8  # pandapower writes 1e9 MVAr for no limit
_tap_curves = lru_cache(maxsize=64)(tap_curves)  # they hold under every outage


class BatchedBackend:
    def __init__(self, network: Network, topology: Topology, enforce_q_lims: bool) -> None:
        self._network, self._topology, self._enforce_q_lims = network, topology, enforce_q_lims
        controls = [*network.controls.values()]
        switches = [n for n, control in enumerate(controls) if control.lever.device.kind == "switch"]
        self._on_lines = [n for n in switches if controls[n].elements[0].branch.startswith("line_")]
        self._others = [n for n in switches if n not in self._on_lines]
        self._saved = np.array([control.lever.nominal for control in controls])
        self._layout = lru_cache(maxsize=64)(self._lay_out)

    def solve(self, power: Complex, voltage_pu: Array, positions: Array) -> Flows:
        size = max(16, _PASS // len(self._network.buses))
        switched = by_key(map(np.ndarray.tobytes, positions[self._others + self._on_lines].T))
        passes = [at[first : first + size] for at in switched.values() for first in range(0, len(at), size)]
        return Flows.joined([self._solve(power[:, at], voltage_pu[:, at], positions[:, at]) for at in passes], passes)

    def _solve(self, power: Complex, voltage_pu: Array, positions: Array) -> Flows:
        try:
            layout = self._layout(positions[self._others, 0].tobytes())
        except UserWarning:  # how pandapower refuses to join two generators that hold different voltages
            if (positions[self._others, 0] == self._saved[self._others]).all():
                raise
            counts = (len(self._network.buses),), (len(self._network.branches),), (), (0,)
            return Flows(*(np.full((*count, power.shape[1]), np.nan) for count in counts))
        return layout.solve(power, voltage_pu, positions)

    def _lay_out(self, others: bytes) -> "_Layout":
        """With the lines' switches closed, since an open end is made from a closed one."""
        positions = self._saved.copy()
        positions[self._others], positions[self._on_lines] = np.frombuffer(others), 1
        net = self._network.under(self._topology, positions.tolist())
        return _Layout(self._network, net, self._enforce_q_lims, self._on_lines)


class _Model(NamedTuple):
    """Under one setting of the lines' switches. `current` leads from voltages to the currents at the branches' ends."""

    flow: PowerFlow
    current: Any


class _Layout:
    """One set of nodes. `on_lines` has the places among the controls of the switches on lines."""

    def __init__(self, network: Network, net: Any, enforce_q_lims: bool, on_lines: Sequence[int]) -> None:
        self._network, self._on_lines, controls = network, on_lines, [*network.controls.values()]
        elements = [controls[n].elements[0] for n in on_lines]
        # pandapower gives an open end a node of its own, which would be left dangling if the other end opened.
        lines = [int(element.branch.removeprefix("line_")) for element in elements]
        shut = (net.switch.et == "l") & net.switch.element.isin(lines) & ~net.switch.closed
        fixed = [
            Element("switch", row.Index, "", "", (row.bus,), f"line_{row.element}", "")
            for row in net.switch[shut].itertuples()
        ]
        net.switch = net.switch.assign(closed=net.switch.closed | shut)
        self._case = case = convert(net, network.options | {"enforce_q_lims": enforce_q_lims})
        self._opens = [_ends_at(case, element) for element in elements]
        self._always_open = [end for element in fixed for end in _ends_at(case, element)]
        self._stamps, self._nodes = case.stamps * case.live[:, None, None], case.node[network.buses]
        self._find_injections(enforce_q_lims)
        self._find_terminals()
        self._find_steps()
        self._model = lru_cache(maxsize=1024)(self._build_model)
        self._unloaded: Complex = None  # the voltages without load, under the first setting that is solved

    def solve(self, power: Complex, voltage_pu: Array, positions: Array) -> Flows:
        def solve(at: Array, steps: Array) -> Complex:
            return model.flow.solve(given[:, at], set_points[:, at], self._changes(steps))

        model, given = self._model(positions[self._on_lines, 0].tobytes()), self._gather @ power + self._fixed
        set_points = self._set_points.repeat(power.shape[1], axis=1)
        set_points[self._held_at] = voltage_pu
        steps = np.vstack([positions, self._regulated.repeat(power.shape[1], axis=1)])
        voltage, changes = regulate(self._regulators, steps, solve), self._changes(steps)
        current = model.current @ voltage
        if len(changes):
            np.add.at(current, self._varied_ends, (changes * voltage[self._varied[1]])[: len(self._varied_ends)])
        forward = (voltage[self._terminal_nodes[0]] * current[self._terminals[0]].conj()).real
        loading = (abs(current)[self._terminals] * self._percent).max(axis=0)
        injected, (low, high) = model.flow.injected(voltage, changes), self._q_limits
        reactive = (2 * (injected - given)[self._limited].imag - low - high) / (high - low)
        losses = injected.real.sum(axis=0) * self._case.base_mva
        return Flows(abs(voltage[self._nodes]), np.copysign(loading, forward), losses, reactive)

    def _find_injections(self, enforce_q_lims: bool) -> None:
        network, (_, base, bus, gen, *_, node) = self._network, self._case
        at, count = node[[injector.bus for injector in network.injectors]], len(network.injectors)
        self._gather = sparse.csr_array((np.full(count, 1 / base), (at, np.arange(count))), (len(bus), count))
        self._fixed, self._held_at = -(bus[:, bu.PD] + 1j * bus[:, bu.QD])[:, None] / base, at[network.generators]
        self._typical = self._gather @ network.nominal_power + self._fixed[:, 0]
        self._set_points, gen_at = np.ones((len(bus), 1)), gen[:, ge.GEN_BUS].astype(int)
        self._set_points[gen_at, 0] = gen[:, ge.VG]
        q_limits = np.array([np.bincount(gen_at, gen[:, edge], len(bus)) for edge in (ge.QMIN, ge.QMAX)]) / base
        self._slack, self._held = (bus[:, bu.BUS_TYPE] == kind for kind in (bu.REF, bu.PV))
        self._limited = self._held & (q_limits[0] < q_limits[1]) & (abs(q_limits) * base < _UNLIMITED).all(axis=0)
        self._q_limits = q_limits[:, self._limited, None]
        self._enforced = q_limits if enforce_q_lims else np.inf * np.array([[-1], [1]])

    def _find_terminals(self) -> None:
        """A terminal is one end of a branch. Each branch gets three, so one with two ends has its first twice."""
        case = self._case
        terminals = np.reshape([(ends * 2)[:3] for ends in case.terminals(self._network.branches)], (-1, 3, 3)).T
        self._terminals = (2 * terminals[0] + terminals[1]).astype(int)
        self._terminal_nodes = case.ends.ravel()[self._terminals]
        kilovolts = case.bus[self._terminal_nodes, bu.BASE_KV]
        self._percent = (100 * case.base_mva / 3**0.5 / kilovolts / terminals[2])[..., None]

    def _find_steps(self) -> None:
        """A table of steps has a row for each control, and then one for each tap that a regulator moves."""
        network, case, curves = self._network, self._case, _tap_curves(self._network)
        rows = {each[:2]: n for n, control in enumerate(network.controls.values()) for each in control.elements}
        regulated = [tap for tap in network.taps if tap not in rows]
        rows |= {tap: n for n, tap in enumerate(regulated, len(network.controls))}
        self._regulated = np.array([case.net[table].tap_pos[row] for table, row in regulated], float)[:, None]
        taps = [tap for tap in network.taps if case.live[case.rows_of(*tap)].any()]
        self._regulators = [
            (each, np.array([rows[each.table, row] for row in each.rows]), case.node[each.buses])
            for each in network.regulators
            if any((each.table, row) in taps for row in each.rows)
        ]
        tapped = np.array([row for tap in taps for row in case.rows_of(*tap)], int)
        banks = [row for table, row in rows if TABLES[table][0] == "capacitor"]
        shunts, at = case.net.shunt.loc[banks], case.node[case.net.shunt.bus[banks].to_numpy(int)]
        per_step = (shunts.p_mw - 1j * shunts.q_mvar) * (case.bus[at, bu.BASE_KV] / shunts.vn_kv) ** 2 / case.base_mva
        self._curves: list[tuple[int, Callable[[Array], Complex]]] = [(rows[tap], curves[tap]) for tap in taps]
        self._banks = [rows["shunt", row] for row in banks], shunts.step.to_numpy(float), per_step.to_numpy(complex)
        self._tapped, self._varied_ends = tapped, (2 * tapped[:, None] + [0, 0, 1, 1]).ravel()
        self._varied = tuple(np.append(case.ends[tapped][:, sides], at) for sides in ([0, 0, 1, 1], [0, 1, 0, 1]))

    def _changes(self, steps: Array) -> Complex:
        """What the taps and capacitors add to each of the `_varied` admittances, with a column for each state."""
        rows, saved, per_step = self._banks
        changes = (steps[rows].T - saved) * per_step
        if self._curves:
            stamps = np.concatenate([curve(steps[row]) for row, curve in self._curves], axis=1)
            moved = stamps * self._case.live[self._tapped, None, None] - self._stamps[self._tapped]
            changes = np.hstack([moved.reshape(len(moved), -1), changes])
        return changes.T

    def _build_model(self, closed: bytes) -> _Model:
        case, stamps, opened = self._case, self._stamps.copy(), np.zeros(self._case.ends.size, bool)
        opens = (end for ends, shut in zip(self._opens, np.frombuffer(closed), strict=True) if not shut for end in ends)
        opened[[*self._always_open, *opens]] = True
        opened = opened.reshape(-1, 2) & case.live[:, None]
        for row in np.flatnonzero(opened.any(axis=1)):  # no current leaves an open end, but the other still charges it
            near, stamp = int(opened[row].argmin()), stamps[row].copy()
            stamps[row] = 0
            stamps[row, near, near] = np.linalg.det(stamp) / stamp[1 - near, 1 - near] * (not opened[row, near])
        count, terminals = len(case.bus), np.arange(case.ends.size).repeat(2)
        columns, shunts = (
            case.ends[:, [0, 1, 0, 1]].ravel(),
            (case.bus[:, bu.GS] + 1j * case.bus[:, bu.BS]) / case.base_mva,
        )
        places = np.append(case.ends.repeat(2), np.arange(count)), np.append(columns, np.arange(count))
        admittance = sparse.csr_array((np.append(stamps, shunts), places), (count, count))
        circuit = Circuit(admittance, self._slack, self._held, self._enforced, self._varied)
        carrying = case.live & ~opened.any(axis=1)
        flow = PowerFlow(circuit, self._guesses(carrying), self._typical, often=self._unloaded is None)
        if self._unloaded is None and self._on_lines:
            self._unloaded = self._set_points[:, 0] * np.exp(1j * case.angles(carrying, np.zeros(count)))
        return _Model(flow, sparse.csr_array((stamps.ravel(), (terminals, columns)), (case.ends.size, count)))

    def _guesses(self, carrying: Array) -> Iterator[Complex]:
        if self._unloaded is not None:  # unlike loaded ones, they are the same on both sides of a tie
            yield self._unloaded
        case, buses = self._case, self._network.buses
        active = self._typical.real - case.bus[:, bu.GS] / case.base_mva
        guess = self._set_points[:, 0] * np.exp(1j * case.angles(carrying, active))
        if START[0] in case.net.bus:
            (magnitude, angle), saved = case.net.bus.loc[buses, START].to_numpy().T, guess.copy()
            magnitude = np.where((self._slack | self._held)[self._nodes], abs(guess[self._nodes]), magnitude)
            saved[self._nodes] = magnitude * np.exp(1j * np.radians(angle))
            yield saved
        yield guess


def _ends_at(case: Case, switch: Element) -> list[int]:
    """The terminals that a switch on a line opens: both, if it is the line itself."""
    [row] = case.rows_of("line", line := int(switch.branch.removeprefix("line_")))
    buses = case.net.line.from_bus[line], case.net.line.to_bus[line]
    return [2 * row + end for end in (0, 1) if buses[end] in switch.buses]
