"""The power domain: levers of every kind, and two families of limits, branch loading and bus voltage.

Trained policies depend on every word and every name that it shows them. None of that is a result of search.
"""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.power import tools
from silr_rl.domains.power.briefing import write_briefing
from silr_rl.domains.power.levers import CLOSED, RENEWABLE, Device, Lever, shorthand
from silr_rl.domains.power.optimum import Candidate, optimise
from silr_rl.domains.power.plant import Plant, Reach, Wiring
from silr_rl.domains.power.relief import NOISE, Meters, leverage, relieve
from silr_rl.domains.power.restrictions import Restriction
from silr_rl.domains.power.settings import search_settings
from silr_rl.domains.power.slopes import measure_switchings
from silr_rl.domains.power.switching import Switching, after
from silr_rl.domains.protocol import Shorthand
from silr_rl.domains.set_points import legal_number, shown_severity
from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.verifier import Call, InvalidCall, ViolationState, by_family

LEVERS_PER_ELEMENT = 4
# Past this many lines or devices, the task leaves their lists out.
MAX_LISTED = 20
_PROBE = 1e-3  # of a lever's range

_LEGEND = """\
Positive power is injected, so a battery charges at a negative set-point. The p_mw of a renewable is a cap on its \
output, and that of a load is the power to shed.
The state lists the levers that can still relieve a violation: a device's name stands for its p_mw, with _q for its \
q_mvar, and with _v for its vm_pu. `now` is what it gives, and `min` and `max` how far it can go at present. \
Then come the worst violations, each with those levers, the strongest first. `line_3 +20%` is loaded 20% above its \
limit, and `bus 4 low 0.01` is 0.01 p.u. below its band. Injecting active or reactive power raises nearby voltages."""


