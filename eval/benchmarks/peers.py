"""Other libraries' bare power flows, each in the ways that may be its fastest.

Each takes a solved pandapower network and a table of its loads' complex powers, with a row for each call. It gives, by
the name of a way, a function that solves all rows and returns the buses' voltages in p.u. No set-up is in those.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandapower as pp
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from power_grid_model import PowerGridModel, initialize_array

TOLERANCE = 1e-8  # in p.u., each as it defines it. Ours is a hundred times finer.
Ways = dict[str, Callable[[], Any]]


def lightsim2grid(net: Any, loads: Any) -> Ways:
    from lightsim2grid.algorithm import AlgorithmType
    from lightsim2grid.injectionSweep import InjectionSweepCPP

    grid, _, powers = _lightsim_grid(net, loads)
    active, reactive = powers.real.copy(), powers.imag.copy()

    def solve(sweep: Any) -> Any:
        sweep.modify_load_p(active)
        sweep.modify_load_q(reactive)
        sweep.compute(start, 200, TOLERANCE * net.sn_mva)
        return abs(sweep.get_voltages()[:, : len(net.bus)])

    start, ways = _solved(net), {}
    for name in ("NR_KLU", "NRSing_KLU", "FDPF_XB_KLU", "FDPF_BX_KLU"):
        grid.change_algorithm(getattr(AlgorithmType, name))
        (sweep := InjectionSweepCPP(grid)).change_algorithm(getattr(AlgorithmType, name))
        ways[name] = partial(solve, sweep)
    return ways


def lightsim2grid_singly(net: Any, loads: Any) -> Ways:
    """A call at a time, from Python."""
    from lightsim2grid.algorithm import AlgorithmType

    (grid, nominal, loads), start = _lightsim_grid(net, loads), _solved(net)
    grid.change_algorithm(AlgorithmType.NR_KLU)
    changed = abs(loads - nominal).argmax(axis=1)
    calls = [
        *zip(changed.tolist(), loads[np.arange(len(loads)), changed].tolist(), nominal[changed].tolist(), strict=True)
    ]

    def set_load(load: int, power: complex) -> None:
        grid.change_p_load(load, power.real)
        grid.change_q_load(load, power.imag)

    def solve(load: int, power: complex, before: complex) -> Any:
        set_load(load, power)
        voltages = grid.ac_pf(start, 30, TOLERANCE * net.sn_mva)
        set_load(load, before)
        return voltages

    return {"NR_KLU": lambda: abs(np.array([solve(*call) for call in calls]))[:, : len(net.bus)]}


def power_grid_model(net: Any, loads: Any) -> Ways:
    """Its last release for Python 3.11 cannot hold a generator's voltage, so it gets only networks of plain loads."""
    if len(net.gen) or len(net.sgen) or len(net.shunt):
        return {}
    model = _grid_model(net)
    update = {"p_specified": 1e6 * loads.real, "q_specified": 1e6 * loads.imag}

    def solve(method: str) -> Any:
        options = {"error_tolerance": TOLERANCE, "max_iterations": 200, "output_component_types": {"node": ["u_pu"]}}
        found = model.calculate_power_flow(update_data={"sym_load": update}, calculation_method=method, **options)
        return found["node"]["u_pu"][:, net._pd2ppc_lookups["bus"][net.bus.index]]

    return {name: partial(solve, name) for name in ("newton_raphson", "iterative_current")}


def pandapower(net: Any, loads: Any) -> Ways:
    """With Numba, and keeping its matrices from call to call, as its own time series do."""

    def solve(powers: Any) -> Any:
        net.load["p_mw"], net.load["q_mvar"] = powers.real, powers.imag
        recycle = {"bus_pq": True, "trafo": False, "gen": False}
        pp.runpp(net, numba=True, lightsim2grid=False, init="results", recycle=recycle, tolerance_mva=TOLERANCE)
        return net.res_bus.vm_pu.to_numpy().copy()

    return {"runpp": lambda: np.array([*map(solve, loads)])}


def _lightsim_grid(net: Any, loads: Any) -> tuple[Any, Any, Any]:
    """From MATPOWER's tables, since its reader of pandapower's gets case118 wrong. Also gives its loads' powers."""
    from lightsim2grid.network import init_from_matpower

    bus, gen, branch = (net._ppc[table].real.copy() for table in ("bus", "gen", "branch"))
    nominal = bus[:, [bu.PD, bu.QD]] @ [1, 1j]
    powers, loaded = np.tile(nominal, (len(loads), 1)), np.flatnonzero(nominal)
    powers[:, net._pd2ppc_lookups["bus"][net.load.bus]] += loads - (net.load.p_mw + 1j * net.load.q_mvar).to_numpy()
    tables = {"baseMVA": net.sn_mva, "bus": bus[:, :13], "gen": gen[:, :21], "branch": branch[:, :13]}
    return init_from_matpower(tables), nominal[loaded], powers[:, loaded]


def _solved(net: Any) -> Any:
    return (net.res_bus.vm_pu * np.exp(1j * np.radians(net.res_bus.va_degree))).to_numpy()


def _grid_model(net: Any) -> PowerGridModel:
    """From pandapower's tables in p.u., so all nodes get one rated voltage."""
    tables, volts, watts = {}, 1e5, 1e6 * net.sn_mva
    bus, branch, node, ohms = net._ppc["bus"], net._ppc["branch"].real, net._pd2ppc_lookups["bus"], volts**2 / watts

    def add(kind: str, count: int, **columns: Any) -> None:
        table = initialize_array("input", kind, count)
        table["id"] = sum(map(len, tables.values())) + np.arange(count)
        for name, values in columns.items():
            table[name] = values
        tables[kind] = table

    add("node", len(bus), u_rated=volts)
    ends = {"from_node": branch[:, br.F_BUS], "to_node": branch[:, br.T_BUS]}
    ends |= dict.fromkeys(("from_status", "to_status"), branch[:, br.BR_STATUS])
    series = {"r1": branch[:, br.BR_R] * ohms, "x1": branch[:, br.BR_X] * ohms}
    shunt = {"g1": branch[:, br.BR_G] / ohms, "b1": branch[:, br.BR_B] / ohms}
    add(
        "generic_branch",
        len(branch),
        **ends,
        **series,
        **shunt,
        k=branch[:, br.TAP],
        theta=np.radians(branch[:, br.SHIFT]),
    )
    slacks = net.ext_grid
    add(
        "source",
        len(slacks),
        node=node[slacks.bus],
        status=1,
        u_ref=slacks.vm_pu,
        u_ref_angle=np.radians(slacks.va_degree),
        sk=1e20,
    )
    add("sym_load", len(net.load), node=node[net.load.bus], status=1, type=0, p_specified=0, q_specified=0)
    return PowerGridModel(tables)
