"""The state of a network, its form in a scenario file, and the powers that follow from it."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import (
    Array,
    Numbers,
    as_table,
    read_band,
    read_field,
    read_numbers,
    read_time_step,
    require_known,
)
from silr_rl.domains.grid.names import Names
from silr_rl.domains.grid.network import Network, Topology
from silr_rl.domains.grid.newton import Complex
from silr_rl.domains.power.levers import RENEWABLE, Batteries, active_levers
from silr_rl.domains.power.plant import Reach
from silr_rl.errors import InputError, brief, listing, located

QUANTITIES = ("p_mw", "q_mvar", "vm_pu")
MAX_SCALE = 100


class Conditions(NamedTuple):
    """What fixes the powers that no policy sets.

    Attributes:
        load_factors: on single loads, by their place.
        enforce_q_lims: overrides the network's setting.
    """

    time_step: int | None = None
    load_scale: float = 1.0
    generation_scale: float = 1.0
    load_factors: tuple[tuple[int, float], ...] = ()
    enforce_q_lims: bool | None = None


class GridState(NamedTuple):
    """The tuples of numbers follow the order of the renewables, the batteries and the levers.

    Attributes:
        on_schedule: once time moves, the levers that still follow the series, since no call has set them.
    """

    conditions: Conditions
    topology: Topology
    voltage_band: Numbers | None
    available_mw: Numbers
    soc_mwh: Numbers
    on_schedule: tuple[int, ...] | None
    set_points: Numbers


_KEYS = (*Conditions._fields, *Topology._fields, "voltage_band", "on_schedule", "available_mw", "soc_mwh", *QUANTITIES)


class Point(NamedTuple):
    """What a back end solves, with a column for each state, and the levers' reach, with a row for each."""

    power: Complex
    voltage_pu: Array
    reach: Reach


