"""The state of a network, and the powers that follow from it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.grid.network import Network, Topology
from silr_rl.domains.power.levers import CLOSED, RENEWABLE, Batteries, Lever, active_levers
from silr_rl.domains.power.plant import Reach
from silr_rl.domains.power.variants import set_points_of, settings_of

QUANTITIES = ("p_mw", "q_mvar", "vm_pu")


class Conditions(NamedTuple):
    """What fixes the powers that no policy sets.

    Attributes:
        load_factors: on single loads, by their place.
        enforce_q_lims: overrides the network's setting.
        forecast: stands in for the time step's row of the series. No scenario has one.
    """

    time_step: int | None = None
    load_scale: float = 1.0
    generation_scale: float = 1.0
    load_factors: tuple[tuple[int, float], ...] = ()
    enforce_q_lims: bool | None = None
    forecast: Numbers = ()


class GridState(NamedTuple):
    """The tuples of numbers follow the order of the renewables, the batteries, the controls and the levers.

    Attributes:
        on_schedule: once time moves, the levers that still follow the series, since no call has set them.
    """

    conditions: Conditions
    topology: Topology
    voltage_band: Numbers | None
    available_mw: Numbers
    soc_mwh: Numbers
    on_schedule: tuple[int, ...] | None
    operated_from: Numbers
    set_points: Numbers


# The conditions, the renewables' available power, and the charges.
_Situation = tuple[Conditions, Numbers, Numbers]


class Point(NamedTuple):
    """What a back end solves, and the reach of levers and of parts. Each table has a row for each state."""

    power: Array
    voltage_pu: Array
    positions: Array
    reach: Reach
    parts: Reach


class States:
    """It works on the parts of levers, each of which belongs to one injector. Only set-points are those of levers."""

    def __init__(self, network: Network) -> None:
        self.network, self.grouping, injectors, series = network, network.grouping, network.injectors, network.series
        self.parts = parts = self.grouping.parts
        self.batteries = Batteries(parts, network.step_hours)
        self.renewables, self.sheds, self._dispatched = (
            active_levers(parts, kinds) for kinds in (RENEWABLE, ["shed"], ["generator"])
        )
        places: dict[object, int] = {injector.id: place for place, injector in enumerate(injectors)}
        self.places = np.array([places[part.device.id] for part in parts], int)
        self.loads = [place for place, injector in enumerate(injectors) if injector.table == "load"]
        controls = [control.lever for control in network.controls.values()]
        self._edges, self._control_edges = _edges(parts), _edges(controls)[:, None]
        self._is_switch = np.array([lever.quantity == CLOSED for lever in controls], bool)
        self._tables = np.array([injector.table for injector in injectors])
        self._voltages = network.net.gen.vm_pu[[injectors[place].row for place in network.generators]].to_numpy(float)[
            None
        ]
        others = [n for n, part in enumerate(parts) if part.device.kind != "shed"]
        p, q, vm = ([n for n in others if parts[n].quantity == key] for key in QUANTITIES)
        held = [network.generators.index(self.places[n]) for n in vm]
        # The parts that set active powers, reactive ones, voltages and shedding, each with the columns that it sets.
        wires = (p, self.places[p]), (q, self.places[q]), (vm, held), (self.sheds, self.places[self.sheds])
        self._wires = [[*np.array(wire, int)] for wire in wires]
        self._driven = [n for n in self._dispatched + self.batteries.places if series and series.drives(self.places[n])]
        self.scheduled = [*dict.fromkeys(self.grouping.lever_of[self._driven].tolist())]
        self._unrated = [n for n in self.renewables if parts[n].top_varies]
        cached = lru_cache(maxsize=max(16, 2**21 // max(1, len(injectors))))
        self.unset, self._resting = cached(self._unset), cached(self._parts_at_rest)
        self._frame = lru_cache(maxsize=16)(self._frames)

    def _unset(self, conditions: Conditions) -> Array:
        """Each injector's power if no policy sets it."""
        series, step = self.network.series, conditions.time_step
        power = self.network.nominal_power.copy()
        if series and step is not None:
            power = series.power(np.asarray(conditions.forecast or series.values[step]))
        power[self._tables == "load"] *= conditions.load_scale
        power[np.isin(self._tables, ("sgen", "gen"))] *= conditions.generation_scale
        for place, factor in conditions.load_factors:
            power[place] *= factor
        return power

    def ceilings(self, generation_scale: float) -> Array:
        """The top of each part. A renewable without a rating grows with all other generation."""
        tops = self._edges[1].copy()
        tops[self._unrated] *= max(1.0, generation_scale)
        return np.asarray(tops.round(9))

    def available(self, conditions: Conditions) -> Numbers:
        offered = self.unset(conditions).real[self.places[self.renewables]]
        return tuple(offered.round(9).clip(0, self.ceilings(conditions.generation_scale)[self.renewables]).tolist())

    def _parts_at_rest(self, conditions: Conditions) -> Array:
        points = np.array([part.nominal for part in self.parts], float)
        points[self.renewables] = self.ceilings(conditions.generation_scale)[self.renewables]
        following = self._dispatched + self._driven
        points[following] = self.unset(conditions).real[self.places].round(9).clip(*self._edges)[following]
        return points

    def schedule(self, conditions: Conditions, caps: Sequence[float] | None = None) -> Array:
        """Each lever's set-point if no call sets it, with the controls as saved. `caps` replaces the renewables'."""
        parts = self._resting(conditions).copy()
        if caps is not None:
            parts[self.renewables] = caps
        powers = (lever.nearest(value) for lever, value in zip(self.grouping.levers, self.gathered(parts), strict=True))
        return np.array([*powers, *(control.lever.nominal for control in self.network.controls.values())], float)

    def gathered(self, parts: Array) -> list[float]:
        """A group's sum is rounded as its lever's range is."""
        is_grouped = len(self.parts) > len(self.grouping.levers)
        return (self.grouping.gather(parts).round(9) if is_grouped else parts).tolist()  # type: ignore[no-any-return]

    def at(self, state: GridState, time_step: int, forecast: Numbers = ()) -> GridState:
        """Under another row of the series."""
        conditions = state.conditions._replace(time_step=time_step, forecast=forecast)
        if self.scheduled:
            points, on_schedule = np.array(state.set_points), state.on_schedule
            if on_schedule is None:
                unset = points == self.schedule(state.conditions)
                on_schedule = tuple(n for n in self.scheduled if unset[n])
            points[[*on_schedule]] = self.schedule(conditions)[[*on_schedule]]
            state = state._replace(on_schedule=on_schedule, set_points=tuple(points.tolist()))
        return state._replace(conditions=conditions, available_mw=self.available(conditions))

    def point(self, states: Sequence[GridState]) -> Point:
        situations = [(state.conditions, state.available_mw, state.soc_mwh) for state in settings_of(states)]
        if situations.count(situations[0]) == len(situations):  # as in a search, where only the set-points differ
            power, per_mw, least, most, resting = [table.repeat(len(states), 0) for table in self._frame(situations[0])]
        else:
            power, per_mw, least, most, resting = self._frames(*situations)
        set_to, count = set_points_of(states), len(self.grouping.levers)
        wanted, positions = set_to[:, :count], set_to[:, count:]
        if count < len(self.parts):
            edges = [self.grouping.gather(edge.T) for edge in (least, most)]
            levers = [wanted.T.clip(*edges), *edges]
            active, reach = self.grouping.spread(levers[0], resting.T, least.T, most.T).T, [each.T for each in levers]
        else:
            reach = [active := np.minimum(np.maximum(wanted, least), most), least, most]
        (p, p_at), (q, q_at), (vm, vm_at), (shed, shed_at) = self._wires
        voltage = self._voltages.repeat(len(states), axis=0)
        for table, parts, at in ((power.real, p, p_at), (power.imag, q, q_at), (voltage, vm, vm_at)):
            if len(parts):
                table[:, at] = active.take(parts, axis=1)
        if len(shed):
            power[:, shed_at] += active.take(shed, axis=1) * per_mw
        if positions.size:
            controls = (positions, *np.where(self._is_switch, positions, self._control_edges))
            reach = [np.hstack(tables) for tables in zip(reach, controls, strict=True)]
        return Point(power, voltage, positions, Reach(*reach), Reach(active, least, most))

    def _frames(self, *situations: _Situation) -> tuple[Array, ...]:
        """What no set-point changes: the powers, what a MW of shedding adds to them, and the parts' reach and rest."""
        conditions, available, soc = zip(*situations, strict=True)
        power, (least, most) = np.array([*map(self.unset, conditions)]), self._edges[:, None].repeat(len(soc), axis=1)
        demand = power[:, self.places[self.sheds]]
        most[:, self.renewables] = as_table(available)
        most[:, self.sheds] = np.minimum(most[:, self.sheds], -demand.real).clip(min=0)
        least[:, self.batteries.places], most[:, self.batteries.places] = self.batteries.reach(as_table(soc))
        is_grouped = len(self.grouping.levers) < len(self.parts)
        resting = np.clip([*map(self._resting, conditions)], least, most) if is_grouped else least[:, :0]
        return power, demand / np.where(demand.real, demand.real, 1), least, most, resting


def _edges(levers: Sequence[Lever]) -> Array:
    return np.array([(lever.low, lever.high) for lever in levers], float).reshape(-1, 2).T
