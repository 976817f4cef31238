"""The controls of a network: the tap changers, capacitor banks and switches that a policy sets."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandapower as pp
import pandas as pd

from silr_rl.domains.grid.description import DeviceEntry, Prices
from silr_rl.domains.grid.devices import cell, find_bus, text
from silr_rl.domains.grid.names import Names, unique_names
from silr_rl.domains.grid.regulators import Regulator
from silr_rl.domains.power.levers import MAX_STEPS, Device, Lever, control_lever
from silr_rl.errors import InputError, brief, located, unknown

# By table, the kind of its controls and the column that holds their position. A line serves where there is no switch.
TABLES = {
    "trafo": ("tap", "tap_pos"),
    "trafo3w": ("tap", "tap_pos"),
    "shunt": ("capacitor", "step"),
    "switch": ("switch", "closed"),
    "line": ("switch", "in_service"),
}
SWITCHED = {"l": "line", "t": "trafo", "t3": "trafo3w"}
_CHANGERS = ("Ratio", "Symmetrical", "Ideal")


class Element(NamedTuple):
    """A row that could be a control. `obstacle` says why it is none, if its state or its kind rules it out."""

    table: str
    row: int
    name: str
    saved_name: str
    buses: tuple[int, ...]
    branch: str
    obstacle: str

    @property
    def id(self) -> str:
        return f"{self.table}_{self.row}"

    @property
    def words(self) -> list[str]:
        return [self.id, *(name for name in (self.name, self.saved_name) if name and name != self.id)]


class Control(NamedTuple):
    """A lever, and the elements that all stand at its position."""

    lever: Lever
    elements: Sequence[Element]


def find_elements(
    net: Any, live: Collection[int], regulators: Sequence[Regulator], taken: Collection[str]
) -> list[Element]:
    """`taken` has the names of the network's other devices."""
    regulated = {(regulator.table, row) for regulator in regulators for row in regulator.rows}
    branches = {(table, row.Index): row for table in SWITCHED.values() for row in net[table].itertuples()}
    found = []
    for table in TABLES:
        for row in net[table].itertuples():
            key = (SWITCHED.get(row.et, ""), row.element) if table == "switch" else (table, row.Index)
            owner = branches.get(key, row)
            ends = [getattr(owner, column) for column in owner._fields if column.endswith("bus")]
            buses = tuple(map(int, [row.bus, row.element] if table == "switch" and row.et == "b" else ends))
            branch = f"{key[0]}_{key[1]}" if key in branches else f"switch_{row.Index}" * (table == "switch")
            obstacle = ""
            if not all(bus in live for bus in buses) or (table != "line" and not getattr(owner, "in_service", True)):
                obstacle = "is out of service, or at a bus without supply"
            elif (table, row.Index) in regulated:
                obstacle = "follows a tap controller; take that out of service to let a policy set the tap"
            at = (int(row.bus),) if table == "switch" else buses
            found.append(Element(table, int(row.Index), "", text(row, "name"), at, branch, obstacle))
    names = unique_names([element.id for element in found], [element.saved_name for element in found], taken)
    return [element._replace(name=name) for element, name in zip(found, names, strict=True)]


def add_capacitors(net: Any, entries: Sequence[DeviceEntry]) -> list[DeviceEntry]:
    """Put the new ones into the network, switched off. Every entry that comes back marks elements by `name`."""
    marks = []
    for entry in entries:
        if entry.bus is not None:
            with located("devices"):
                bus, steps = find_bus(net, entry.bus), entry.steps or 1
            mvar, name = -(entry.q_mvar or 0) / steps, entry.name or f"capacitor{bus}"
            row = pp.create_shunt(net, bus, mvar, step=0, max_step=steps, name=name)
            entry = entry.model_copy(update={"name": f"shunt_{row}", "steps": None})
        marks.append(entry)
    return marks


def find_controls(net: Any, elements: Sequence[Element], marks: Sequence[DeviceEntry], prices: Prices) -> list[Control]:
    """Those that the network flags as controllable, and those that are marked. A mark's `steps` go into `net`."""
    flagged = {
        (table, row.Index)
        for table in TABLES
        for row in net[table].itertuples()
        if table != "line" and cell(row, "controllable", 0)
    }
    chosen: dict[Element, DeviceEntry | None] = {
        each: None for each in elements if each[:2] in flagged and not each.obstacle
    }
    for entry in marks:
        chosen |= dict.fromkeys(_marked(net, elements, entry), entry)
    groups: dict[tuple[bool, str], list[Element]] = {}
    for element in (element for element in elements if element in chosen):
        group = (mark := chosen[element]) and mark.group
        groups.setdefault((bool(group), (group or element.name).lower()), []).append(element)
    return [_control(net, {member: chosen[member] for member in members}, prices) for members in groups.values()]


def _marked(net: Any, elements: Sequence[Element], entry: DeviceEntry) -> list[Element]:
    """A pattern passes over the elements that cannot be set, and means lines only if no switch matches it."""
    fitting, word = [element for element in elements if TABLES[element.table][0] == entry.kind], entry.name or ""
    if entry.bus is not None:
        return [element for element in fitting if element.id == word]
    names = Names({place: element.words for place, element in enumerate(fitting)}, [word])
    matched = [fitting[place] for place in dict.fromkeys(names.match(word))]
    if not (matched := [element for element in matched if element.table != "line"] or matched):
        kinds = {"tap": "transformer", "capacitor": "shunt", "switch": "switch or line"}
        raise InputError(f"devices: {unknown(kinds[entry.kind], word, (element.name for element in fitting))}")
    if not (usable := [element for element in matched if not element.obstacle]):
        raise InputError(f"devices: {matched[0].name} is marked as {entry.kind}, but {matched[0].obstacle}")
    if entry.kind == "tap":
        usable = [each for each in usable if has_tap_range(net, each) != bool(entry.steps)] or usable
    return usable