class States:
    def __init__(self, network: Network, batteries: Batteries) -> None:
        self.network, self.levers, self.batteries = network, network.levers, batteries
        injectors, series = network.injectors, network.series
        self.renewables, self.sheds, self._dispatched = (
            active_levers(self.levers, kinds) for kinds in (RENEWABLE, ["shed"], ["generator"])
        )
        places: dict[object, int] = {injector.id: place for place, injector in enumerate(injectors)}
        self.places = np.array([places[lever.device.id] for lever in self.levers], int)
        self.loads = [place for place, injector in enumerate(injectors) if injector.table == "load"]
        quantities = [lever.quantity for lever in self.levers]
        self._by_quantity = {key: [n for n, taken in enumerate(quantities) if taken == key] for key in QUANTITIES}
        self._edges = np.array([(lever.low, lever.high) for lever in self.levers]).reshape(-1, 2).T[..., None]
        self._tables = np.array([injector.table for injector in injectors])
        self._voltages = network.net.gen.vm_pu[[injectors[place].row for place in network.generators]].to_numpy()
        self._held = [network.generators.index(self.places[n]) for n in self._by_quantity["vm_pu"]]
        self._scheduled = [n for n in self._dispatched + batteries.places if series and series.drives(self.places[n])]
        self._unrated = [n for n in self.renewables if self.levers[n].top_varies]
        self.unset = lru_cache(maxsize=max(16, 2**21 // max(1, len(injectors))))(self._unset)

    def _unset(self, conditions: Conditions) -> Complex:
        """Each injector's power if no policy sets it."""
        series, step = self.network.series, conditions.time_step
        power = series.power(step) if series and step is not None else self.network.nominal_power.copy()
        power[self._tables == "load"] *= conditions.load_scale
        power[np.isin(self._tables, ("sgen", "gen"))] *= conditions.generation_scale
        for place, factor in conditions.load_factors:
            power[place] *= factor
        return power

    def ceilings(self, generation_scale: float) -> Array:
        """The top of each lever. A renewable without a rating grows with all other generation."""
        tops = self._edges[1, :, 0].copy()
        tops[self._unrated] *= max(1.0, generation_scale)
        return np.asarray(tops.round(9))

    def available(self, conditions: Conditions) -> Numbers:
        offered = self.unset(conditions).real[self.places[self.renewables]]
        return tuple(offered.round(9).clip(0, self.ceilings(conditions.generation_scale)[self.renewables]).tolist())

    def schedule(self, conditions: Conditions) -> Array:
        """Each lever's set-point if no call sets it."""
        points = np.array([lever.nominal for lever in self.levers])
        points[self.renewables] = self.ceilings(conditions.generation_scale)[self.renewables]
        powers = self.unset(conditions).real[self.places].round(9).clip(*self._edges[..., 0])
        for n in self._dispatched + self._scheduled:
            points[n] = self.levers[n].nearest(powers[n])
        return points

    def at(self, state: GridState, time_step: int) -> GridState:
        """Under another row of the series."""
        conditions = state.conditions._replace(time_step=time_step)
        if self._scheduled:
            points, on_schedule = np.array(state.set_points), state.on_schedule
            if on_schedule is None:
                unset = points == self.schedule(state.conditions)
                on_schedule = tuple(n for n in self._scheduled if unset[n])
            points[[*on_schedule]] = self.schedule(conditions)[[*on_schedule]]
            state = state._replace(on_schedule=on_schedule, set_points=tuple(points.tolist()))
        return state._replace(conditions=conditions, available_mw=self.available(conditions))

    def point(self, states: Sequence[GridState]) -> Point:
        conditions, _, _, available, soc, _, set_points = zip(*states, strict=True)
        power, (least, most) = np.array([*map(self.unset, conditions)]).T, self._edges.repeat(len(states), axis=2)
        demand = power[self.places[self.sheds]]
        most[self.renewables] = as_table(available).T
        most[self.sheds] = np.minimum(most[self.sheds], -demand.real).clip(min=0)
        least.T[:, self.batteries.places], most.T[:, self.batteries.places] = self.batteries.reach(as_table(soc))
        active = as_table(set_points).T.clip(least, most)
        p, q, vm = self._by_quantity.values()
        power.real[self.places[p]], power.imag[self.places[q]] = active[p], active[q]
        power[self.places[self.sheds]] = demand * (1 + active[self.sheds] / np.where(demand.real, demand.real, 1))
        voltage = self._voltages[:, None].repeat(len(states), axis=1)
        voltage[self._held] = active[vm]
        return Point(power, voltage, Reach(active.T, least.T, most.T))

    def load(self, fields: Mapping[str, Any]) -> GridState:
        def numbers(key: str, levers: Sequence[int], ranges: Sequence[Numbers], defaults: Sequence[float]) -> Numbers:
            return self._read_table(fields.get(key), key, self.places[levers].tolist(), ranges, defaults)

        require_known(fields, _KEYS)
        conditions, renewables = self._read_conditions(fields), self.renewables
        cells = [lever.device for lever in self.batteries.levers]
        ranges = [(lever.low, top) for lever, top in zip(self.levers, self.ceilings(MAX_SCALE).tolist(), strict=True)]
        available = numbers("available_mw", renewables, [ranges[n] for n in renewables], self.available(conditions))
        set_points = self.schedule(conditions)
        if fields.get("available_mw"):
            set_points[renewables] = np.maximum(self._edges[1, renewables, 0], available)
        for key, levers in self._by_quantity.items():
            set_points[levers] = numbers(key, levers, [ranges[n] for n in levers], set_points[levers].tolist())
        return GridState(
            conditions,
            self._read_topology(fields),
            read_band(fields, "voltage_band", 2, "in p.u., as in [0.95, 1.05]"),
            available,
            numbers("soc_mwh", self.batteries.places, [c.soc_range for c in cells], [c.nominal_mwh for c in cells]),
            self._read_on_schedule(fields),
            tuple(set_points.tolist()),
        )

    def by_name(self, given: Mapping[str, Any], places: Sequence[int] | None = None) -> dict[str, Any]:
        """A table of these elements, or of the loads, with any other name or id replaced by what a policy calls it."""
        among = {place: self.network.injectors[place] for place in (self.loads if places is None else places)}
        if given.keys() <= {injector.name for injector in among.values()}:
            return dict(given)
        words = [str(key).strip() for key in given]
        names, table = Names({place: injector.words for place, injector in among.items()}, words), {}
        for word, value in zip(words, given.values(), strict=True):
            if len(found := [among[place].name for place in names.find(word)] or [word]) > 1:
                raise InputError(f"{brief(word)} is the name of {listing(found, 5)}; use one of those")
            if found[0] in table:
                raise InputError(f"{found[0]} appears twice, once as {brief(word)}")
            table[found[0]] = value
        return table

    def dump(self, state: GridState) -> dict[str, Any]:
        def table(places: Sequence[int], values: Sequence[float]) -> dict[str, float]:
            return dict(zip(self._names(places), values, strict=True))

        factors = {self.network.injectors[place].name: factor for place, factor in state.conditions.load_factors}
        fields = {
            **state.conditions._replace(load_factors=factors)._asdict(),  # type: ignore[arg-type]
            **state.topology._asdict(),
            "voltage_band": state.voltage_band and list(state.voltage_band),
            "available_mw": table(self.renewables, state.available_mw),
            "soc_mwh": table(self.batteries.places, state.soc_mwh),
            "on_schedule": None if state.on_schedule is None else self._names(state.on_schedule),
            **{key: table(levers, [state.set_points[n] for n in levers]) for key, levers in self._by_quantity.items()},
        }
        return {key: value for key, value in fields.items() if value not in (None, {})}

    def _names(self, places: Sequence[int]) -> list[str]:
        return [self.levers[n].device.name for n in places]

    def _read_table(
        self, given: Any, key: str, places: Sequence[int], ranges: Sequence[Numbers], defaults: Sequence[float]
    ) -> Numbers:
        if isinstance(given, Mapping):
            with located(key):
                given = self.by_name(given, places)
        return read_numbers({key: given}, key, [self.network.injectors[n].name for n in places], ranges, defaults)

    def _read_on_schedule(self, fields: Mapping[str, Any]) -> tuple[int, ...] | None:
        if (given := fields.get("on_schedule")) is None:
            return None
        names = self._names(self._scheduled)
        if not isinstance(given, list) or any(name not in names for name in given):
            raise InputError(f"on_schedule: expected a list of devices that have a column, found {brief(given)}")
        return tuple(n for n, name in zip(self._scheduled, names, strict=True) if name in given)

    def _read_conditions(self, fields: Mapping[str, Any]) -> Conditions:
        def scale(key: str) -> float:
            return 1.0 if fields.get(key) is None else read_field(fields, key, 0, MAX_SCALE)

        factors, series = (), self.network.series
        if series is None and fields.get("time_step") is not None:
            raise InputError("time_step: this network has no time series")
        step = read_time_step(fields, range(len(series.values))) if series else None
        if given := fields.get("load_factors"):
            loads = self.loads
            read = self._read_table(given, "load_factors", loads, [(0, MAX_SCALE)] * len(loads), [1.0] * len(loads))
            factors = tuple((place, factor) for place, factor in zip(loads, read, strict=True) if factor != 1)  # type: ignore[assignment]
        if not isinstance(enforce := fields.get("enforce_q_lims"), bool | None):
            raise InputError(f"enforce_q_lims: expected true or false, found {enforce!r:.60}")
        return Conditions(step, scale("load_scale"), scale("generation_scale"), factors, enforce)

    def _read_topology(self, fields: Mapping[str, Any]) -> Topology:
        ids = {}
        for key, wanted in (("outage", "a branch that is in service"), ("tie", "a line that is open")):
            if fields.get(key) is not None:
                with located(key):
                    branch = self.network.find_branch(fields[key])
                    if branch.open != (key == "tie") or (key == "tie" and branch.table != "line"):
                        raise InputError(f"must be {wanted}, and {branch.id} is not")
                ids[key] = branch.id
        return Topology(**ids)
