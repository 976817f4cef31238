"""A checked network with its devices, branches and limits, and its forms under an outage."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pandapower.topology import unsupplied_buses

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.checks import OPTIONS, check_modelled
from silr_rl.domains.grid.controls import TABLES, Control, Element, add_capacitors, find_controls, find_elements
from silr_rl.domains.grid.description import CONTROLS, Description
from silr_rl.domains.grid.devices import ENDINGS, SIGNS, Injector, add_devices, band_of, find_injectors, text
from silr_rl.domains.grid.groups import Grouping
from silr_rl.domains.grid.names import TOOLS
from silr_rl.domains.grid.regulators import Regulator, find_regulators
from silr_rl.domains.grid.series import Series, levers_and_series
from silr_rl.domains.grid.sources import load_net
from silr_rl.domains.power.levers import Lever, shorthand
from silr_rl.domains.power.plant import Wiring
from silr_rl.errors import InputError, brief, listing, located, unknown

BRANCH_ENDS = {"line": ("from_bus", "to_bus"), "trafo": ("hv_bus", "lv_bus"), "trafo3w": ("hv_bus", "mv_bus", "lv_bus")}
_NO_RATING = 99_999


class Branch(NamedTuple):
    """`limit` is in percent of its rating, and infinite if it has none. An `open` one carries no power through."""

    table: str
    row: int
    name: str
    buses: tuple[int, ...]
    limit: float
    open: bool

    @property
    def id(self) -> str:
        return f"{self.table}_{self.row}"


class Topology(NamedTuple):
    """The ids of a branch that is out, and of an open line that is closed in its place."""

    outage: str | None = None
    tie: str | None = None


class Flows(NamedTuple):
    """A row for each operating point, with NaN where there is no solution.

    A rated branch's loading is negative if active power flows towards its first bus. `losses_mw` includes shunts'.
    `reactive_levels` is what generators give, on a scale on which their limits are ±1. Only the optimiser reads it,
    and `loss_curvature`, which is that of `PowerFlow`, in MW.
    """

    voltage_pu: Array
    loading_percent: Array
    losses_mw: Array
    reactive_levels: Array
    loss_curvature: Callable[[], Array] | None = None

    @classmethod
    def joined(cls, parts: Sequence["Flows"], places: Sequence[Sequence[int]]) -> "Flows":
        """`places` has those of each part's points."""
        if len(parts) == 1:
            return parts[0]
        order, alike = np.concatenate(places).argsort(), len({part.reactive_levels.shape[1] for part in parts}) == 1
        parts = parts if alike else [part._replace(reactive_levels=part.reactive_levels[:, :0]) for part in parts]
        return cls._make([*(np.concatenate(tables)[order] for tables in [*zip(*parts, strict=True)][:-1]), None])


