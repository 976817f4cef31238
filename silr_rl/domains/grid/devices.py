"""What injects power into a network, and which of that a policy controls. All powers are injections."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandapower as pp

from silr_rl.domains.grid.description import CONTROLS, DeviceEntry
from silr_rl.domains.grid.names import Names, unique_names
from silr_rl.domains.power.levers import RENEWABLE, Device, Lever, shorthand
from silr_rl.domains.set_points import spaced_set_points
from silr_rl.errors import InputError, brief, located, unknown

SIGNS = {"load": -1, "storage": -1, "sgen": 1, "gen": 1}
EFFICIENCY = 0.95
VOLTAGE_BAND = (0.95, 1.05)
SET_POINTS = 25

ENDINGS = {"p_mw": "", "q_mvar": "_q", "vm_pu": "_v"}
_KINDS = {"load": "shed", "storage": "battery"}
_TABLES = {"shed": ("load",), "battery": ("storage",)}
# What the column `type` says of a generator, in pandapower's networks and in SimBench's.
_WEATHER = {"pv": "solar", "solar": "solar", "wp": "wind", "wind": "wind"}


class Injector(NamedTuple):
    """A load, generator or storage in service.

    Attributes:
        name: what a policy calls it. `saved_name` is what the network's file calls it.
        power: its nominal one in MVA, with its scaling.
        rating: its max_p_mw, or 0.
        weather: `solar` or `wind`, if its type says so.
    """

    table: str
    row: int
    name: str
    saved_name: str
    bus: int
    power: complex
    unscaled: complex
    rating: float
    weather: str
    slack: bool

    @property
    def id(self) -> str:
        return f"{self.table}_{self.row}"

    @property
    def words(self) -> list[str]:
        """Its id, and then its names."""
        return [self.id, *(name for name in (self.name, self.saved_name) if name and name != self.id)]


class Extremes(NamedTuple):
    """The lowest and the highest MW that a series gives an element."""

    low: float
    high: float


def add_devices(net: Any, entries: Sequence[DeviceEntry]) -> list[DeviceEntry]:
    """Put the new ones into the network. Every entry that comes back marks elements by `name`: with a bus, an id."""
    marks = []
    for number, entry in enumerate(entries, 1):
        if entry.kind in CONTROLS:
            continue
        if entry.bus is None:
            marks.append(entry)
            continue
        with located(f"devices: item {number}"):
            bus = find_bus(net, entry.bus)
            name = entry.name or f"{entry.kind}{bus}"
            if entry.kind == "shed":
                if not len(loads := net.load.index[(net.load.bus == bus) & net.load.in_service]):
                    raise InputError(f"there is no load to shed at bus {bus}")
                if entry.name:
                    net.load.loc[loads, "device_name"] = entry.name
                ids = [f"load_{row}" for row in loads]
            elif any(injector.name.lower() == name.lower() for injector in find_injectors(net)):
                raise InputError(
                    f"the name {brief(name)} is taken; choose another, or leave `bus` out to mark that element"
                )
            elif entry.kind == "battery":
                ids = [f"storage_{pp.create_storage(net, bus, 0, entry.mwh, name=name)}"]
            else:
                ids = [f"sgen_{pp.create_sgen(net, bus, 0 if entry.kind == 'generator' else entry.p_mw, name=name)}"]
        marks += [entry.model_copy(update={"name": id_}) for id_ in ids]
    return marks


def find_injectors(net: Any) -> list[Injector]:
    found = []
    for table, sign in SIGNS.items():
        for row in net[table][net[table].in_service & net[table].bus.map(net.bus.in_service)].itertuples():
            q = getattr(row, "q_mvar", 0.0)
            if table == "sgen" and net.user_pf_options.get("enforce_q_lims", True):
                q = np.clip(q, cell(row, "min_q_mvar", -math.inf), cell(row, "max_q_mvar", math.inf))
            power, kind = sign * complex(row.p_mw, q), re.split("[^a-z]", text(row, "type").lower())[0]
            injector = Injector(
                table,
                int(row.Index),
                name=text(row, "device_name") or text(row, "name"),
                saved_name=text(row, "name"),
                bus=int(row.bus),
                power=row.scaling * power,
                unscaled=power,
                rating=cell(row, "max_p_mw", 0.0),
                weather=_WEATHER.get(kind, "") if sign > 0 else "",
                slack=table == "gen" and bool(row.slack),
            )
            found.append(injector)
    names = unique_names([injector.id for injector in found], [injector.name for injector in found])
    return [injector._replace(name=name) for injector, name in zip(found, names, strict=True)]


def choose_devices(net: Any, injectors: Sequence[Injector], marks: Sequence[DeviceEntry]) -> dict[int, DeviceEntry]:
    """By their places, the injectors that the network flags as controllable, and those that are marked."""
    chosen = {}
    for place, (injector, row) in enumerate(zip(injectors, _rows(net, injectors), strict=True)):
        # As in pandapower's optimal power flow, a gen is controllable unless it says otherwise.
        if cell(row, "controllable", injector.table == "gen" and cell(row, "max_p_mw", None) is not None):
            dispatched = injector.table == "gen" or cell(row, "max_p_mw", None) is not None
            kind = _KINDS.get(injector.table, "generator" if dispatched else "renewable")
            chosen[place] = DeviceEntry.model_construct(kind=kind)
    ids = {injector.id: place for place, injector in enumerate(injectors)}
    everyone = {place: injector.words for place, injector in enumerate(injectors)}
    names = Names(everyone, (entry.name or "" for entry in marks if entry.bus is None))
    for entry in marks:
        # A gen is usually a power station, so it has to be named to count as a renewable.
        everything = entry.kind in RENEWABLE and entry.name == "*"
        tables = _TABLES.get(entry.kind, ("sgen",) if everything else ("sgen", "gen"))
        matched = names.match(entry.name or "") if entry.bus is None else [ids[entry.name or ""]]
        if not (places := [place for place in matched if injectors[place].table in tables]):
            fitting = (injector.name for injector in injectors if injector.table in tables)
            raise InputError(f"devices: {unknown(' or '.join(tables), entry.name, fitting)}")
        chosen |= dict.fromkeys(places, entry)
    return dict(sorted(chosen.items()))


def find_levers(
    net: Any, injectors: Sequence[Injector], chosen: Mapping[int, DeviceEntry], extremes: Mapping[int, Extremes]
) -> list[Lever]:
    """Those of the chosen injectors that have something to set."""
    levers, effective, rows = [], set(), _rows(net, injectors)
    for place, entry in chosen.items():
        with located(injectors[place].name):
            for lever in _levers(net, injectors[place], rows[place], entry, extremes.get(place)):
                levers.append(lever)
                effective.add(entry.bus or entry.name)
    for place, entry in chosen.items():
        if entry.name and (entry.bus or entry.name) not in effective:
            injector = injectors[place]
            power = SIGNS[injector.table] * injector.power.real + 0
            cause = "it is the slack" if injector.slack else f"its p_mw times its scaling is {power:g}"
            raise InputError(f"devices: {injector.name} is marked as {entry.kind}, but has nothing to set: {cause}")
    return levers


def band_of(net: Any, bus: int) -> tuple[float, float]:
    """pandapower fills a limit that was not given with 0 or 2."""
    low, high = (net.bus.at[bus, key] if key in net.bus else math.nan for key in ("min_vm_pu", "max_vm_pu"))
    return float(low) if low > 0 else VOLTAGE_BAND[0], float(high) if high < 2 else VOLTAGE_BAND[1]


def _levers(net: Any, injector: Injector, row: Any, entry: DeviceEntry, extremes: Extremes | None) -> Iterator[Lever]:
    ranges = [*_ranges(net, injector, row, entry, extremes)]
    battery = _battery(row, entry) if entry.kind == "battery" else {}
    device = Device(id=injector.id, name=injector.name, kind=entry.kind, bus=injector.bus, **battery)
    # The size of a renewable without a rating is only the power at which it was saved.
    unrated = entry.kind in RENEWABLE and not (entry.p_mw or injector.rating)
    for key, low, high, now in ranges:
        if (low := round(min(low, now), 9)) < (high := round(max(high, now), 9)):
            name, listed = shorthand(device.name) + ENDINGS[key], spaced_set_points(low, high, SET_POINTS)
            nominal = round(now, 9) + 0.0
            lever = Lever(name, device, key, low, high, nominal, listed, top_varies=unrated and key == "p_mw")
            with located("step_mw"):
                yield lever.in_steps(entry.step_mw) if entry.step_mw and key == "p_mw" and not entry.group else lever


def _ranges(
    net: Any, injector: Injector, row: Any, entry: DeviceEntry, extremes: Extremes | None
) -> Iterator[tuple[str, float, float, float]]:
    """Each argument of the tool that it takes, with the lowest, the highest and the nominal set-point."""
    p, q, sign = injector.power.real, injector.power.imag, SIGNS[injector.table]
    saved = p or injector.unscaled.real  # a scaling of 0 says that it stood still, and not that it has no size
    if entry.kind == "shed":
        kept = 1 - entry.share if entry.share else cell(row, "min_p_mw", 0.0) / (row.p_mw or 1)
        yield "p_mw", 0.0, -min(p, extremes.low if extremes else p) * (1 - kept), 0.0
        return
    if injector.slack:
        if entry.kind in RENEWABLE:
            raise InputError("the slack gives whatever power is lacking, so it cannot follow the weather")
    elif entry.kind in RENEWABLE:
        top = max(entry.p_mw or max(p, injector.rating) or saved, extremes.high if extremes else 0.0)
        yield "p_mw", 0.0, top, top
    else:
        if (top := entry.p_mw or cell(row, "max_p_mw", abs(saved) or max(map(abs, extremes or [0])) or None)) is None:
            raise InputError("needs max_p_mw, or p_mw under `devices`")
        least = -top if entry.kind == "battery" else 0.0
        edges = [sign * top, sign * (least if entry.p_mw else cell(row, "min_p_mw", least)), *(extremes or ())]
        yield "p_mw", min(edges), max(edges), p
    if injector.table == "gen":
        if entry.q_mvar is not None:
            raise InputError("q_mvar has no effect on a generator that holds its voltage")
        if _holds_alone(net, injector.row) and not entry.group:
            yield "vm_pu", *band_of(net, row.bus), row.vm_pu
    elif entry.q_mvar is not None:
        yield "q_mvar", -entry.q_mvar, entry.q_mvar, q
    else:
        low, high = sorted(sign * cell(row, key, sign * q) for key in ("min_q_mvar", "max_q_mvar"))
        yield "q_mvar", low, high, q


def _battery(row: Any, entry: DeviceEntry) -> dict[str, Any]:
    low, high = cell(row, "min_e_mwh", 0.0), entry.mwh or cell(row, "max_e_mwh", 0.0)
    if high <= low:
        raise InputError("needs max_e_mwh, or mwh under `devices`")
    nominal = min(max(high * cell(row, "soc_percent", 50.0) / 100, low), high)
    return {"soc_range": (low, high), "nominal_mwh": nominal, "efficiency": entry.efficiency or EFFICIENCY}


def _rows(net: Any, injectors: Sequence[Injector]) -> list[Any]:
    rows = {(table, row.Index): row for table in SIGNS for row in net[table].itertuples()}
    return [rows[injector.table, injector.row] for injector in injectors]


def text(row: Any, column: str) -> str:
    value = getattr(row, column, None)
    return value.strip() if isinstance(value, str) and value.isprintable() else ""


def cell(row: Any, column: str, default: Any) -> Any:
    value = getattr(row, column, None)
    return float(value) if isinstance(value, int | float | np.generic) and math.isfinite(value) else default


def find_bus(net: Any, given: str) -> int:
    """By index, or else by name."""
    live = net.bus[net.bus.in_service]
    for labels in (live.index, live.name):
        if len(found := live.index[labels.astype(str).str.lower() == given.lower()]) == 1:
            return int(found[0])
    raise InputError(f"no single bus in service has the index or the name {brief(given)}")


def _holds_alone(net: Any, gen: int) -> bool:
    """Whether no other generator and no external grid holds the voltage of this generator's node.

    Buses that closed switches join are one node, with one voltage.
    """
    switches, live = net.switch, net.bus.index[net.bus.in_service]
    joins = switches[(switches.et == "b") & switches.closed & ~(switches.z_ohm > 0)]
    joins = joins[joins.bus.isin(live) & joins.element.isin(live)]
    node = {net.gen.bus[gen]}
    while len(leaving := joins[joins.bus.isin(node) != joins.element.isin(node)]):
        node |= {*leaving.bus, *leaving.element}
    return bool(sum((table.in_service & table.bus.isin(node)).sum() for table in (net.gen, net.ext_grid)) == 1)
