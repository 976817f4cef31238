"""A MATPOWER case as a pandapower network. The file is matched against patterns and never run."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandapower as pp
from pandapower.pypower import idx_brch as br
from pandapower.pypower import idx_bus as bu
from pandapower.pypower import idx_gen as ge

from silr_rl.errors import InputError, brief, located
from silr_rl.store.reading import read_text

# MATPOWER works in p.u., and may leave its voltage bases 0. With one base for all, no branch needs turning round.
_KV = 100.0
CHARGING_OF = "charging_of"
_COLUMNS = {"bus": 13, "gen": 10, "branch": 11}
_COMMENT = re.compile(r"(?ms)^[ \t]*%\{[ \t]*$.*?^[ \t]*%\}[ \t]*$|('[^'\n]*')|%[^\n]*|\.\.\.[^\n]*\n")
_STATEMENT = re.compile(r"(?:'[^'\n]*'|\[[^\]]*\]|\{[^}]*\}|[^;\n])+")
_FIELD = re.compile(r"\w+\.(\w+)\s*=\s*(\[.*\]|\{.*\}|'.*'|[-+.\deE]+)", re.DOTALL)
_IDLE = re.compile(r"function\w+=\w+(\(\))?|\[[\w,]+\]=idx_\w+|define_constants|end|return")
# They play no part in a power flow.
_UNREAD = ("gencost", "areas", "bus_name", "gen_name", "branch_name", "gentype", "genfuel")
# The statements by which MATPOWER's distribution cases convert ohms and kilowatts.
_BASES = ("Vbase=mpc.bus(1,BASE_KV)*1e3", "Sbase=mpc.baseMVA*1e6")
_FROM_OHMS = "mpc.branch(:,[BR_RBR_X])=mpc.branch(:,[BR_RBR_X])/(Vbase^2/Sbase)"
_FROM_KILOWATTS = "mpc.bus(:,[PD,QD])=mpc.bus(:,[PD,QD])/1e3"


def read_case(path: Path) -> Any:
    text = read_text(path)
    with located(path):
        return _build(_tables(text))


def _tables(text: str) -> dict[str, Any]:
    case: dict[str, Any] = {}
    for statement in filter(None, map(str.strip, _STATEMENT.findall(_COMMENT.sub(r"\1", text)))):
        bare = "".join(statement.split())
        if field := _FIELD.fullmatch(statement):
            name, value = field.groups()
            with located(f"mpc.{name}"):
                if name in _COLUMNS:
                    case[name] = _matrix(value, _COLUMNS[name])
                elif name == "baseMVA":
                    case[name] = float(value)
                elif name not in _UNREAD and (name, value) != ("version", "'2'") and value.strip("[] \n\t"):
                    raise InputError("cannot be modelled; only version 2's bus, gen and branch tables are")
        elif bare == _FROM_OHMS:
            case["branch"][:, [br.BR_R, br.BR_X]] /= case["bus"][0, bu.BASE_KV] ** 2 / case["baseMVA"]
        elif bare == _FROM_KILOWATTS:
            case["bus"][:, [bu.PD, bu.QD]] /= 1e3
        elif bare not in _BASES and not _IDLE.fullmatch(bare):
            raise InputError(f"cannot honour the statement {brief(statement, 80)}; write the case anew with savecase")
    for name in (name for name in ("baseMVA", *_COLUMNS) if name not in case):
        raise InputError(f"not a MATPOWER case, since it has no mpc.{name}")
    return case


def _matrix(text: str, least: int) -> Any:
    rows = [row for line in re.split(r"[;\n]", text.strip("[]")) if (row := line.replace(",", " ").split())]
    for number, row in enumerate(rows, 1):
        if len(row) < least or len(row) != len(rows[0]):
            raise InputError(f"row {number} has {len(row)} columns; rows must be alike, with at least {least}")
    try:
        return np.array(rows, float).reshape(len(rows), -1)
    except ValueError as error:
        raise InputError(f"expected a table of plain numbers: {error}") from error


def _build(case: dict[str, Any]) -> Any:
    """Buses keep their numbers. Loads are numbered by their bus, and generators and branches by their row, from 1."""
    net, bus = pp.create_empty_network(sn_mva=case["baseMVA"]), case["bus"]
    ids, kind = bus[:, bu.BUS_I].astype(int), bus[:, bu.BUS_TYPE]
    named = {*case["gen"][:, ge.GEN_BUS], *case["branch"][:, [br.F_BUS, br.T_BUS]].flat}
    for missing in sorted(named - set(ids.tolist())):
        raise InputError(f"a generator or a branch names bus {missing:g}, which mpc.bus does not have")
    limits = {"min_vm_pu": bus[:, bu.VMIN], "max_vm_pu": bus[:, bu.VMAX]}
    pp.create_buses(net, len(ids), _KV, index=ids, in_service=kind != bu.NONE, **limits)
    loaded, shunted = bus[:, [bu.PD, bu.QD]].any(axis=1), bus[:, [bu.GS, bu.BS]].any(axis=1)
    pp.create_loads(net, ids[loaded], bus[loaded, bu.PD], bus[loaded, bu.QD], index=ids[loaded])
    pp.create_shunts(net, ids[shunted], -bus[shunted, bu.BS], bus[shunted, bu.GS])
    _add_generators(net, case["gen"], dict(zip(ids.tolist(), bus, strict=True)))
    _add_branches(net, case["branch"], case["baseMVA"])
    return net


def _add_generators(net: Any, table: Any, buses: dict[int, Any]) -> None:
    running = [(number, row) for number, row in enumerate(table, 1) if row[ge.GEN_STATUS] > 0]
    voltages = {int(row[ge.GEN_BUS]): row[ge.VG] for _, row in running}  # the last holds, as in MATPOWER
    for number, row in running:
        at, edges = int(row[ge.GEN_BUS]), row[[ge.PMIN, ge.PMAX, ge.QMIN, ge.QMAX]]
        names = ("min_p_mw", "max_p_mw", "min_q_mvar", "max_q_mvar")
        own = {
            "index": number,
            "controllable": True,
            **dict(zip(names, np.where(np.isinf(edges), np.nan, edges), strict=True)),
        }
        if buses[at][bu.BUS_TYPE] == bu.REF and at not in net.ext_grid.bus.to_numpy():
            pp.create_ext_grid(net, at, voltages[at], buses[at][bu.VA], index=number)
        elif buses[at][bu.BUS_TYPE] == bu.PQ:
            pp.create_sgen(net, at, row[ge.PG], row[ge.QG], **own)
        else:
            pp.create_gen(net, at, row[ge.PG], voltages[at], **own)


def _add_branches(net: Any, table: Any, base: float) -> None:
    numbers, ends, on = (
        np.arange(1, len(table) + 1),
        table[:, [br.F_BUS, br.T_BUS]].astype(int),
        table[:, br.BR_STATUS] > 0,
    )
    r, x, b, rating, tap, shift = table[:, [br.BR_R, br.BR_X, br.BR_B, br.RATE_A, br.TAP, br.SHIFT]].T
    tap, ohms = np.where(tap == 0, 1, tap), _KV**2 / base
    line = (tap == 1) & (shift == 0)
    if line.any():
        nanofarads, amperes = b / ohms / (2 * np.pi * net.f_hz) * 1e9, np.where(rating, rating, np.nan) / _KV / 3**0.5
        values = (column[line] for column in (r * ohms, x * ohms, nanofarads, amperes))
        pp.create_lines_from_parameters(net, *ends[line].T, 1.0, *values, index=numbers[line], in_service=on[line])
    for n in np.flatnonzero(~line):
        # The tap is in the rated voltage of the from side. pandapower takes `vk_percent` with the sign of x.
        mva = rating[n] or base
        vkr, vk = 100 * mva / base * np.array([r[n], np.copysign(np.hypot(r[n], x[n]), x[n])])
        own = {"index": numbers[n], "in_service": on[n], "max_loading_percent": 100 if rating[n] else np.inf}
        pp.create_transformer_from_parameters(net, *ends[n], mva, _KV * tap[n], _KV, vkr, vk, 0, 0, shift[n], **own)
        if b[n] and on[n]:  # a transformer of pandapower's has no charging
            pp.create_shunts(net, ends[n], -base * b[n] / 2 / np.array([tap[n] ** 2, 1]))