@dataclass(frozen=True, eq=False)
class Network:
    """`net` has no scaling, and no reactive limits on static generators: `injectors` and `levers` hold those.

    Attributes:
        saved_injectors: their tables as they were, with all that.
        elements: all that could be a control.
        controls: by the places of their levers, which come after those of the injectors.
    """

    net: Any
    description: Description
    injectors: list[Injector]
    saved_injectors: Mapping[str, Any]
    grouping: Grouping
    elements: list[Element]
    controls: Mapping[int, Control]
    regulators: list[Regulator]
    buses: list[int]
    branches: list[Branch]
    series: Series | None

    @cached_property
    def levers(self) -> list[Lever]:
        return [*self.grouping.levers, *(control.lever for control in self.controls.values())]

    @cached_property
    def taps(self) -> list[tuple[str, int]]:
        """The table and the row of each that a policy or a regulator moves."""
        levers = [each[:2] for control in self.controls.values() for each in control.elements if "trafo" in each.table]
        return [*dict.fromkeys(levers + [(each.table, row) for each in self.regulators for row in each.rows])]

    @property
    def step_hours(self) -> float:
        return (self.series.clock.step_minutes if self.series else self.description.step_minutes or 60) / 60

    @property
    def options(self) -> dict[str, Any]:
        return {key: self.net.user_pf_options.get(key, default) for key, default in OPTIONS.items()}

    @cached_property
    def nominal_power(self) -> Array:
        return np.array([injector.power for injector in self.injectors], complex)

    @cached_property
    def generators(self) -> list[int]:
        """The places of the injectors that hold a voltage."""
        return [place for place, injector in enumerate(self.injectors) if injector.table == "gen"]

    @cached_property
    def wiring(self) -> Wiring:
        net, live = self.net, {*self.buses}
        slacks = {*net.ext_grid.bus[net.ext_grid.in_service], *net.gen.bus[net.gen.in_service & net.gen.slack]}
        switched = [
            control.elements[0].row for control in self.controls.values() if control.elements[0].table == "switch"
        ]
        joins = net.switch[(net.switch.et == "b") & (net.switch.closed | net.switch.index.isin(switched))]
        links: dict[str, Any] = {f"switch_{row.Index}": (row.bus, row.element) for row in joins.itertuples()}
        links |= {f"impedance_{row.Index}": (row.from_bus, row.to_bus) for row in net.impedance.itertuples()}
        # A diagram's tree is made of the first links, so the open ones come last.
        links |= {branch.id: branch.buses for branch in sorted(self.branches, key=lambda branch: branch.open)}
        links |= {name: links.pop(name) for name in (f"switch_{row}" for row in joins.index[~joins.closed])}
        names = {each.id: each.name for each in self.elements if each.id in links and each.name == each.saved_name}
        return Wiring(
            self.buses,
            slacks=[bus for bus in self.buses if bus in slacks],
            links={name: ends for name, ends in links.items() if {*ends} <= live},
            limits={branch.id: branch.limit for branch in self.branches if branch.limit < np.inf},
            bands={bus: self.description.voltage_band or band_of(net, bus) for bus in self.buses if bus not in slacks},
            places=dict(_places(net)),
            names=names | {row.Index: name for row in net.bus.itertuples() if (name := text(row, "name"))},
        )

    @property
    def unrated(self) -> list[str]:
        """Branches with no rating, or with the number that pandapower's converters write for none, and impedances."""
        net, table = self.net, self.net.impedance
        ratings = {"line": net.line.max_i_ka, "trafo": net.trafo.sn_mva, "trafo3w": net.trafo3w.sn_hv_mva}
        branches = [b.id for b in self.branches if b.limit == np.inf or ratings[b.table][b.row] >= _NO_RATING]
        return branches + [f"impedance_{n}" for n in table.index[table.in_service & table.from_bus.isin(self.buses)]]

    def find_branch(self, name: object) -> Branch:
        return _find_branch(self.branches, name)

    def under(self, topology: Topology, positions: Sequence[float] = ()) -> Any:
        """The net, with the controls at these positions if any are given. It shares the tables that stay the same."""
        net = copy(self.net)
        for key in [key for key in net if key.startswith(("res_", "_pd2ppc"))]:  # pandapower writes into these
            net[key] = net[key].copy()
        cells: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)
        if topology.tie:
            cells["line", "in_service"][row := self.find_branch(topology.tie).row] = True
            on_tie = net.switch.index[(net.switch.et == "l") & (net.switch.element == row)]
            cells["switch", "closed"] |= dict.fromkeys(on_tie, True)
        for control, position in zip(self.controls.values(), positions, strict=False):
            for element in control.elements:
                cells[element.table, TABLES[element.table][1]][element.row] = position
        if topology.outage:
            branch = self.find_branch(topology.outage)
            cells[branch.table, "in_service"][branch.row] = False
        for (table, column), values in cells.items():
            kind = bool if column in ("closed", "in_service") else float
            net[table] = net[table].astype({column: kind})
            net[table].loc[[*values], column] = np.array([*values.values()], kind)
        return net


