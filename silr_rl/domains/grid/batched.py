"""The default back end: pandapower lays a network out once, and domains/flow solves batches of its states.

Taps, capacitors and the switches on lines change a few stamps, which differ from state to state within one solve. Only
a switch that joins buses, or one on a transformer, needs pandapower again. None of these copies the network.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from pandapower.pypower import idx_gen as ge

from silr_rl.domains.fields import Array, by_key
from silr_rl.domains.flow.circuit import Circuit, PowerFlow
from silr_rl.domains.flow.newton import HELD, SLACK, Nodes, Results
from silr_rl.domains.grid.case import Case, convert, tap_curves
from silr_rl.domains.grid.controls import TABLES, Element
from silr_rl.domains.grid.matpower import START
from silr_rl.domains.grid.network import Flows, Network, Topology
from silr_rl.domains.grid.regulators import regulate

_UNLIMITED = 1e8  # pandapower writes 1e9 MVAr for no limit
_IN_PHASE = 0.02  # radians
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

    def solve(self, power: Array, voltage_pu: Array, positions: Array) -> Flows:
        if not self._others:
            return self._layout(b"").solve(power, voltage_pu, positions)
        alike = [*by_key(map(np.ndarray.tobytes, positions[:, self._others])).values()]
        return Flows.joined([self._solve(power[at], voltage_pu[at], positions[at]) for at in alike], alike)

    def _solve(self, power: Array, voltage_pu: Array, positions: Array) -> Flows:
        try:
            layout = self._layout(positions[0, self._others].tobytes())
        except UserWarning:  # how pandapower refuses to join two generators that hold different voltages
            if (positions[0, self._others] == self._saved[self._others]).all():
                raise
            counts = (len(self._network.buses),), (len(self._network.wiring.limits),), (), (0,)
            return Flows._make([*(np.full((len(power), *count), np.nan) for count in counts), None])
        return layout.solve(power, voltage_pu, positions)

    def _lay_out(self, others: bytes) -> "_Layout":
        """With the lines' switches closed, since an open end is made from a closed one."""
        positions = self._saved.copy()
        positions[self._others], positions[self._on_lines] = np.frombuffer(others), 1
        net = self._network.under(self._topology, positions.tolist())
        return _Layout(self._network, net, self._enforce_q_lims, self._on_lines)


