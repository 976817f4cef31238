"""The power domain: one tool, `set_power`, and two families of limits, branch loading and bus voltage.

Trained policies depend on every word and every name that it shows them. None of that is a result of search.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.power.briefing import write_briefing
from silr_rl.domains.power.levers import RENEWABLE, Device, Lever, shorthand
from silr_rl.domains.power.optimum import Candidate, optimise
from silr_rl.domains.power.plant import Plant, Reach, Wiring
from silr_rl.domains.power.relief import NOISE, Meters, leverage, relieve
from silr_rl.domains.protocol import Shorthand, tool_schema
from silr_rl.domains.set_points import legal_number, shown_severity
from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.verifier import Call, InvalidCall, ViolationState, by_family

TOOL = "set_power"
LEVERS_PER_ELEMENT = 4
# Past this many lines or devices, the task leaves their lists out.
MAX_LISTED = 20
_PROBE = 1e-3  # of a lever's range
MEANINGS = {"p_mw": "Active power in MW.", "q_mvar": "Reactive power in MVAr.", "vm_pu": "The voltage to hold, in p.u."}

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
        self.tools, self._optimum = [self._tool()], lru_cache(maxsize=4096)(self.optimum)
        self._briefing = lru_cache(maxsize=128)(partial(write_briefing, self, self.call))  # for a prompt and its move

    @cached_property
    def task(self) -> str:
        def row(device: Device) -> str:
            ranges = (
                f"{lever.quantity} {lever.low:g} to {lever.high:g}" + f" in steps of {lever.step:g}" * bool(lever.step)
                for lever in self._levers_of(device)
            )
            return f"- {device.name}, {device.kind}, at bus {device.bus}: {', '.join(ranges)}"

        devices, buses = self.devices, self.wiring.buses
        listed = "\n".join(map(row, devices)) if len(devices) <= MAX_LISTED else f"- {len(devices)} devices"
        return f"You operate an electricity grid of {len(buses)} buses. You control:\n{listed}\n{_LEGEND}"

    @cached_property
    def shorthands(self) -> dict[str, Shorthand]:
        """That of a device's active power takes the device's other set-points after it."""
        short = {}
        for lever in self.levers:
            levers = self._levers_of(lever.device) if lever.quantity == "p_mw" else [lever]
            short[lever.name] = Shorthand(TOOL, {"device": lever.device.name}, tuple(each.quantity for each in levers))
        return short | {TOOL: Shorthand(TOOL, {}, ("device", "p_mw", "q_mvar"))}

    def moves(self, arguments: Mapping[str, Any]) -> dict[int, object]:
        """The levers that a call sets, each with its unchecked value. Raises InvalidCall."""
        name = arguments.get("device")
        if not isinstance(name, str) or not (taken := self._by_word.get(name.lower())):
            raise InvalidCall("there is no such device to set")
        given = {key: value for key, value in arguments.items() if key != "device" and value is not None}
        if not given or not given.keys() <= taken.keys():
            raise InvalidCall(f"this device takes {' or '.join(taken)}")
        return {taken[key]: value for key, value in given.items()}

    def call(self, moves: Mapping[int, float], set_points: Numbers = ()) -> Call:
        """The call that moves these levers of one device, and leaves the others at their `set_points`."""
        values = {self.levers[n].quantity: value for n, value in moves.items()}
        return Call(TOOL, {"device": self.levers[min(moves)].device.name, **values})

    def apply(self, state: Any, call: Call) -> Any:
        if call.name != TOOL:
            raise InvalidCall("there is no such tool")
        for n, given in self.moves(call.arguments).items():
            lever = self.levers[n]
            unit = self.units.get(lever.quantity, lever.quantity)
            value = legal_number(given, lever.low, self.top(state, n) if lever.top_varies else lever.high, unit)
            if lever.step and lever.is_between_steps(value):
                raise InvalidCall(f"{unit} must be a multiple of {lever.step:g}, from {lever.low:g} to {lever.high:g}")
            state = self.with_set_point(state, n, lever.nearest(value) if lever.step else value)
        return state

    def calls(self, state: Any) -> Mapping[str, Sequence[Call]]:
        self._require_levers()
        calls = dict(self._calls)
        for n in self._varying:
            lever = self.levers[n]
            calls[lever.name] = calls[lever.name][: bisect_right(lever.listed, self.top(state, n))]
        return calls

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
        states, moves = self.probed(state, reach := self.reach_of(state), _PROBE)
        levels, branches = self.levels(states, self.solve(states)), len(self.wiring.limits)
        levels[:, :branches] = np.copysign(levels[:, :branches], levels[0, :branches])
        return Meters(levels[0], (levels[1:] - levels[0]).T / np.where(moves, moves, np.inf), *reach, self.levers)

    def describe(self, state: Any, violations: ViolationState) -> str:
        """The levers that can still relieve a violation, and then the worst violations, each with those levers."""
        meters, rows, named = self.meters(state), [], set()
        strengths = leverage(meters)
        for family, severities in by_family(violations.severity).items():
            worst = sorted(severities, key=lambda element: -severities[element])[: self.rows_per_family]
            for element in worst:
                place = self.elements.index(element)
                strongest = self._strongest(state, place, strengths[place])[:LEVERS_PER_ELEMENT]
                names = " ".join(self.levers[n].name for n in strongest) or self.no_lever
                rows.append(f"{self._violation(element, severities[element], meters.level[place])}: {names}")
                named.update(strongest)
            if rest := len(severities) - len(worst):
                rows.append(f"and {rest} smaller of {family}")
        return "\n".join([*(self._lever_row(state, meters, n) for n in sorted(named)), "Violations:", *rows])

    def briefing(self, state: Any) -> Briefing:
        self._require_levers()
        return self._briefing(state)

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
        return self._calls_to(state, best.set_points)

    def optimum(self, state: Any) -> Candidate:
        return optimise(self, state)

    def _calls_to(self, state: Any, set_points: Numbers) -> list[Call]:
        """One for each device that would give something else at these set-points."""
        now, least, most = self.reach_of(state)
        moves: dict[str, dict[int, float]] = {}
        for n in np.flatnonzero(abs(np.clip(set_points, least, most) - now) > 1e-5 * (most - least)).tolist():
            moves.setdefault(self.levers[n].device.name, {})[n] = set_points[n]
        return [*map(self.call, moves.values())]

    def _tool(self) -> dict[str, Any]:
        taken, names = {lever.quantity for lever in self.levers}, [device.name for device in self.devices]
        properties = {
            "device": {"type": "string", "description": "The device.", "enum": names},
            **{key: {"type": "number", "description": text} for key, text in MEANINGS.items() if key in taken},
        }
        description = "Change one device's set-points. Those that are left out stay as they are."
        return tool_schema(TOOL, description, properties, ["device"])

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
        lever, reach = self.levers[n], (meters.least[n], meters.most[n])
        least, most = (lever.nearest(edge, *reach) + 0.0 for edge in reach)  # adding 0.0 turns -0.0 into 0.0
        row = f"{lever.name} now {meters.now[n] + 0.0:.4g} min {least:.4g} max {most:.4g}"
        return f"{row} step {lever.step:g}" if lever.step else row

    def _levers_of(self, device: Device) -> list[Lever]:
        return [self.levers[n] for n in self._by_word[device.name.lower()].values()]

    def _require_levers(self) -> None:
        if not self.levers:
            raise InputError(
                "this network flags nothing as controllable; add or mark devices in a YAML file, as docs/grids.md shows"
            )
