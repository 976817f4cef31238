"""A state as a network of pandapower's: for its own power flow, the reference back end, and for the user's file."""

from copy import copy
from typing import Any

import numpy as np
import pandapower as pp

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.devices import SIGNS
from silr_rl.domains.grid.matpower import CHARGING, START
from silr_rl.domains.grid.network import Flows, Network, Topology
from silr_rl.domains.grid.regulators import DISCRETE
from silr_rl.domains.grid.state import Point

_FIRST_END = {"line": "p_from_mw", "trafo": "p_hv_mw", "trafo3w": "p_hv_mw"}
_OTHER_SIGNS = {"ext_grid": 1, "motor": -1, "asymmetric_load": -1, "asymmetric_sgen": 1}


class PandapowerBackend:
    """pandapower's own `runpp`, a point at a time."""

    def __init__(self, network: Network, topology: Topology, enforce_q_lims: bool) -> None:
        self._network, self._topology = network, topology
        self._options = network.options | {"enforce_q_lims": enforce_q_lims, "run_control": bool(network.regulators)}
        if START[0] in (buses := network.net.bus):
            self._options |= {"init_vm_pu": buses[START[0]], "init_va_degree": buses[START[1]]}

    def solve(self, power: Array, voltage_pu: Array, positions: Array) -> Flows:
        solved = [self._solve(*point) for point in zip(power, voltage_pu, positions, strict=True)]
        return Flows._make([*map(np.array, zip(*solved, strict=True)), None])

    def _solve(self, power: Array, voltage_pu: Array, positions: Array) -> tuple[Any, Any, float, Any]:
        network = self._network
        net = network.under(self._topology, positions.tolist())
        _write_powers(net, network, power, voltage_pu)
        charging = _add_charging(net)
        _add_regulators(net, network)
        try:
            pp.runpp(net, numba=False, lightsim2grid=False, max_iteration=30, **self._options)
        except (pp.LoadflowNotConverged, pp.ControllerNotConverged, UserWarning):
            return np.full(len(network.buses), np.nan), np.full(len(network.wiring.limits), np.nan), np.nan, []
        if charging:
            currents = (_end_current(net.res_trafo, side, mvar) for side, mvar in charging.items())
            net.res_trafo["loading_percent"] = 100 * np.maximum(*currents) / net.trafo.sn_mva
        results = {table: net[f"res_{table}"] for table in _FIRST_END}
        signed = {
            table: np.copysign(result.loading_percent, result[_FIRST_END[table]]).fillna(0)
            for table, result in results.items()
        }
        loading = [signed[branch.table][branch.row] for branch in network.branches if branch.limit < np.inf]
        losses = sum(sign * net[f"res_{table}"].p_mw.sum() for table, sign in (SIGNS | _OTHER_SIGNS).items())
        losses -= sum(
            wards.ps_mw[wards.in_service & wards.bus.isin(network.buses)].sum() for wards in (net.ward, net.xward)
        )
        return net.res_bus.vm_pu[network.buses].to_numpy(), loading, losses, []


def users_net(network: Network, topology: Topology, enforce_q_lims: bool, point: Point) -> Any:
    """The first state of `point`, under a plain `runpp`. An injector whose power is as saved keeps its row whole."""
    net, power = network.under(topology, point.positions[0].tolist()), point.power[0]
    _write_powers(net, network, power, point.voltage_pu[0])
    _add_charging(net)
    changed = [network.injectors[place] for place in np.flatnonzero(abs(power - network.nominal_power) > 1e-9)]
    for table, saved in network.saved_injectors.items():
        rows, now = [injector.row for injector in changed if injector.table == table], net[table]
        net[table] = saved.copy()
        net[table].loc[rows] = now.loc[rows, saved.columns]
        if table == "gen":
            net.gen["vm_pu"] = now.vm_pu
    pp.toolbox.clear_result_tables(net)  # those of a named network are from before the plan
    net.user_pf_options = {**net.user_pf_options, "enforce_q_lims": enforce_q_lims}
    return net


def _write_powers(net: Any, network: Network, power: Array, voltage_pu: Array) -> None:
    for table, sign in SIGNS.items():
        places = [place for place, injector in enumerate(network.injectors) if injector.table == table]
        if rows := [network.injectors[place].row for place in places]:
            second = ("vm_pu", voltage_pu) if table == "gen" else ("q_mvar", sign * power.imag[places])
            net[table] = net[table].copy()
            net[table].loc[rows, ["p_mw", second[0]]] = np.column_stack([sign * power.real[places], second[1]]) + 0.0


def _add_charging(net: Any) -> dict[str, Any]:
    """A shunt at each end gives a MATPOWER transformer its charging. These are their MVAr at 1 p.u."""
    if CHARGING not in net.trafo:
        return {}
    live = net.trafo[net.trafo.in_service]
    mvar, ratio = -net.sn_mva * live[CHARGING] / 2, 1 + (live.tap_pos - live.tap_neutral) * live.tap_step_percent / 100
    charging, net.shunt = {"hv": mvar / ratio**2, "lv": mvar}, net.shunt.copy()
    for side, each in charging.items():
        if each.any():
            pp.create_shunts(net, live[f"{side}_bus"][each != 0].to_numpy(), each[each != 0].to_numpy())
    return charging


def _add_regulators(net: Any, network: Network) -> None:
    """In place of the file's, which are only text here."""
    net.controller = copy(net.controller.iloc[:0])
    for regulator in network.regulators:
        net[regulator.table] = net[regulator.table].copy()
        live = net[regulator.table].in_service[regulator.rows].to_numpy()
        lower, upper, tolerance = (column[live, 0] for column in (*regulator.band, regulator.tolerance))
        aims = (lower, upper) if regulator.kind == DISCRETE else (lower,)
        options = {"side": regulator.side, "element": regulator.table, "tol": tolerance, "order": regulator.order}
        if rows := np.array(regulator.rows)[live].tolist():
            getattr(pp.control, regulator.kind)(net, rows, *aims, **options, level=regulator.levels)


def _end_current(results: Any, side: str, charging_mvar: Any) -> Any:
    """As MVA at 1 p.u."""
    voltage = results[f"vm_{side}_pu"]
    return np.hypot(results[f"p_{side}_mw"], results[f"q_{side}_mvar"].add(charging_mvar * voltage**2)) / voltage
