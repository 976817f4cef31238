"""What injects power into a network, and which of that a policy controls. All powers are injections."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np
import pandapower as pp

from silr_rl.domains.grid.description import DeviceEntry
from silr_rl.errors import InputError, brief, located, unknown

SIGNS = {"load": -1, "storage": -1, "sgen": 1, "gen": 1}
RENEWABLE = ("solar", "wind", "renewable")
EFFICIENCY = 0.95
VOLTAGE_BAND = (0.95, 1.05)

_TABLES = {"shed": ("load",), "battery": ("storage",), "generator": ("gen", "sgen")}


class Injector(NamedTuple):
    """A load, generator or storage in service. `power` is its nominal one in MVA, with its scaling."""

    table: str
    row: int
    name: str
    bus: int
    power: complex

    @property
    def id(self) -> str:
        return f"{self.table}_{self.row}"

    def matches(self, pattern: str) -> bool:
        return any(
            name.lower() == pattern.lower() or fnmatchcase(name.lower(), pattern.lower())
            for name in (self.name, self.id)
        )


@dataclass(frozen=True)
class Device:
    """An injector that a policy controls.

    Attributes:
        place: among the network's injectors.
        levers: for each argument of the tool that it takes, the lowest, the highest and the nominal set-point.
        charge: a battery's lowest, highest and nominal charge in MWh.
    """

    name: str
    kind: str
    place: int
    levers: dict[str, tuple[float, float, float]]
    charge: tuple[float, float, float] = (0.0, 0.0, 0.0)
    efficiency: float = EFFICIENCY


def add_devices(net: Any, entries: Sequence[DeviceEntry]) -> list[DeviceEntry]:
    """Put the new ones into the network. Every entry that comes back marks elements by name."""
    marks = []
    for number, entry in enumerate(entries, 1):
        if entry.bus is None:
            marks.append(entry)
            continue
        with located(f"devices: item {number}"):
            bus = _find_bus(net, entry.bus)
            name = entry.name or f"{entry.kind}{bus}"
            if entry.kind == "shed":
                if not len(loads := net.load.index[(net.load.bus == bus) & net.load.in_service]):
                    raise InputError(f"there is no load to shed at bus {bus}")
                net.load.loc[loads, "name"] = entry.name or net.load.name[loads]
                ids = [f"load_{row}" for row in loads]
            elif any(injector.name.lower() == name.lower() for injector in find_injectors(net)):
                raise InputError(
                    f"the name {brief(name)} is taken; choose another, or leave `bus` out to mark that element"
                )
            elif entry.kind == "battery":
                ids = [f"storage_{pp.create_storage(net, bus, 0, entry.mwh, name=name)}"]
            else:
                ids = [f"sgen_{pp.create_sgen(net, bus, 0 if entry.kind == 'generator' else entry.p_mw, name=name)}"]
        marks += [entry.model_copy(update={"name": own}) for own in ids]
    return marks


def find_injectors(net: Any) -> list[Injector]:
    """An element goes by its own name if that is a word which no other has, and otherwise as `load_3`."""
    found = []
    for table, sign in SIGNS.items():
        for row in net[table][net[table].in_service & net[table].bus.map(net.bus.in_service)].itertuples():
            q = getattr(row, "q_mvar", 0.0)
            if table == "sgen" and net.user_pf_options.get("enforce_q_lims", True):
                q = np.clip(q, _cell(row, "min_q_mvar", -math.inf), _cell(row, "max_q_mvar", math.inf))
            name = row.name.strip() if isinstance(row.name, str) and row.name.isprintable() else ""
            found.append(Injector(table, int(row.Index), name, int(row.bus), sign * row.scaling * complex(row.p_mw, q)))
    taken = Counter(word for own in found for word in {shorthand(own.name), own.id})
    return [
        own if re.search(r"[^\W\d]", own.name) and taken[shorthand(own.name)] == 1 else own._replace(name=own.id)
        for own in found
    ]


def shorthand(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_")


def find_devices(net: Any, injectors: Sequence[Injector], marks: Sequence[DeviceEntry]) -> list[Device]:
    """Those that the network flags as controllable, and those that are marked."""
    rows = {(table, row.Index): row for table in SIGNS for row in net[table].itertuples()}
    chosen = {}
    for place, injector in enumerate(injectors):
        row = rows[injector.table, injector.row]
        # As in pandapower's optimal power flow, a gen is controllable unless it says otherwise.
        if _cell(row, "controllable", injector.table == "gen" and _cell(row, "max_p_mw", None) is not None):
            dispatched = injector.table == "gen" or _cell(row, "max_p_mw", None) is not None
            kind = {"load": "shed", "storage": "battery"}.get(
                injector.table, "generator" if dispatched else "renewable"
            )
            chosen[place] = DeviceEntry.model_construct(kind=kind)
    for entry in marks:
        tables = _TABLES.get(entry.kind, ("sgen",))
        fitting = {place: injector for place, injector in enumerate(injectors) if injector.table in tables}
        if not (places := [place for place, injector in fitting.items() if injector.matches(entry.name or "")]):
            raise InputError(
                f"devices: {unknown(' or '.join(tables), entry.name, (own.name for own in fitting.values()))}"
            )
        chosen |= dict.fromkeys(places, entry)
    devices = []
    for place, entry in sorted(chosen.items()):
        injector = injectors[place]
        row = rows[injector.table, injector.row]
        with located(injector.name):
            levers = {
                key: (min(low, now), max(high, now), now) for key, low, high, now in _levers(net, injector, row, entry)
            }
            charge = _charge(row, entry) if entry.kind == "battery" else (0.0, 0.0, 0.0)
        levers = {
            key: (round(low, 9), round(high, 9), round(now, 9) + 0.0)
            for key, (low, high, now) in levers.items()
            if high > low
        }
        if levers:
            devices.append(Device(injector.name, entry.kind, place, levers, charge, entry.efficiency or EFFICIENCY))
    return devices


def band_of(net: Any, bus: int) -> tuple[float, float]:
    """pandapower fills a limit that was not given with 0 or 2."""
    low, high = (net.bus.at[bus, key] if key in net.bus else math.nan for key in ("min_vm_pu", "max_vm_pu"))
    return float(low) if low > 0 else VOLTAGE_BAND[0], float(high) if high < 2 else VOLTAGE_BAND[1]


def _levers(net: Any, injector: Injector, row: Any, entry: DeviceEntry) -> Iterator[tuple[str, float, float, float]]:
    p, q, sign = injector.power.real, injector.power.imag, SIGNS[injector.table]
    if entry.kind == "shed":
        kept = 1 - entry.share if entry.share else _cell(row, "min_p_mw", 0.0) / (row.p_mw or 1)
        yield "p_mw", 0.0, -p * (1 - kept), 0.0
        return
    if entry.kind in RENEWABLE:
        top = entry.p_mw or max(p, _cell(row, "max_p_mw", 0.0))
        yield "p_mw", 0.0, top, top
    elif not getattr(row, "slack", False):
        if (top := entry.p_mw or _cell(row, "max_p_mw", abs(p) or None)) is None:
            raise InputError("needs max_p_mw, or p_mw under `devices`")
        least = -top if entry.kind == "battery" else 0.0
        low, high = sorted([sign * top, sign * (least if entry.p_mw else _cell(row, "min_p_mw", least))])
        yield "p_mw", low, high, p
    if injector.table == "gen":
        if entry.q_mvar is not None:
            raise InputError("q_mvar has no effect on a generator that holds its voltage")
        if (net.gen.bus[net.gen.in_service] == row.bus).sum() == 1 and row.bus not in net.ext_grid.bus.to_numpy():
            yield "vm_pu", *band_of(net, row.bus), row.vm_pu
    elif entry.q_mvar is not None:
        yield "q_mvar", -entry.q_mvar, entry.q_mvar, q
    else:
        low, high = sorted(sign * _cell(row, key, sign * q) for key in ("min_q_mvar", "max_q_mvar"))
        yield "q_mvar", low, high, q


def _charge(row: Any, entry: DeviceEntry) -> tuple[float, float, float]:
    low, high = _cell(row, "min_e_mwh", 0.0), entry.mwh or _cell(row, "max_e_mwh", 0.0)
    if high <= low:
        raise InputError("needs max_e_mwh, or mwh under `devices`")
    return low, high, min(max(high * _cell(row, "soc_percent", 50.0) / 100, low), high)


def _cell(row: Any, column: str, default: Any) -> Any:
    value = getattr(row, column, None)
    return float(value) if isinstance(value, int | float | np.generic) and math.isfinite(value) else default


def _find_bus(net: Any, given: str) -> int:
    """By index, or else by name."""
    live = net.bus[net.bus.in_service]
    for labels in (live.index, live.name):
        if len(found := live.index[labels.astype(str).str.lower() == given.lower()]) == 1:
            return int(found[0])
    raise InputError(f"no single bus in service has the index or the name {brief(given)}")
