"""A MATPOWER case as a pandapower network that has the power flow of MATPOWER's `runpf`.

- Buses keep their numbers, and a load or a shunt takes that of its bus. Generators and branches take that of their
  row, from 1.
- A branch is a `trafo` if it has a ratio or a shift, and otherwise a `line`.
- RATE_A limits the current at both ends to what that many MVA draw at 1 p.u. A rating of 0 is no limit.
- The slack is the reference bus's first generator or, if no reference bus has one in service, the first PV bus's.
- A bus of type 4 is isolated, with its load, its generators and its branches.
- A set-point with a limit of Inf may go to twice the total demand in MVA or generation, whichever is more.
- A `dcline` that carries no power is left out, and any other is refused.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandapower as pp
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from pandapower.pypower import idx_gen as ge

from silr_rl.domains.grid.mfile import read_tables
from silr_rl.errors import InputError, located
from silr_rl.store.reading import read_text

# Columns for what pandapower has no place for: a transformer's charging in p.u., and the voltages to start from.
CHARGING, START = "b_pu", ["start_vm_pu", "start_va_degree"]
# MATPOWER works in p.u., and may leave its voltage bases 0. With one base for all, no branch needs turning round.
_KV = 100.0


def read_case(path: Path) -> Any:
    text = read_text(path)
    with located(path):
        _check(case := read_tables(text))
    net, bus = pp.create_empty_network(sn_mva=case["baseMVA"]), case["bus"]
    net.user_pf_options["enforce_q_lims"] = False
    ids, live = bus[:, bu.BUS_I].astype(int), bus[:, bu.BUS_TYPE] != bu.NONE
    pp.create_buses(net, len(ids), _KV, ids, in_service=live, min_vm_pu=bus[:, bu.VMIN], max_vm_pu=bus[:, bu.VMAX])
    if np.ptp(bus[:, bu.VA]):  # a solution, which some cases reach from no other start
        net.bus[START] = bus[:, [bu.VM, bu.VA]]
    loaded, shunted = bus[:, [bu.PD, bu.QD]].any(axis=1), bus[:, [bu.GS, bu.BS]].any(axis=1)
    pp.create_loads(net, ids[loaded], bus[loaded, bu.PD], bus[loaded, bu.QD], index=ids[loaded])
    pp.create_shunts(net, ids[shunted], -bus[shunted, bu.BS], bus[shunted, bu.GS], index=ids[shunted])
    _add_generators(net, case["gen"], bus)
    # Without its charging, a branch that ends at an isolated bus carries nothing.
    case["branch"][np.isin(case["branch"][:, [br.F_BUS, br.T_BUS]], ids[~live]).any(axis=1), br.BR_B] = 0
    _add_branches(net, case["branch"], case["baseMVA"])
    return net


def _check(case: dict[str, Any]) -> None:
    ids, counts = np.unique(case["bus"][:, bu.BUS_I], return_counts=True)
    for number in ids[(counts > 1) | (ids < 0) | (ids % 1 != 0)]:
        raise InputError(f"bus {number:g}: each bus needs a whole number of its own")
    for number in case["bus"][~np.isin(case["bus"][:, bu.BUS_TYPE], [bu.PQ, bu.PV, bu.REF, bu.NONE]), bu.BUS_I]:
        raise InputError(f"bus {number:g}: its type must be 1, 2, 3 or 4")
    for missing in np.setdiff1d([*case["gen"][:, ge.GEN_BUS], *case["branch"][:, [br.F_BUS, br.T_BUS]].flat], ids):
        raise InputError(f"a generator or a branch names bus {missing:g}, which mpc.bus does not have")
    if any(status > 0 and any(powers) for _, _, status, *powers in case.get("dcline", np.empty((0, 7)))[:, :7]):
        raise InputError("mpc.dcline: cannot be modelled while it carries power; replace it with a load at each end")


def _add_generators(net: Any, table: Any, bus: Any) -> None:
    kinds = dict(zip(bus[:, bu.BUS_I], bus[:, bu.BUS_TYPE], strict=True))
    running = [n for n, row in enumerate(table) if row[ge.GEN_STATUS] > 0 and kinds[row[ge.GEN_BUS]] != bu.NONE]
    numbers, table = np.array(running, int) + 1, table[running]
    at = table[:, ge.GEN_BUS].astype(int)
    voltages = dict(zip(at, table[:, ge.VG], strict=True))  # the last holds, as in MATPOWER
    # Where no reference bus has a generator, MATPOWER takes the first bus whose voltage one holds.
    fed, slack = bus[np.isin(bus[:, bu.BUS_I], at)], np.zeros(len(at), bool)
    for reference in [*fed[fed[:, bu.BUS_TYPE] == bu.REF]] or fed[fed[:, bu.BUS_TYPE] == bu.PV][:1]:
        slack[first := np.flatnonzero(at == reference[bu.BUS_I])[0]] = True
        pp.create_ext_grid(net, at[first], voltages[at[first]], reference[bu.VA], index=numbers[first])
    # A lever needs two ends. No generator can place more than this, so it stands for an infinite limit.
    unbounded = 2 * max(np.hypot(bus[:, bu.PD], bus[:, bu.QD]).sum(), abs(table[:, ge.PG]).sum())
    static = np.array([kinds[number] == bu.PQ for number in at], bool)
    limits = np.nan_to_num(
        table[:, [ge.PMIN, ge.PMAX, ge.QMIN, ge.QMAX]], nan=np.nan, posinf=unbounded, neginf=-unbounded
    )
    limits[:, 2:][np.isinf(table[:, [ge.QMIN, ge.QMAX]]) & ~static[:, None]] = np.nan  # those are no levers
    for create, rows, second in (
        (pp.create_sgens, static, table[:, ge.QG]),
        (pp.create_gens, ~static & ~slack, np.array([voltages[number] for number in at])),
    ):
        ranges = dict(zip(("min_p_mw", "max_p_mw", "min_q_mvar", "max_q_mvar"), limits[rows].T, strict=True))
        if rows.any():
            create(net, at[rows], table[rows, ge.PG], second[rows], index=numbers[rows], controllable=True, **ranges)


def _add_branches(net: Any, table: Any, base: float) -> None:
    numbers, ends = np.arange(1, len(table) + 1), table[:, [br.F_BUS, br.T_BUS]].astype(int)
    r, x, b, rating, tap, shift = table[:, [br.BR_R, br.BR_X, br.BR_B, br.RATE_A, br.TAP, br.SHIFT]].T
    tap, ohms, on = np.where(tap == 0, 1, tap), _KV**2 / base, table[:, br.BR_STATUS] != 0
    rated = (rating != 0) & np.isfinite(rating)
    if (line := (tap == 1) & (shift == 0)).any():
        nanofarads, amperes = b / ohms / (2 * np.pi * net.f_hz) * 1e9, np.where(rated, rating, np.nan) / _KV / 3**0.5
        values = (column[line] for column in (r * ohms, x * ohms, nanofarads, amperes))
        pp.create_lines_from_parameters(net, *ends[line].T, 1.0, *values, index=numbers[line], in_service=on[line])
    if (trafo := ~line).any():
        mva = np.where(rated, rating, base)
        vkr, vk = (100 * mva / base * [r, np.copysign(np.hypot(r, x), x)])[:, trafo]  # `vk` has the sign of x
        # The ratio is one step of a tap changer. In the rated voltage, it would change the rated current too.
        taps = {"tap_side": "hv", "tap_changer_type": "Ratio", "tap_neutral": 0, "tap_pos": 1}
        pp.create_transformers_from_parameters(
            *(net, *ends[trafo].T, mva[trafo], _KV, _KV, vkr, vk, 0, 0, shift[trafo]),
            **taps,
            tap_step_percent=100 * (tap[trafo] - 1),
            index=numbers[trafo],
            in_service=on[trafo],
            max_loading_percent=np.where(rated, 100, np.inf)[trafo],
        )
        net.trafo[CHARGING] = b[trafo]
