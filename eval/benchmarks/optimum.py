"""`opf` against pandapower's `runopp`, with the same levers, limits and cost."""

import random
import warnings
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandapower as pp
from threadpoolctl import threadpool_limits

from benchmarks.grids import grid
from benchmarks.measuring import timed
from silr_rl.domains.grid.devices import SIGNS
from silr_rl.domains.power.levers import RENEWABLE

_CIGRE = (
    '{kind: wind, name: "WKA 7", q_mvar: 0.5}, {kind: battery, name: "Battery *", mwh: 2}, {kind: solar, name: "PV *"}'
)
# No load is shed, since `runopp` cannot keep a load's power factor.
NETWORKS = {
    "CIGRE": ("network: {cigre}, voltage_band: [0.95, 1.05], scenarios: {load_scale: [0.8, 1]}", _CIGRE),
    **{case: (f"network: {case}, scenarios: {{load_scale: [0.6, 1]}}", "") for case in ("case14", "case30", "case118")},
}


def optimum_rows(scenarios: int) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        return {name: optimum_row(network(name), scenarios) for name in NETWORKS}


def network(name: str) -> Any:
    settings, devices = NETWORKS[name]
    with TemporaryDirectory() as folder:
        pp.to_json(pp.networks.create_cigre_network_mv(with_der="all"), path := f"{folder}/cigre.json")
        return grid(settings.replace("{cigre}", path), devices)


def optimum_row(domain: Any, scenarios: int) -> dict[str, Any]:
    """Times and costs are of the scenarios in which `runopp` converges."""
    rng, rows = random.Random(0), []
    first, *states = (domain.load(domain.sample(rng, "test")) for _ in range(1 + scenarios))
    domain.opf(first), _runopp(_with_costs(domain, first)[0])  # the first calls compile
    for state in states:
        net, constant = _with_costs(domain, state)
        theirs, converged = timed(lambda: _runopp(net))  # noqa: B023
        if converged:
            ours, calls = timed(lambda: domain.opf(state))  # noqa: B023
            for call in calls:
                state = domain.apply(state, call)
            [reading] = domain.read([state])
            rows.append((theirs, ours, reading.recovered, reading.cost / (net.res_cost + constant)))
    theirs, ours, safe, costs = zip(*rows, strict=True)
    return {
        "scenarios": scenarios,
        "converged": len(rows),
        "ours_safe": sum(safe),
        "baseline_seconds": fmean(theirs),
        "seconds": fmean(ours),
        "ratio": fmean(theirs) / fmean(ours),
        "mean_cost_ratio": fmean(costs),
        "highest_cost_ratio": float(max(costs)),
    }


def _runopp(net: Any) -> bool:
    try:
        pp.runopp(net, numba=True, calculate_voltage_angles=True, init="pf")
    except (pp.OPFNotConverged, pp.LoadflowNotConverged):
        return False
    return True


def _with_costs(domain: Any, state: Any) -> tuple[Any, float]:
    """The losses are all that is injected, and each MW that is curtailed costs as much. Also gives the cost's rest."""
    net, (_, least, most), constant = domain.as_pandapower(state), domain.reach_of(state), 0.0
    net.poly_cost = net.poly_cost.iloc[:0]
    net.bus = net.bus.assign(min_vm_pu=0.0, max_vm_pu=2.0)
    net.bus.loc[[*domain.wiring.bands], ["min_vm_pu", "max_vm_pu"]] = [*domain.wiring.bands.values()]
    net.ext_grid = net.ext_grid.assign(controllable=False, min_p_mw=-1e5, max_p_mw=1e5, min_q_mvar=-1e5, max_q_mvar=1e5)
    for table in ("line", "trafo"):
        net[table] = net[table].assign(
            max_loading_percent=[domain.wiring.limits[f"{table}_{n}"] for n in net[table].index]
        )
    for table, sign in SIGNS.items():
        rows = net[table] = net[table].assign(
            controllable=False, p_mw=net[table].p_mw * net[table].scaling, scaling=1.0
        )
        rows["min_p_mw"] = rows["max_p_mw"] = rows.p_mw
        if table != "gen":
            rows["min_q_mvar"] = rows["max_q_mvar"] = rows.q_mvar
        constant += sign * rows.p_mw[rows.in_service].sum()
    for lever, low, high in zip(domain.levers, least, most, strict=True):
        table, _, row = lever.device.id.rpartition("_")
        sign, row, quantity = SIGNS[table], int(row), lever.quantity
        net[table].loc[row, "controllable"] = True
        if quantity != "vm_pu":  # which the bus's band bounds
            net[table].loc[row, [f"min_{quantity}", f"max_{quantity}"]] = np.sort([sign * low, sign * high])
        if quantity == "p_mw":
            is_renewable = lever.device.kind in RENEWABLE
            constant += high * is_renewable - sign * net[table].p_mw[row]
            pp.create_poly_cost(net, row, table, cp1_eur_per_mw=sign - is_renewable)
    for row in net.ext_grid.index:
        pp.create_poly_cost(net, row, "ext_grid", cp1_eur_per_mw=1)
    return net, constant
