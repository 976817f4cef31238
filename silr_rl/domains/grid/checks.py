"""What a network may hold, and this domain cannot model. Each is refused by name."""

from typing import Any

import numpy as np
import pandas as pd

from silr_rl.errors import InputError, listing

MAX_BUSES = 20_000

_MODELLED = (
    *("bus", "load", "sgen", "gen", "storage", "ext_grid", "motor", "shunt", "ward", "xward"),
    *("asymmetric_load", "asymmetric_sgen", "line", "trafo", "trafo3w", "impedance"),
)
_COLUMNS = {
    "load": {f"const_{part}_percent": "a load that depends on voltage" for part in ("z_p", "i_p", "z_q", "i_q")},
    "switch": {"in_ka": "a switch's own rating"},
    **{table: {"reactive_capability_curve": "a reactive capability curve"} for table in ("gen", "sgen")},
}
_NEEDED = {
    "bus": ("vn_kv",),
    "line": ("length_km", "r_ohm_per_km", "x_ohm_per_km", "c_nf_per_km"),
    "trafo": ("sn_mva", "vn_hv_kv", "vn_lv_kv", "vk_percent", "vkr_percent", "pfe_kw", "i0_percent"),
    "gen": ("p_mw", "vm_pu", "scaling"),
    "ext_grid": ("vm_pu", "va_degree"),
    **dict.fromkeys(("load", "sgen", "storage"), ("p_mw", "q_mvar", "scaling")),
}
# What is read before pandapower sees the network, and can name a missing column itself.
_READ = {
    **dict.fromkeys(_MODELLED, ("in_service",)),
    **dict.fromkeys(("load", "sgen", "storage", "ext_grid", "xward"), ("in_service", "bus")),
    "gen": ("in_service", "bus", "slack"),
    "switch": ("bus", "element", "et", "closed", "z_ohm"),
    "line": ("in_service", "from_bus", "to_bus", "max_i_ka"),
    "impedance": ("in_service", "from_bus", "to_bus"),
    "trafo": ("in_service", "hv_bus", "lv_bus"),
    "trafo3w": ("in_service", "hv_bus", "mv_bus", "lv_bus"),
}
# The options of `runpp` that a network may carry: those that are honoured, and those that only steer the solver.
OPTIONS = {"calculate_voltage_angles": True, "trafo_model": "t", "switch_rx_ratio": 2, "enforce_q_lims": True}
_STEERING = ("algorithm", "init", "max_iteration", "tolerance_mva", "numba", "lightsim2grid", "mode", "run_control")
_DEFAULTS = {"trafo_loading": "current", "check_connectivity": True, "voltage_depend_loads": True}


def check_modelled(net: Any) -> None:
    if not 1 < len(net.bus) <= MAX_BUSES:
        raise InputError(f"has {len(net.bus):,} buses, and a network may have 2 to {MAX_BUSES:,}")
    for name, read in _READ.items():
        for column in (key for key in (*read, *_NEEDED.get(name, ())) if key not in net[name]):
            raise InputError(f"the table {name} has no column {column}")
    for name, table in net.items():
        if isinstance(table, pd.DataFrame) and "in_service" in table and name not in (*_MODELLED, "controller"):
            _refuse(name, table, table.in_service, "cannot be modelled; take it out of service, or replace it")
    for name, columns in _COLUMNS.items():
        for column, what in columns.items():
            if column in (table := net[name]):
                used = table[column].notna() & (table[column] != 0) & table.get("in_service", True)
                _refuse(name, table, used, f"{what} cannot be modelled; clear {column}")
    for name in (*_MODELLED, "switch"):
        _refuse(name, table := net[name], table.index.duplicated(), "this index appears twice")
        for column in (column for column in table if column.endswith("bus")):
            _refuse(name, table, ~table[column].isin(net.bus.index), f"its {column} is no bus of the network")
        for column in _NEEDED.get(name, ()):
            lacking = ~np.isfinite(pd.to_numeric(table[column], errors="coerce"))
            _refuse(name, table, lacking & table.in_service, f"needs a number for {column}")
    for kind, name in {"b": "bus", "l": "line", "t": "trafo", "t3": "trafo3w"}.items():
        stray = (net.switch.et == kind) & ~net.switch.element.isin(net[name].index)
        _refuse("switch", net.switch, stray, f"its element is no {name} of the network")
    _refuse("switch", net.switch, ~net.switch.et.isin(["b", "l", "t", "t3"]), "its et must be b, l, t or t3")
    for key, value in net.user_pf_options.items():
        if key not in (*OPTIONS, *_STEERING) and value != _DEFAULTS.get(key, False):
            raise InputError(f"user_pf_options: {key}={value} cannot be modelled")
    if not (net.ext_grid.in_service.any() or (net.gen.slack & net.gen.in_service).any()):
        raise InputError("has no slack: neither an ext_grid nor a slack gen is in service")


def _refuse(name: str, table: Any, rows: Any, why: str) -> None:
    if len(found := table.index[np.asarray(rows, bool)]):
        raise InputError(f"{listing([f'{name} {index}' for index in found], 5)}: {why}")
