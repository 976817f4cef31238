"""pandapower's AC optimal power flow, at this domain's prices."""

import warnings

import numpy as np
import pandapower as pp

from silr_rl.domains.fields import Numbers
from silr_rl.domains.grid.network import BRANCH_ENDS
from silr_rl.domains.grid.reference import write_point
from silr_rl.domains.grid.state import GridState, States

# Inside each limit, so that the solver's tolerance cannot cross it: in p.u., and as a share of a rating.
_VOLTAGE_MARGIN, _LOADING_MARGIN = 2e-4, 2e-3
_UNLIMITED = 1e6
_RANGES = {"p_mw": ["min_p_mw", "max_p_mw"], "q_mvar": ["min_q_mvar", "max_q_mvar"]}


def cheapest(states: States, state: GridState) -> Numbers | None:
    """The set-points, if the solver finds any."""
    network, point, prices = states.network, states.point([state]), states.network.description.prices
    net, power = network.under(state.topology), point.power[:, 0].copy()
    # Each device but a gen becomes a static generator beside its element, which keeps what the device does not set.
    shed = states.places[states.sheds]
    power[shed] = states.unset(state.conditions)[shed]
    for lever in states.levers:
        if lever.device.kind != "shed" and network.injectors[lever.device.place].table != "gen":
            getattr(power, "real" if lever.quantity == "p_mw" else "imag")[lever.device.place] = 0
    write_point(net, network, power, point.voltage_pu[:, 0])
    _set_limits(net, states, state)
    rows: dict[int, tuple[str, int]] = {}
    for n, (device, quantity, *_) in enumerate(states.levers):
        if (injector := network.injectors[device.place]).table == "gen":
            rows[device.place] = "gen", injector.row
        elif device.place not in rows:
            fixed = dict.fromkeys(_RANGES["p_mw"] + _RANGES["q_mvar"], 0.0)
            rows[device.place] = "sgen", pp.create_sgen(net, injector.bus, 0, controllable=True, **fixed)
        table, row = rows[device.place]
        if quantity == "vm_pu":
            net.gen.loc[row, "controllable"] = True
        else:
            net[table].loc[row, _RANGES[quantity]] = point.least[n, 0], point.most[n, 0]
    # All that is injected is load or losses, so pricing every injection prices the losses.
    extra = dict.fromkeys(states.places[states.renewables], -prices.curtailment) | dict.fromkeys(shed, prices.shedding)
    costs = {own: extra.get(place, 0.0) for place, own in rows.items()}
    for table in ("ext_grid", "gen"):
        costs = {(table, row): 0.0 for row in net[table].index[net[table].in_service]} | costs
    tables, indices = zip(*costs, strict=True)
    pp.create_poly_costs(net, indices, list(tables), [prices.losses + cost for cost in costs.values()], check=False)
    for start in ("flat", "pf"):
        try:
            with warnings.catch_warnings(action="ignore"):
                pp.runopp(
                    net,
                    init=start,
                    numba=False,
                    calculate_voltage_angles=network.options["calculate_voltage_angles"],
                    trafo_model=network.options["trafo_model"],
                )
        except (pp.OPFNotConverged, pp.LoadflowNotConverged):
            continue
        found = [
            net[f"res_{rows[own.device.place][0]}"].at[rows[own.device.place][1], own.quantity] for own in states.levers
        ]
        return tuple(np.round(found, 5).clip(point.least[:, 0], point.most[:, 0]).tolist())
    return None


def _set_limits(net: pp.pandapowerNet, states: States, state: GridState) -> None:
    network = states.network
    low, high = np.broadcast_to(np.reshape(state.voltage_band or network.bands, (2, -1)), network.bands.shape)
    net.bus[["min_vm_pu", "max_vm_pu"]] = 0.0, 2.0
    net.bus.loc[network.buses, ["min_vm_pu", "max_vm_pu"]] = np.column_stack(
        [low + _VOLTAGE_MARGIN, high - _VOLTAGE_MARGIN]
    )
    for table in BRANCH_ENDS:
        limits = {own.row: own.limit * (1 - _LOADING_MARGIN) for own in network.branches if own.table == table}
        net[table]["max_loading_percent"] = np.nan_to_num([limits.get(row, 0) for row in net[table].index], posinf=0)
    net.line["max_i_ka"] = net.line.max_i_ka.fillna(0)  # a limit of 0 is none
    for table in ("load", "sgen", "storage", "gen", "ext_grid"):
        net[table]["controllable"] = False
    net.ext_grid[_RANGES["p_mw"] + _RANGES["q_mvar"]] = [-_UNLIMITED, _UNLIMITED] * 2
    net.gen = net.gen.drop(columns=["min_vm_pu", "max_vm_pu"], errors="ignore")
    for key, edge in zip(_RANGES["p_mw"] + _RANGES["q_mvar"], [-_UNLIMITED, _UNLIMITED] * 2, strict=True):
        own = net.gen.p_mw.where(~net.gen.slack) if key in _RANGES["p_mw"] else net.gen.get(key)
        net.gen[key] = edge if own is None else own.fillna(edge)
    net.poly_cost, net.pwl_cost = net.poly_cost[:0], net.pwl_cost[:0]
