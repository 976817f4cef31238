"""The reference back end: pandapower's own `runpp`, a point at a time."""

from typing import Any

import numpy as np
import pandapower as pp

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.devices import SIGNS
from silr_rl.domains.grid.matpower import CHARGING, START
from silr_rl.domains.grid.network import Flows, Network, Topology
from silr_rl.domains.grid.newton import Complex

_FIRST_END = {"line": "p_from_mw", "trafo": "p_hv_mw", "trafo3w": "p_hv_mw"}
_OTHER_SIGNS = {"ext_grid": 1, "motor": -1, "asymmetric_load": -1, "asymmetric_sgen": 1}


class PandapowerBackend:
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
