"""The state of a network, and the powers that follow from it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.grid.network import Network, Topology
from silr_rl.domains.grid.newton import Complex
from silr_rl.domains.power.levers import CLOSED, RENEWABLE, Batteries, active_levers
from silr_rl.domains.power.plant import Reach

QUANTITIES = ("p_mw", "q_mvar", "vm_pu")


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


class Point(NamedTuple):
    """What a back end solves, with a column for each state; and the reach of levers and parts, with a row for each."""

    power: Complex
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
        self._by_quantity = [[n for n, part in enumerate(parts) if part.quantity == key] for key in QUANTITIES]
        self._edges, self._control_edges = (
            np.array([(lever.low, lever.high) for lever in levers], float).reshape(-1, 2).T[..., None]
            for levers in (parts, [control.lever for control in network.controls.values()])
        )
        self._is_switch = np.array([each.lever.quantity == CLOSED for each in network.controls.values()], bool)[:, None]
        self._tables = np.array([injector.table for injector in injectors])
        self._voltages = network.net.gen.vm_pu[[injectors[place].row for place in network.generators]].to_numpy()
        self._held = [network.generators.index(self.places[n]) for n in self._by_quantity[-1]]
        self._driven = [n for n in self._dispatched + self.batteries.places if series and series.drives(self.places[n])]
        self.scheduled = [*dict.fromkeys(self.grouping.lever_of[self._driven].tolist())]
        self._unrated = [n for n in self.renewables if parts[n].top_varies]
        cached = lru_cache(maxsize=max(16, 2**21 // max(1, len(injectors))))
        self.unset, self._resting = cached(self._unset), cached(self._parts_at_rest)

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
        """The top of each part. A renewable without a rating grows with all other generation."""
        tops = self._edges[1, :, 0].copy()
        tops[self._unrated] *= max(1.0, generation_scale)
        return np.asarray(tops.round(9))

    def available(self, conditions: Conditions) -> Numbers:
        offered = self.unset(conditions).real[self.places[self.renewables]]
        return tuple(offered.round(9).clip(0, self.ceilings(conditions.generation_scale)[self.renewables]).tolist())

    def _parts_at_rest(self, conditions: Conditions) -> Array:
        points = np.array([part.nominal for part in self.parts], float)
        points[self.renewables] = self.ceilings(conditions.generation_scale)[self.renewables]
        following = self._dispatched + self._driven
        points[following] = self.unset(conditions).real[self.places].round(9).clip(*self._edges[..., 0])[following]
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

    def at(self, state: GridState, time_step: int) -> GridState:
        """Under another row of the series."""
        conditions = state.conditions._replace(time_step=time_step)
        if self.scheduled:
            points, on_schedule = np.array(state.set_points), state.on_schedule
            if on_schedule is None:
                unset = points == self.schedule(state.conditions)
                on_schedule = tuple(n for n in self.scheduled if unset[n])
            points[[*on_schedule]] = self.schedule(conditions)[[*on_schedule]]
            state = state._replace(on_schedule=on_schedule, set_points=tuple(points.tolist()))
        return state._replace(conditions=conditions, available_mw=self.available(conditions))

    def point(self, states: Sequence[GridState]) -> Point:
        conditions, _, _, available, soc, *_, set_points = zip(*states, strict=True)
        power, (least, most) = np.array([*map(self.unset, conditions)]).T, self._edges.repeat(len(states), axis=2)
        demand = power[self.places[self.sheds]]
        most[self.renewables] = as_table(available).T
        most[self.sheds] = np.minimum(most[self.sheds], -demand.real).clip(min=0)
        least.T[:, self.batteries.places], most.T[:, self.batteries.places] = self.batteries.reach(as_table(soc))
        wanted, positions = np.split(as_table(set_points).T, [len(self.grouping.levers)])
        if len(wanted) < len(self.parts):
            edges = [self.grouping.gather(edge) for edge in (least, most)]
            reach, resting = [wanted.clip(*edges), *edges], np.array([*map(self._resting, conditions)]).T
            active = self.grouping.spread(reach[0], resting.clip(least, most), least, most)
        else:
            reach = [active := wanted.clip(least, most), least, most]
        p, q, vm = self._by_quantity
        power.real[self.places[p]], power.imag[self.places[q]] = active[p], active[q]
        power[self.places[self.sheds]] = demand * (1 + active[self.sheds] / np.where(demand.real, demand.real, 1))
        voltage = self._voltages[:, None].repeat(len(states), axis=1)
        voltage[self._held] = active[vm]
        if len(positions):
            controls = (positions, *np.where(self._is_switch, positions, self._control_edges))
            reach = [np.vstack(tables) for tables in zip(reach, controls, strict=True)]
        return Point(power, voltage, positions, Reach(*(table.T for table in reach)), Reach(active.T, least.T, most.T))