class _Layout:
    """One set of nodes. `on_lines` has the places among the controls of the switches on lines.

    Its circuit has the case's branches, and then a shunt at each node, and then one for each capacitor that moves.
    """

    def __init__(self, network: Network, net: Any, enforce_q_lims: bool, on_lines: Sequence[int]) -> None:
        self._network, self._on_lines, controls = network, np.array(on_lines, int), [*network.controls.values()]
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
        self._stamps, nodes = case.stamps * case.live[:, None, None], self._find_nodes(enforce_q_lims)
        self._find_openings(elements, fixed)
        self._find_steps()

        shunted = np.append(np.arange(len(case.bus)), self._bank_nodes)
        stamps = np.concatenate([self._stamps, np.zeros((len(shunted), 2, 2))])
        stamps[len(self._stamps) :][: len(case.bus), 0, 0] = case.bus[:, [bu.GS, bu.BS]] @ [1, 1j] / case.base_mva
        varied = np.concatenate(
            [self._tapped, np.arange(len(stamps) - len(self._bank_nodes), len(stamps)), self._lines]
        )
        saved = np.array([[control.lever.nominal for control in controls]])
        stamps[varied] = self._varied_stamps(self._steps(saved))[0]
        circuit = Circuit(nodes, np.vstack([case.ends, shunted[:, None].repeat(2, 1)]), stamps, varied, *self._gauges())

        self._set_points, self._saved = nodes.set_points, self._openings(saved)[0]
        typical = network.nominal_power / case.base_mva
        self._active = np.bincount(nodes.inputs, typical.real, len(case.bus)) + nodes.fixed_power.real
        self._unloaded = self._in_phase_voltages() if on_lines else None
        self._flow = PowerFlow(circuit, self._guesses(self._saved.tobytes()), typical)
        self._buses, self._limited_at = self._flow.place[case.node[network.buses]], self._flow.place[self._limited]
        self._guess = lru_cache(maxsize=1024)(lambda openings: next(self._guesses(openings)))

    def solve(self, power: Array, voltage_pu: Array, positions: Array) -> Flows:
        def solve(at: Any, steps: Array) -> Results:
            stamps = self._varied_stamps(steps)
            return self._flow.solve(power[at], voltage_pu[at], stamps, None if starts is None else starts[at])

        base, steps, starts = self._case.base_mva, self._steps(positions), self._starts(positions)
        power = power * (1 / base)
        if self._regulators:
            regulators = [(each, taps, self._flow.place[nodes]) for each, taps, nodes in self._regulators]
            settled = regulate(regulators, steps.T, lambda at, moved: solve(at, moved.T).voltage.T)
            power[np.isnan(settled[0])] = np.nan
        voltage, loading, given, losses = solve(slice(None), steps)
        reactive = given.imag[:, self._limited_at]
        reactive = (reactive - self._q_middle) / self._q_reach if reactive.size else reactive
        magnitudes = abs(voltage).take(self._buses, axis=1)
        return Flows(magnitudes, loading, losses * base, reactive, lambda: base * self._flow.loss_curvature(voltage))

    def _find_nodes(self, enforce_q_lims: bool) -> Nodes:
        network, (_, base, bus, gen, *_, node) = self._network, self._case
        at, gen_at = node[[injector.bus for injector in network.injectors]], gen[:, ge.GEN_BUS].astype(int)
        kinds, set_points = (
            SLACK * (bus[:, bu.BUS_TYPE] == bu.REF) + HELD * (bus[:, bu.BUS_TYPE] == bu.PV),
            np.ones(len(bus)),
        )
        set_points[gen_at] = gen[:, ge.VG]
        low, high = limits = (
            np.array([np.bincount(gen_at, gen[:, edge], len(bus)) for edge in (ge.QMIN, ge.QMAX)]) / base
        )
        self._limited = limited = (kinds == HELD) & (low < high) & (abs(limits) * base < _UNLIMITED).all(axis=0)
        self._q_middle, self._q_reach = (high + low)[limited] / 2, (high - low)[limited] / 2
        limits = limits.T if enforce_q_lims else np.tile([-np.inf, np.inf], (len(bus), 1))
        return Nodes(kinds, limits, -bus[:, [bu.PD, bu.QD]] @ [1, 1j] / base, set_points, at, at[network.generators])

    def _gauges(self) -> tuple[Array, Array]:
        """A meter for each rated branch, which reads its loading in percent."""
        case, rated = self._case, [each for each in self._network.branches if each.limit < np.inf]
        found = np.reshape([(n, *end) for n, ends in enumerate(case.terminals(rated)) for end in ends], (-1, 4))
        gauges = found[:, :3].astype(int)
        kilovolts = case.bus[case.ends[gauges[:, 1], gauges[:, 2]], bu.BASE_KV]
        return gauges, 100 * case.base_mva / 3**0.5 / kilovolts / found[:, 3]

    def _find_openings(self, switches: Sequence[Element], always_open: Sequence[Element]) -> None:
        """A line's opening is a number: 1 if its first end is open, plus 2 if its second is."""
        opens = [_ends_at(self._case, switch) for switch in (*switches, *always_open)]
        self._lines = np.unique([row for row, _ in opens]).astype(int)
        self._opens = np.zeros((len(opens), len(self._lines), 2), np.float32)
        for n, (row, ends) in enumerate(opens):
            self._opens[n, self._lines.searchsorted(row), ends] = 1
        closed = self._stamps[self._lines]
        self._by_opening = np.zeros((len(closed), 4, 2, 2), complex)
        self._by_opening[:, 0] = closed
        for far, near in ((0, 1), (1, 0)):  # no current leaves an open end, but the other still charges it
            live = self._case.live[self._lines]
            self._by_opening[live, 1 + far, near, near] = np.linalg.det(closed[live]) / closed[live, far, far]

    def _openings(self, positions: Array) -> Array:
        opens = self._opens.reshape(len(self._opens), 2 * len(self._lines))
        switched, always = opens[: len(self._on_lines)], opens[len(self._on_lines) :].sum(axis=0)
        is_open = (positions[:, self._on_lines] == 0) @ switched + always > 0
        return np.asarray(is_open[:, ::2] + 2 * is_open[:, 1::2])

    def _find_steps(self) -> None:
        """A table of steps has a column for each control, and then one for each tap that a regulator moves."""
        network, case, curves = self._network, self._case, _tap_curves(self._network)
        places = {each[:2]: n for n, control in enumerate(network.controls.values()) for each in control.elements}
        regulated = [tap for tap in network.taps if tap not in places]
        places |= {tap: n for n, tap in enumerate(regulated, len(network.controls))}
        self._regulated = np.array([[case.net[table].tap_pos[row] for table, row in regulated]], float)
        taps = [tap for tap in network.taps if case.live[case.rows_of(*tap)].any()]
        self._regulators = [
            (each, np.array([places[each.table, row] for row in each.rows]), case.node[each.buses])
            for each in network.regulators
            if any((each.table, row) in taps for row in each.rows)
        ]
        self._tapped = np.array([row for tap in taps for row in case.rows_of(*tap)], int)
        self._curves = [(places[tap], curves[tap], case.live[case.rows_of(*tap), None, None]) for tap in taps]
        banks = [row for table, row in places if TABLES[table][0] == "capacitor"]
        shunts, at = case.net.shunt.loc[banks], case.node[case.net.shunt.bus[banks].to_numpy(int)]
        per_step = (shunts.p_mw - 1j * shunts.q_mvar) * (case.bus[at, bu.BASE_KV] / shunts.vn_kv) ** 2 / case.base_mva
        self._bank_nodes, unit = at, per_step.to_numpy(complex)[:, None, None] * [[1, 0], [0, 0]]
        self._banks = [places["shunt", row] for row in banks], shunts.step.to_numpy(float), unit

    def _steps(self, positions: Array) -> Array:
        return np.hstack([positions, self._regulated.repeat(len(positions), 0)]) if self._regulated.size else positions

    def _varied_stamps(self, steps: Array) -> Array:
        """Of the taps, the capacitors and the lines with switches, in that order."""
        stamps, (places, saved, unit) = [curve(steps[:, n]) * live for n, curve, live in self._curves], self._banks
        if places:
            stamps.append((steps[:, places] - saved)[..., None, None] * unit)
        if len(self._lines):
            stamps.append(self._by_opening[np.arange(len(self._lines)), self._openings(steps)])
        return np.concatenate(stamps, axis=1) if stamps else np.empty((len(steps), 0, 2, 2), complex)

    def _starts(self, positions: Array) -> Array | None:
        """The typical voltages differ across an open tie, and so are no start for a state that closes it."""
        if not len(self._lines) or not (switched := ((found := self._openings(positions)) != self._saved).any(1)).any():
            return None
        starts = self._flow.typical[None].repeat(len(positions), axis=0)
        in_phase = self._unloaded is not None
        starts[switched] = self._unloaded if in_phase else [self._guess(row.tobytes()) for row in found[switched]]
        return starts

    def _in_phase_voltages(self) -> Array | None:
        """Those without load, if they are the same however the lines are switched."""
        case, carrying = self._case, self._carrying(self._openings(np.ones((1, len(self._network.controls))))[0])
        angles = case.angles(carrying, np.zeros(len(case.bus)))
        across = angles[case.ends[carrying]] @ [1, -1] - np.radians(case.branch[carrying, br.SHIFT].real)
        return self._set_points * np.exp(1j * angles) if (abs(across) < _IN_PHASE).all() else None

    def _carrying(self, openings: Array) -> Array:
        carrying = self._case.live.copy()
        carrying[self._lines[openings > 0]] = False
        return carrying

    def _guesses(self, openings: bytes) -> Iterator[Array]:
        if self._unloaded is not None:
            yield self._unloaded
        case, buses, at = self._case, self._network.buses, self._case.node[self._network.buses]
        active = self._active - case.bus[:, bu.GS] / case.base_mva
        guess = self._set_points * np.exp(1j * case.angles(self._carrying(np.frombuffer(openings, int)), active))
        if START[0] in case.net.bus:
            (magnitude, angle), saved = case.net.bus.loc[buses, START].to_numpy().T, guess.copy()
            saved[at] = magnitude * np.exp(1j * np.radians(angle))
            yield saved
        yield guess


def _ends_at(case: Case, switch: Element) -> tuple[int, list[int]]:
    """The branch that a switch on a line opens, and at which ends: both, if it is the line itself."""
    [row] = case.rows_of("line", line := int(switch.branch.removeprefix("line_")))
    buses = case.net.line.from_bus[line], case.net.line.to_bus[line]
    return row, [end for end in (0, 1) if buses[end] in switch.buses]
