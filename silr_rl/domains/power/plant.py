"""A grid as physics: what a simulator has to supply, and the readings that follow from that."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.diagrams import Change, Diagram
from silr_rl.domains.fields import Array, as_table
from silr_rl.domains.power import wording
from silr_rl.domains.power.levers import CLOSED, POSITION, Batteries, Lever
from silr_rl.domains.power.mentions import Mentions
from silr_rl.domains.power.restrictions import Restriction
from silr_rl.domains.power.switching import Closed, Switchgear, Switching
from silr_rl.domains.power.variants import Variants, set_points_of, settings_of, with_rows
from silr_rl.domains.protocol import Domain, Inspection
from silr_rl.errors import InputError
from silr_rl.verifier.violations import Limits, ViolationState

# In the penalty, 0.01 p.u. of voltage weighs as much as 1% of loading.
VOLTAGE_WEIGHT = 100
CRITICAL_LOADING_PERCENT = 20.0
CRITICAL_VOLTAGE_PU = 0.05
_PASS = 15_000  # readings at a time, so that their tables stay in the processor's cache
_KNOWN_LIMITS = 8


@dataclass(frozen=True)
class Wiring:
    """
    Attributes:
        links: the buses of all that joins buses: lines, transformers and closed switches.
        limits: of the links that are judged, in percent of their ratings.
        bands: of the buses that are judged, in p.u. Those are all but the slacks.
        places: where buses lie, if that is known.
        names: what the operator calls links and buses, where that is not their id.
    """

    buses: Sequence[int]
    slacks: Sequence[int]
    links: Mapping[str, Sequence[int]]
    limits: Mapping[str, float]
    bands: Mapping[int, Sequence[float]]
    places: Mapping[Hashable, Sequence[float]] = field(default_factory=dict)
    names: Mapping[Hashable, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Solution:
    """A row for each state, with NaN where there is no solution. Columns follow the wiring's `limits` and `bands`.

    Attributes:
        loading_percent: negative if active power flows towards a branch's first bus.
        cost: of one step.
        slack_pu: the voltages of the slacks.
        curvature: the cost's second derivatives along the ways from the first state to the others, if it bends much.
        penalty: P, from each state's summed overloads and its summed distances outside the bands.
    """

    loading_percent: Array
    voltage_pu: Array
    cost: Array
    slack_pu: Array | float = 1.0
    curvature: Callable[[], Array] | None = None
    penalty: Callable[[Array, Array], Array] = lambda overload, outside: overload + VOLTAGE_WEIGHT * outside

    def readings(self) -> Array:
        return np.concatenate([abs(self.loading_percent), self.voltage_pu], axis=1)

    def penalise(self, severity: Array) -> Array:
        branches = self.loading_percent.shape[1]
        return self.penalty(severity[:, :branches].sum(axis=1), severity[:, branches:].sum(axis=1))


class Reach(NamedTuple):
    """What each lever gives at present, and how far the weather, the demand or the charge lets it go."""

    now: Array
    least: Array
    most: Array


class Plant(Domain[Any]):
    """A grid that solves batches of states. Tables have a row for each state.

    A state is a named tuple with the fields `voltage_band`, which is one band for all buses or None, `soc_mwh`, and
    last `set_points`, in the order of the levers. If the plant has controls, `operated_from` says where each stood
    when the episode or the tick began.

    Attributes:
        cost_digits: the places to which a reading's cost is rounded, so that the solver's noise ranks no calls.
        controls: the places of the levers of taps, capacitors and switches.
        restriction: what its baselines keep within. `reach` and `solve` are physics, and ignore it.
    """

    cost_digits: int | None = None
    restriction = Restriction()

    def __init__(self, wiring: Wiring, levers: Sequence[Lever], step_hours: float) -> None:
        self.wiring, self.levers, self.batteries = wiring, levers, Batteries(levers, step_hours)
        self.devices = [*{lever.device.name: lever.device for lever in levers}.values()]
        self.controls = [n for n, lever in enumerate(levers) if lever.quantity in (POSITION, CLOSED)]
        self.switches = [n for n in self.controls if levers[n].quantity == CLOSED]
        self.elements = [*(f"loading/{name}" for name in wiring.limits), *(f"voltage/{bus}" for bus in wiring.bands)]
        # The lower and the upper limit of each element. A branch may be loaded either way.
        self.limits = np.array([*((-limit, limit) for limit in wiring.limits.values()), *wiring.bands.values()]).T
        self._is_branch = np.arange(len(self.elements)) < len(wiring.limits)
        self._critical = np.where(self._is_branch, CRITICAL_LOADING_PERCENT, CRITICAL_VOLTAGE_PU)
        self._known_limits: dict[Hashable, Limits] = {}

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.devices, self.wiring.names)

    @abstractmethod
    def solve(self, states: Sequence[Any]) -> Solution: ...

    @abstractmethod
    def reach(self, states: Sequence[Any]) -> Reach: ...

    def top(self, state: Any, n: int) -> float:
        """The highest legal set-point of a lever whose top varies."""
        return self.levers[n].high

    def with_set_point(self, state: Any, n: int, value: float) -> Any:
        points = list(state.set_points)
        points[n] = value
        return tuple.__new__(type(state), (*state[:-1], tuple(points)))  # `_replace` is several times slower

    def moved(self, state: Any, moves: Mapping[int, float]) -> Any:
        for n, value in moves.items():
            state = self.with_set_point(state, n, value)
        return state

    def scheduled(self, state: Any) -> Any:
        """With each lever where it would stand if no call had set it."""
        points = [*self.schedule(state)]
        for place, n in enumerate(self.controls):
            points[n] = state.operated_from[place]
        for n in self.restriction.locked:
            points[n] = state.set_points[n]
        for n in [n for n, _, _ in self.restriction.bounds] + [n for n, _ in self.restriction.reserves]:
            points[n] = self.levers[n].nearest(self.reach_of(state._replace(set_points=tuple(points))).now[n].item())
        return state._replace(set_points=tuple(points))

    def schedule(self, state: Any) -> Sequence[float]:
        return [lever.nominal for lever in self.levers]

    def operated(self, states: Sequence[Any]) -> Array:
        """By how many steps each control stands from where it began."""
        if not self.controls:
            return np.empty((len(states), 0))
        began = as_table([state.operated_from for state in settings_of(states)])
        return np.asarray(set_points_of(states)[:, self.controls] - began)

    def operating_cost(self, states: Sequence[Any]) -> Array:
        """A part of the cost that `solve` gives."""
        if not self.controls:
            return np.zeros(len(states))
        return np.asarray(abs(self.operated(states)) @ [self.levers[n].price for n in self.controls])

    def switchgear(self, state: Any) -> Switchgear:
        """Only a plant with switches needs it."""
        raise NotImplementedError

    def closed(self, state: Any) -> Closed:
        return frozenset(n for n in self.switches if state.set_points[n])

    def switchings(self, state: Any) -> Sequence[Switching]:
        legal = self.switchgear(state).switchings(self.closed(state)) if self.switches else ()
        return [switching for switching in legal if self.restriction.locked.isdisjoint(switching)]

    def demand_mw(self, state: Any, n: int) -> float:
        """That of a lever's load, before any is shed."""
        return float(self.reach_of(state).most[n])

    def battery_mw(self, states: Sequence[Any]) -> Array:
        return self.given(states)[:, self.batteries.places]

    def stored(self, state: Any) -> dict[int, tuple[float, float]]:
        """By the lever of each battery that follows no series: the MWh that it can give, and those of its range."""
        cells = self.batteries
        held = zip(cells.places, state.soc_mwh - cells.empty, cells.full - cells.empty, strict=True)
        return {n: (float(mwh), float(whole)) for n, mwh, whole in held}

    def given(self, states: Sequence[Any]) -> Array:
        """What each lever really gives, which takes no power flow."""
        return self.reach(states).now

    def open_branches(self, state: Any) -> list[str]:
        return []

    def unrated_branches(self, state: Any) -> list[str]:
        """Those whose overloads cannot be seen."""
        return []

    def why_unsolved(self, state: Any) -> str:
        return "the power flow has no solution in this state"

    def limits_of(self, states: Sequence[Any]) -> Array:
        """The elements' lower and upper limits, as two tables. Each may have one row for all states."""
        limits, states = self.limits[:, None], settings_of(states)
        if banded := [row for row, state in enumerate(states) if state.voltage_band]:
            limits, bands = limits.repeat(len(states), 1), [states[row].voltage_band for row in banded]
            limits[:, banded, len(self.wiring.limits) :] = as_table(bands).T[..., None]
        return self.restriction.tightened(limits) if self.restriction.limits else limits

    def read(self, states: Sequence[Any]) -> list[ViolationState]:
        size = max(1, _PASS // len(self.elements))
        return [found for first in range(0, len(states), size) for found in self._read(states[first : first + size])]

    def _read(self, states: Sequence[Any]) -> list[ViolationState]:
        solution = self.solve(states)
        cost = solution.cost if self.cost_digits is None else solution.cost.round(self.cost_digits)
        return self._limits(states).measure(solution.readings(), solution.penalise, cost)

    def severities(self, states: Sequence[Any]) -> tuple[Array, Array]:
        """What `read` gives of them, as a table, and the penalties. Where there is no solution, both have NaN."""
        solution = self.solve(states)
        severity = self._limits(states).severities(solution.readings())
        return severity, solution.penalise(severity)

    def _limits(self, states: Sequence[Any]) -> Limits:
        if len(bands := {state.voltage_band for state in settings_of(states)}) > 1:
            return self._limits_for(states)
        if (limits := self._known_limits.get(key := (*bands, self.restriction.limits))) is None:
            limits = self._limits_for(settings_of(states)[:1])
            self._known_limits = dict([*self._known_limits.items(), (key, limits)][-_KNOWN_LIMITS:])
        return limits

    def _limits_for(self, states: Sequence[Any]) -> Limits:
        low, high = self.limits_of(states)
        return Limits(self.elements, np.where(self._is_branch, -np.inf, low), high, self._critical)

    def levels(self, states: Sequence[Any], solution: Solution) -> Array:
        """Each element on a scale on which its limits are ±1, with a row for each state."""
        low, high = self.limits_of(states)
        values = np.hstack([solution.loading_percent, solution.voltage_pu])
        return np.asarray((2 * values - low - high) / np.maximum(high - low, 1e-9))

    def reach_of(self, state: Any) -> Reach:
        """Within the restriction."""
        now, least, most = reach = self.reach([state])
        if any(self.restriction):
            least, most = self.restriction.ranges(self, [state], reach)
            now = now.clip(least, most)
        return Reach(now[0], least[0], most[0])

    def probed(self, state: Any, reach: Reach, share: float) -> tuple[Variants, list[int], Array]:
        """`with_rows` for `reach.now`, and then for each lever in turn moved a little; and the sizes of those moves.

        A lever moves by a whole step or by a share of its range, and inwards, since devices clip.
        """
        now, least, most = reach
        steps = np.array([lever.step for lever in self.levers]) * (least < most)
        moves = np.where(now > (least + most) / 2, -1, 1) * np.where(steps, steps, share * (most - least))
        return *with_rows(state, np.vstack([now, now + np.diag(moves)])), moves

    def diagram(self, state: Any) -> Diagram:
        wiring, slack = self.wiring, min(self.wiring.slacks)
        devices = [(bus, "slack") for bus in wiring.slacks]
        devices += [(device.bus, device.name) for device in self.devices if not device.branches]
        labels = {link: wiring.names[link] for link in wiring.links if link in wiring.names}
        return Diagram(wiring.buses, wiring.links, devices, wiring.places, slack, self.open_branches(state), labels)

    def changes(self, before: Any, after: Any) -> list[Change]:
        return [*wording.changes(self, before, after)]

    def readings(self, state: Any, elements: Sequence[str]) -> dict[str, str]:
        solution, (low, high) = self.solve([state]), self.limits_of([state])[:, 0]
        values = np.hstack([solution.loading_percent, solution.voltage_pu])[0]
        return {
            self.elements[n]: wording.reading(values[n], low[n], high[n], is_branch=self._is_branch[n])
            for n in map(self.elements.index, elements)
            if np.isfinite(values[n])
        }

    def inspect(self, state: Any) -> Inspection:
        wiring, solution = self.wiring, self.solve([state])
        if np.isnan(solution.cost[0]):
            raise InputError(self.why_unsolved(state))
        slack_pu = np.broadcast_to(solution.slack_pu, (1, len(wiring.slacks)))
        solved = np.hstack([slack_pu, solution.voltage_pu])[0].tolist()
        voltages = dict(zip((*wiring.slacks, *wiring.bands), solved, strict=True))
        loadings = dict(zip(wiring.limits, abs(solution.loading_percent[0]).tolist(), strict=True))
        unrated = self.unrated_branches(state)
        for name in self.open_branches(state):
            if not loadings.get(name):  # a line that is open at one end still carries its charging current
                loadings.pop(name, None)
                unrated = [other for other in unrated if other != name]
        tables = {
            "voltage_pu": {str(bus): voltages[bus] for bus in wiring.buses},
            "loading_percent": loadings | {name: loadings.get(name) or None for name in unrated},
        }
        return Inspection(tables, unrated)