def load_network(description: Description, net: Any = None) -> Network:
    """`net` stands in for the one that the description names, and is changed."""
    net = load_net(description.network) if net is None else net
    with located(description.network):
        check_modelled(net)
        regulators = find_regulators(net)
    if description.voltage_band:
        net.bus[["min_vm_pu", "max_vm_pu"]] = description.voltage_band
    if description.enforce_q_lims is not None:
        net.user_pf_options["enforce_q_lims"] = description.enforce_q_lims
    marks = add_devices(net, description.devices)
    injectors, dark = find_injectors(net), unsupplied_buses(net)
    if stranded := [injector.name for injector in injectors if injector.bus in dark]:
        raise InputError(
            f"no branch leads from a slack to {listing(stranded, 5)}; connect it, or take it out of service"
        )
    grouping, series = levers_and_series(net, description, injectors, marks)
    with located("ratings_ka"):
        for name, amperes in description.ratings_ka.items():
            rows = net.line.index if name.lower() == "all" else _only_branch(find_branches(net, ["line"]), name).row
            net.line.loc[rows, "max_i_ka"] = amperes
    saved = {table: net[table].copy() for table in SIGNS}
    for table in SIGNS:
        net[table]["scaling"] = 1.0
    net.sgen[["min_q_mvar", "max_q_mvar"]] = np.nan
    net.pop("profiles", None)  # or every copy would take a year of them
    buses = [bus for bus in net.bus.index[net.bus.in_service].tolist() if bus not in dark]
    marks = add_capacitors(net, [entry for entry in description.devices if entry.kind in CONTROLS])
    elements = find_elements(net, {*buses}, regulators, [injector.name for injector in injectors])
    controls = dict(enumerate(find_controls(net, elements, marks, description.prices), len(grouping.levers)))
    branches = [branch for branch in find_branches(net) if {*branch.buses} & {*buses}]
    with located("scenarios: outage_of"):
        for name in description.scenarios.outage_of or ():
            _only_branch(branches, name)
    network = Network(
        net, description, injectors, saved, grouping, elements, controls, regulators, buses, branches, series
    )
    _check_settings(description, network.levers)
    for bus, (low, high) in network.wiring.bands.items():
        if low > high:
            raise InputError(f"{description.network}: bus {bus} has the voltage limits {low:g} to {high:g} p.u.")
    return network


def _check_settings(description: Description, levers: Sequence[Lever]) -> None:
    kinds = {lever.device.kind for lever in levers}
    for kind in sorted(description.prices.model_fields_set & {*CONTROLS} - kinds):
        raise InputError(f"prices: {kind} has no effect, since no device is of that kind")
    if description.radial and "switch" not in kinds:
        raise InputError("radial has no effect, since no device is a switch")
    devices = Counter(shorthand(device.name) for device in {lever.device for lever in levers})
    names = Counter(lever.name for lever in levers)
    for group in (entry.group for entry in description.devices if entry.group):
        if (
            max(devices[word := shorthand(group)], *(names[word + end] for end in ENDINGS.values())) > 1
            or word in TOOLS
        ):
            raise InputError(f"devices: the name {brief(group)} is taken; choose another for the group")


def _places(net: Any) -> Iterator[tuple[int, list[float]]]:
    for bus, geo in net.bus.get("geo", {}).items():
        with suppress(LookupError, TypeError, ValueError):  # coordinates are optional, and free in form
            point = (json.loads(geo) if isinstance(geo, str) else geo)["coordinates"]
            yield bus, [float(point[0]), float(point[1])]


def find_branches(net: Any, tables: Iterable[str] = BRANCH_ENDS) -> list[Branch]:
    opened, found = net.switch[~net.switch.closed], []
    for table in tables:
        switched = {*opened.element[opened.et == {"line": "l", "trafo": "t"}.get(table)]}
        for row in net[table].itertuples():
            limit = np.nan_to_num(getattr(row, "max_loading_percent", 100), nan=100, posinf=np.inf) or 100
            limit = float(limit) if table != "line" or 0 < row.max_i_ka < np.inf else np.inf
            buses = tuple(int(getattr(row, end)) for end in BRANCH_ENDS[table])
            is_open = not row.in_service or row.Index in switched
            found.append(Branch(table, int(row.Index), str(row.name), buses, limit, is_open))
    return found


def _find_branch(branches: list[Branch], name: object) -> Branch:
    """By its id, or else by its name. `id:line_3` and `name:line_3` say which of the two is meant."""
    given = str(name).strip().lower()
    for key in ("id", "name"):
        if len(found := [b for b in branches if getattr(b, key).lower() == given.removeprefix(f"{key}:")]) == 1:
            return found[0]
    raise unknown("branch", name, (branch.id for branch in branches))


def _only_branch(branches: list[Branch], name: str) -> Branch:
    found = _find_branch(branches, name)
    for other in (branch for branch in branches if branch.name.lower() == name.lower() and branch != found):
        raise InputError(
            f"{brief(name)} is the id of one branch and the name of {other.id}; write id:{name} or name:{name}"
        )
    return found