def has_tap_range(net: Any, element: Element) -> bool:
    row = _row(net, element)
    return bool(cell(row, "tap_min", 0) < cell(row, "tap_max", 0))


def _control(net: Any, members: dict[Element, DeviceEntry | None], prices: Prices) -> Control:
    (first, entry), ranges = next(iter(members.items())), set()
    for element, mark in members.items():
        with located(element.name):
            ranges.add((TABLES[element.table][0], *steps_of(net, element, mark)))
    name = (entry and entry.group) or first.name
    if len(ranges) > 1:
        raise InputError(f"devices: the members of the group {brief(name)} must have one kind, range and position")
    [(kind, low, high, now)], branches = ranges, tuple(member.branch for member in members if member.branch)
    buses = tuple(dict.fromkeys(bus for member in members for bus in member.buses))
    id_ = name if entry and entry.group else first.id
    device = Device(id=id_, name=name, kind=kind, bus=buses[0], buses=buses, branches=branches)
    return Control(control_lever(device, low, high, now, getattr(prices, kind) * len(members)), [*members])


def steps_of(net: Any, element: Element, entry: DeviceEntry | None = None) -> tuple[int, int, int]:
    """Its lowest, its highest and its present position. Raises InputError if moving it would do nothing."""
    kind, column = TABLES[element.table]
    if kind == "switch":
        return 0, 1, int(net[element.table].at[element.row, column])
    if entry and entry.steps:
        for key, value in (_new_changer if kind == "tap" else _new_bank)(_row(net, element), entry).items():
            table = net[element.table]
            cells = table.get(key, pd.Series(None, table.index, object))
            table[key] = cells.astype(object if isinstance(value, str) else float).mask(
                table.index == element.row, value
            )
    row = _row(net, element)
    for fault in (_tap_faults if kind == "tap" else _bank_faults)(row):
        raise InputError(fault)
    low, high = (row.tap_min, row.tap_max) if kind == "tap" else (0, row.max_step)
    now = cell(row, column, cell(row, "tap_neutral", 0))
    if np.mod([low, high, now], 1).any() or not low <= now <= high or not 1 <= high - low <= MAX_STEPS:
        raise InputError(
            f"its {column} of {now:g} must be a whole step from {low:g} to {high:g}, among 1 to {MAX_STEPS} steps"
        )
    return int(low), int(high), int(now)


def _tap_faults(row: Any) -> Iterator[str]:
    if not cell(row, "tap_min", 0) < cell(row, "tap_max", 0):
        yield "has no tap changer: it needs tap_min and tap_max, or `steps` and `step_percent` under `devices`"
    tabular, ignored = cell(row, "tap_dependency_table", 0), "so pandapower ignores its tap"
    if text(row, "tap_side") not in ("hv", "lv", "mv" if hasattr(row, "mv_bus") else "lv"):
        yield f"has no tap_side, {ignored}; set it to 'hv' or 'lv'"
    if not tabular and text(row, "tap_changer_type") not in _CHANGERS:
        yield f"has no tap_changer_type, {ignored}; set it to 'Ratio'"
    if cell(row, "tap_neutral", None) is None:
        yield f"has no tap_neutral, {ignored}; set it, most often to 0"
    degrees = text(row, "tap_changer_type") == "Ideal" and cell(row, "tap_step_degree", 0)
    if not (tabular or degrees or cell(row, "tap_step_percent", 0)):
        yield f"has no tap_step_percent, {ignored}"


def _bank_faults(row: Any) -> Iterator[str]:
    if cell(row, "step_dependency_table", 0):
        yield "a shunt whose steps come from a table cannot be set; clear step_dependency_table"
    if not (cell(row, "q_mvar", 0) and cell(row, "max_step", 0)):
        yield "has nothing to set: it needs q_mvar and max_step"


def _new_changer(row: Any, entry: DeviceEntry) -> dict[str, Any]:
    """Its position 0 has the ratio that the transformer has now."""
    if cell(row, "tap_min", 0) < cell(row, "tap_max", 0) or cell(row, "tap_dependency_table", 0):
        raise InputError("steps and step_percent have no effect on a transformer that has a tap changer of its own")
    steps, percent, side = entry.steps or 0, entry.step_percent or 0, text(row, "tap_side")
    offset = (cell(row, "tap_pos", np.nan) - cell(row, "tap_neutral", np.nan)) * cell(row, "tap_step_percent", 0)
    offset = np.nan_to_num(offset) * bool(side and text(row, "tap_changer_type") == "Ratio")
    taps = {"tap_min": -steps, "tap_max": steps, "tap_pos": 0, "tap_neutral": -offset / percent + 0.0}
    return taps | {"tap_step_percent": percent, "tap_side": side or "hv", "tap_changer_type": "Ratio"}


def _new_bank(row: Any, entry: DeviceEntry) -> dict[str, Any]:
    """The same shunt, in equal steps."""
    if row.max_step > 1:
        raise InputError("steps has no effect on a shunt that has steps of its own")
    steps = entry.steps or 1
    return {"q_mvar": row.q_mvar / steps, "p_mw": row.p_mw / steps, "step": row.step * steps, "max_step": steps}


def _row(net: Any, element: Element) -> Any:
    return next(net[element.table].loc[[element.row]].itertuples())
