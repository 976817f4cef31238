"""Networks with taps, capacitors and switches, and calls made on them by hand, in pandapower alone."""

from copy import deepcopy
from functools import cache

import pandapower as pp
import pytest
from pandapower import networks

from silr_rl.env.parsing import parse_call

TAPS = {"tap_side": "hv", "tap_neutral": 0.0, "tap_min": -9.0, "tap_max": 9.0, "tap_step_percent": 1.25, "tap_pos": 0.0}
DEVICES = [
    {"kind": "wind", "name": "WKA 7", "q_mvar": 0.5},
    {"kind": "battery", "name": "Battery *", "mwh": 2},
    {"kind": "shed", "name": "Load R5", "share": 0.5},
    {"kind": "shed", "name": "Load CI9", "share": 0.5},
]
COLUMNS = {"trafo": "tap_pos", "trafo3w": "tap_pos", "shunt": "step", "switch": "closed", "line": "in_service"}


@cache
def _cigre():
    net = networks.create_cigre_network_mv(with_der="all")
    net.trafo = net.trafo.assign(**TAPS, tap_changer_type="Ratio")
    pp.create_shunt(net, 6, q_mvar=-0.5, step=0, max_step=4, name="Cap 6")
    return net


def cigre(flagged=True):
    """CIGRE's medium-voltage feeder, whose lowest voltage is 0.944 p.u., with two tap changers and a capacitor bank."""
    net = deepcopy(_cigre())
    net.trafo["controllable"] = net.shunt["controllable"] = flagged
    return net


def after(domain, *texts, **fields):
    state = domain.load(fields)
    for text in texts:
        state = domain.apply(state, parse_call(text, domain))
    return state


def set_by_hand(net, domain, call):
    """For a call to a control that is no group."""
    if call.name == "switch":
        ids = {lever.name: lever.device.id for lever in domain.levers}
        values = {ids[name]: verb == "close" for verb, name in call.arguments.items()}
    else:
        ids = {device.name: device.id for device in domain.devices}
        values = {ids[call.arguments["device"]]: call.arguments["position"]}
    for id_, value in values.items():
        table, row = id_.split("_")
        net[table].loc[int(row), COLUMNS[table]] = value


def solved(net):
    pp.runpp(net := deepcopy(net), enforce_q_lims=True, numba=False, run_control=len(net.controller) > 0)
    return net


def assert_solves(domain, states, nets):
    """All states in one batch, each against `runpp` on its net."""
    solution = domain.solve(states)
    for voltages, loadings, net in zip(solution.voltage_pu, solution.loading_percent, map(solved, nets), strict=True):
        assert voltages == pytest.approx(net.res_bus.vm_pu[[*domain.wiring.bands]].to_numpy(), abs=1e-6)
        branches = (name.split("_") for name in domain.wiring.limits)
        expected = [net[f"res_{table}"].loading_percent.fillna(0)[int(row)] for table, row in branches]
        assert abs(loadings) == pytest.approx(expected, abs=1e-3)