class PowerDomain(Plant):
    """The calls, the prompt, the features and the baselines of any plant.

    Attributes:
        digits: the decimal places of the set-points that `rule` writes.
        units: what a refusal calls a quantity, if not by its argument.
    """

    instructions = "Clear the violations. Make one call to a listed lever, as in name(number)."
    digits = 5
    units: Mapping[str, str] = {}
    rows_per_family = 6
    no_lever = "no lever"

    def __init__(self, wiring: Wiring, levers: Sequence[Lever], step_hours: float) -> None:
        super().__init__(wiring, levers, step_hours)
        # By each word for a device, its levers by quantity. A name comes last, so that it wins over another's id.
        self._by_word: dict[str, dict[str, int]] = {}
        words = [(str(lever.device.id), shorthand(lever.device.name), lever.device.name) for lever in levers]
        for names in zip(*words, strict=True):
            for n, name in enumerate(names):
                self._by_word.setdefault(name.lower(), {})[levers[n].quantity] = n
        offered = [n for n, lever in enumerate(levers) if lever.offered_to == "all"]
        self._calls = {levers[n].name: [self.call({n: value}) for value in levers[n].listed] for n in offered}
        self._varying = [n for n in offered if levers[n].top_varies]
        self.tools, self._restricted = self._tools(), lru_cache(maxsize=256)(self._restrict)
        self._tool_names, self._tool_of = {tool["name"] for tool in self.tools}, [*map(tools.tool_of, levers)]
        self._begin_caches()

    def _begin_caches(self) -> None:
        self._optimum = lru_cache(maxsize=4096)(self.optimum)
        self._briefing = lru_cache(maxsize=128)(partial(write_briefing, self, self.call))  # for a prompt and its move

    def under(self, restriction: Restriction) -> "PowerDomain":
        """The same plant, whose baselines and briefing keep within a restriction."""
        return self._restricted(restriction) if any(restriction) else self

    def _restrict(self, restriction: Restriction) -> "PowerDomain":
        restricted = copy(self)
        restricted.restriction = restriction
        restricted._begin_caches()
        return restricted

    @cached_property
    def task(self) -> str:
        def row(device: Device) -> str:
            if device.kind == "switch":
                return f"- {shorthand(device.name)}, switch, on {device.branches[0]}"
            ranges = (
                f"{lever.quantity} {lever.low:g} to {lever.high:g}" + f" in steps of {lever.step:g}" * bool(lever.step)
                for lever in map(self.levers.__getitem__, self.levers_of(device.name))
            )
            return f"- {device.name}, {device.kind}, at bus {device.bus}: {', '.join(ranges)}"

        devices, buses = self.devices, self.wiring.buses
        listed = "\n".join(map(row, devices)) if len(devices) <= MAX_LISTED else f"- {len(devices)} devices"
        taken = {lever.quantity for lever in self.levers}
        legend = _LEGEND + "".join(text for quantity, text in tools.LEGENDS.items() if quantity in taken)
        return f"You operate an electricity grid of {len(buses)} buses. You control:\n{listed}\n{legend}"

    @cached_property
    def shorthands(self) -> dict[str, Shorthand]:
        return tools.shorthands(self.levers)

    def moves(self, arguments: Mapping[str, Any]) -> dict[int, object]:
        """The levers that a call sets, each with its unchecked value. Raises InvalidCall."""
        name = arguments.get("device")
        if not isinstance(name, str) or not (taken := self._by_word.get(name.lower())):
            raise InvalidCall("there is no such device to set")
        given = {taken.get(key, -1): value for key, value in arguments.items() if key != "device" and value is not None}
        if not given or -1 in given:
            raise InvalidCall(f"this device takes {' or '.join(taken)}")
        return given

    def call(self, moves: Mapping[int, float], set_points: Numbers = ()) -> Call:
        """The call that moves these levers, and leaves the others at their `set_points`."""
        return tools.call_for(self.levers, moves)

    def apply(self, state: Any, call: Call) -> Any:
        if call.name not in self._tool_names:
            raise InvalidCall("there is no such tool")
        if call.name == tools.SWITCH_TOOL:
            return self._switch(state, call.arguments)
        for n, given in self.moves(call.arguments).items():
            if self._tool_of[n] != call.name:
                raise InvalidCall(f"this device takes the tool {self._tool_of[n]}")
            lever = self.levers[n]
            unit = self.units.get(lever.quantity, lever.quantity)
            value = legal_number(given, lever.low, self.top(state, n) if lever.top_varies else lever.high, unit)
            if lever.step and lever.is_between_steps(value):
                raise InvalidCall(f"{unit} must be a multiple of {lever.step:g}, from {lever.low:g} to {lever.high:g}")
            state = self.with_set_point(state, n, lever.nearest(value) if lever.step else value)
        return state

    def _switch(self, state: Any, arguments: Mapping[str, Any]) -> Any:
        named = {verb: name for verb, name in arguments.items() if name is not None}
        if not named or not named.keys() <= tools.VERBS.keys():
            raise InvalidCall("name a switch to close, one to open, or both")
        switching = {}
        for verb, name in named.items():
            if (n := self._by_word.get(str(name).lower(), {}).get(CLOSED)) is None:
                raise InvalidCall(f"there is no such switch to {verb}")
            switching[n] = tools.VERBS[verb]
        if len(switching) < len(named):
            raise InvalidCall("a transfer takes two different switches")
        if refusal := self.switchgear(state).refusal(closed := self.closed(state), after(closed, switching)):
            raise InvalidCall(refusal)
        return self.moved(state, switching)

    def calls(self, state: Any) -> Mapping[str, Sequence[Call]]:
        self._require_levers()
        calls = dict(self._calls)
        for n in self._varying:
            lever = self.levers[n]
            calls[lever.name] = calls[lever.name][: bisect_right(lever.listed, self.top(state, n))]
        # Each switching is an actuator of its own, since it is legal only in some states.
        return calls | {self._switching_name(each): [self.call(each)] for each in self.switchings(state)}

    def search_calls(self, state: Any, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        searchers = ("search", "thorough search") if thorough else ("search",)
        further = {
            lever.name: [self.call({n: value}, state.set_points) for value in lever.listed]
            for n, lever in enumerate(self.levers)
            if lever.offered_to in searchers and len(lever.listed) > 1
        }
        return {**self.calls(state), **further}

    def hold(self, state: Any) -> Call:
        self._require_levers()
        return self.call({0: state.set_points[0]}, state.set_points)

    def meters(self, state: Any) -> Meters:
        """With the slopes of the present operating point, as a control room's state estimator gives them."""
        states, rows, moves = self.probed(state, reach := self.reach_of(state), _PROBE)
        levels, branches = self.levels(states, self.solve(states))[rows], len(self.wiring.limits)
        levels[:, :branches] = np.copysign(levels[:, :branches], levels[0, :branches])
        slope = (levels[1:] - levels[0]).T / np.where(moves, moves, np.inf)
        switchings, change, _ = measure_switchings(self, state, levels[0])
        levers = [replace(self.levers[min(each)], name=self._switching_name(each)) for each in switchings]
        now, least, most = np.hstack([reach, np.outer([0, 0, 1], np.ones(len(levers)))])
        return Meters(levels[0], np.hstack([slope, change.T]), now, least, most, [*self.levers, *levers], switchings)

    def describe(self, state: Any, violations: ViolationState) -> str:
        """The levers that can still relieve a violation, and then the worst violations, each with those levers."""
        meters, rows, named = self.meters(state), [], set()
        strengths = leverage(meters)
        for family, severities in by_family(violations.severity).items():
            worst = sorted(severities, key=lambda element: -severities[element])[: self.rows_per_family]
            for element in worst:
                place = self.elements.index(element)
                strongest = self._strongest(state, place, strengths[place])[:LEVERS_PER_ELEMENT]
                names = " ".join(meters.levers[n].name for n in strongest) or self.no_lever
                rows.append(f"{self._violation(element, severities[element], meters.level[place])}: {names}")
                named.update(strongest)
            if rest := len(severities) - len(worst):
                rows.append(f"and {rest} smaller of {family}")
        return "\n".join([*(self._lever_row(state, meters, n) for n in sorted(named)), "Violations:", *rows])

    def device_rows(self, state: Any, names: Collection[str]) -> list[str]:
        """As `describe` lists levers."""
        meters = self.meters(state) if names else None
        places = (n for name in sorted(names) for n in self.levers_of(name) if n not in self.switches)
        return [self._lever_row(state, meters, n) for n in places if meters and n < self._described_levers]

    def briefing(self, state: Any, texts: tuple[str, ...] = ()) -> Briefing:
        self._require_levers()
        return self._briefing(state, texts)

    def features(self, states: Sequence[Any], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        return self._features({}, self.reach(states), self.levels(states, self.solve(states)))

    def rule(self, state: Any) -> Call:
        self._require_levers()
        move = relieve(self.meters(state), self.digits)
        return self.call(move, state.set_points) if move else self.hold(state)

    def opf(self, state: Any) -> list[Call]:
        """The calls that lead to the cheapest safe set-points, or to the least unsafe where none is safe."""
        self._require_levers()
        # From the schedule, so that every step of an episode has the same goal.
        if (best := self._optimum(self.scheduled(state))).excess == np.inf:
            best = self._optimum(state)
        if best.excess == np.inf:
            log.warning("opf holds still, since it found no set-points at which the power flow has a solution")
            return []
        held = {n: state.set_points[n] for n in self.restriction.locked}
        return self._calls_to(state, tuple(held.get(n, value) for n, value in enumerate(best.set_points)))

    def optimum(self, state: Any) -> Candidate:
        return search_settings(self, state, partial(optimise, self))

    def _calls_to(self, state: Any, set_points: Numbers) -> list[Call]:
        """One for each device that would give something else at these set-points."""
        now, least, most = (table[0] for table in self.reach([state]))
        differs = abs(np.clip(set_points, least, most) - now) > 1e-5 * (most - least)
        return self.calls_setting(state, set_points, np.flatnonzero(differs).tolist())

    def calls_setting(self, state: Any, set_points: Numbers, places: Sequence[int]) -> list[Call]:
        """One for each device with a lever at these places. All switchings that are needed come first, in order."""
        moves: dict[str, dict[int, float]] = {}
        for n in (n for n in places if n not in self.switches):
            moves.setdefault(self.levers[n].device.name, {})[n] = set_points[n]
        goal = self.closed(state._replace(set_points=set_points))
        route = self.switchgear(state).route(self.closed(state), goal) if self.switches else []
        return [self.call(move, set_points) for move in (*route, *moves.values())]

    def _tools(self) -> list[dict[str, Any]]:
        return [*tools.schemas(self.levers)]

    def _switching_name(self, switching: Switching) -> str:
        named = self.call(switching).arguments
        return f"{'transfer' if len(named) > 1 else min(named)}({','.join(named.values())})"

    def _features(self, columns: dict[str, Array], reach: Reach, levels: Array) -> list[dict[str, float]]:
        """After the given columns. A set-point is a share of its lever's range; a level is at its limit at ±1."""
        for n, lever in enumerate(self.levers):
            zero = (lever.low + lever.high) / 2 if lever.quantity == "vm_pu" else 0.0
            unit = max(abs(lever.low - zero), abs(lever.high - zero))
            columns[f"now.{lever.name}"] = (reach.now[:, n] - zero) / unit
            if lever.quantity == "p_mw" and lever.device.kind in (*RENEWABLE, "battery"):
                columns[f"max.{lever.name}"] = reach.most[:, n] / unit
            if lever.quantity == "p_mw" and lever.device.kind == "battery":
                columns[f"min.{lever.name}"] = reach.least[:, n] / unit
        loadings, voltages = np.hsplit(levels, [len(self.wiring.limits)])
        columns["lowest_voltage"], columns["highest_voltage"] = voltages.min(axis=1), voltages.max(axis=1)
        columns["highest_loading"] = abs(loadings).max(axis=1, initial=0)
        names = [*columns, *(element.replace("/", ".") for element in self.elements)]
        return [dict(zip(names, row, strict=True)) for row in np.column_stack([*columns.values(), levels]).tolist()]

    def _strongest(self, state: Any, place: int, strengths: Array) -> list[int]:
        """The levers that are worth naming for one element, given their leverage on it."""
        ranked = np.argsort(-strengths.round(6), kind="stable")
        return ranked[strengths[ranked] > max(0.05 * strengths.max(initial=0), NOISE)].tolist()  # type: ignore[no-any-return]

    def _violation(self, element: str, severity: float, level: float) -> str:
        family, _, name = element.partition("/")
        if family == "voltage":
            return f"bus {name} {'high' if level > 0 else 'low'} {shown_severity(severity)}"
        return f"{self._overloaded(name, level > 0)} +{shown_severity(severity)}%"

    def _overloaded(self, branch: str, forwards: bool) -> str:
        return branch

    def _lever_row(self, state: Any, meters: Meters, n: int) -> str:
        lever, reach = meters.levers[n], (meters.least[n], meters.most[n])
        if meters.switching(n):
            return lever.name
        least, most = (lever.nearest(edge, *reach) + 0.0 for edge in reach)  # adding 0.0 turns -0.0 into 0.0
        row = f"{lever.name} now {meters.now[n] + 0.0:.4g} min {least:.4g} max {most:.4g}"
        return f"{row} step {lever.step:g}" if lever.step else row

    def levers_of(self, device: str) -> list[int]:
        """The places of a device's levers, by any word for it."""
        return [*self._by_word.get(device.lower(), {}).values()]

    @property
    def _described_levers(self) -> int:
        return len(self.levers)

    def _require_levers(self) -> None:
        if not self.levers:
            raise InputError(
                "this network flags nothing as controllable; add or mark devices in a YAML file, as docs/grids.md shows"
            )
