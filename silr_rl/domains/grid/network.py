"""A checked network with its devices, branches and limits, and its forms under an outage."""

import json
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pandapower.topology import unsupplied_buses

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.checks import OPTIONS, check_modelled
from silr_rl.domains.grid.description import Description
from silr_rl.domains.grid.devices import SIGNS, Injector, add_devices, band_of, find_injectors
from silr_rl.domains.grid.series import Series, levers_and_series
from silr_rl.domains.grid.sources import load_net
from silr_rl.domains.power.levers import Lever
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
    """A column for each operating point, with NaN where there is no solution.

    A branch's loading is negative if active power flows towards its first bus. `losses_mw` includes shunts'.
    `reactive_levels` is what generators give, on a scale on which their limits are ±1. Only the optimiser reads it.
    """

    voltage_pu: Array
    loading_percent: Array
    losses_mw: Array
    reactive_levels: Array


@dataclass(frozen=True)
class Network:
    """`net` has no scaling, and no reactive limits on static generators: `injectors` and `levers` hold those."""

    net: Any
    description: Description
    injectors: list[Injector]
    levers: list[Lever]
    buses: list[int]
    branches: list[Branch]
    series: Series | None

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
        joins = net.switch[(net.switch.et == "b") & net.switch.closed]
        links: dict[str, Any] = {f"switch_{row.Index}": (row.bus, row.element) for row in joins.itertuples()}
        links |= {f"impedance_{row.Index}": (row.from_bus, row.to_bus) for row in net.impedance.itertuples()}
        # A diagram's tree is made of the first links, so the open ones come last.
        links |= {branch.id: branch.buses for branch in sorted(self.branches, key=lambda branch: branch.open)}
        return Wiring(
            self.buses,
            slacks=[bus for bus in self.buses if bus in slacks],
            links={name: ends for name, ends in links.items() if {*ends} <= live},
            limits={branch.id: branch.limit for branch in self.branches if branch.limit < np.inf},
            bands={bus: self.description.voltage_band or band_of(net, bus) for bus in self.buses if bus not in slacks},
            places=dict(_places(net)),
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

    def under(self, topology: Topology) -> Any:
        """A copy of the net. Raises InputError if the outage cuts a bus off."""
        net = deepcopy(self.net)
        if topology.tie:
            tie = self.find_branch(topology.tie)
            net.line.loc[tie.row, "in_service"] = True
            net.switch.loc[(net.switch.et == "l") & (net.switch.element == tie.row), "closed"] = True
        if topology.outage:
            branch = self.find_branch(topology.outage)
            net[branch.table].loc[branch.row, "in_service"] = False
            if lost := sorted(unsupplied_buses(net) & {*self.buses}):
                raise InputError(f"without {branch.id} nothing supplies bus {listing(lost, 5)}; name a `tie` that does")
        return net

    def restorations(self, outage: Branch) -> Iterator[Topology]:
        """The outage alone if every bus is still supplied, and otherwise with each tie that makes it so."""
        for tie in (None, *(branch.id for branch in self.branches if branch.open and branch.table == "line")):
            try:
                self.under(topology := Topology(outage.id, tie))
            except InputError:
                continue
            yield topology
            if tie is None:
                return


def load_network(description: Description) -> Network:
    net = load_net(description.network)
    with located(description.network):
        check_modelled(net)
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
    levers, series = levers_and_series(net, description, injectors, marks)
    with located("ratings_ka"):
        for name, amperes in description.ratings_ka.items():
            rows = net.line.index if name.lower() == "all" else _only_branch(_branches(net, ["line"]), name).row
            net.line.loc[rows, "max_i_ka"] = amperes
    for table in SIGNS:
        net[table]["scaling"] = 1.0
    net.sgen[["min_q_mvar", "max_q_mvar"]] = np.nan
    net.pop("profiles", None)  # or every copy would take a year of them
    buses = [bus for bus in net.bus.index[net.bus.in_service].tolist() if bus not in dark]
    branches = [branch for branch in _branches(net, BRANCH_ENDS) if {*branch.buses} & {*buses}]
    with located("scenarios: outage_of"):
        for name in description.scenarios.outage_of or ():
            _only_branch(branches, name)
    network = Network(net, description, injectors, levers, buses, branches, series)
    for bus, (low, high) in network.wiring.bands.items():
        if low > high:
            raise InputError(f"{description.network}: bus {bus} has the voltage limits {low:g} to {high:g} p.u.")
    return network


def _places(net: Any) -> Iterator[tuple[int, list[float]]]:
    for bus, geo in net.bus.get("geo", {}).items():
        with suppress(LookupError, TypeError, ValueError):  # coordinates are optional, and free in form
            point = (json.loads(geo) if isinstance(geo, str) else geo)["coordinates"]
            yield bus, [float(point[0]), float(point[1])]


def _branches(net: Any, tables: Any) -> list[Branch]:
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
