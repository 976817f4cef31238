"""A gym-anm network as a power domain. Its levers are the devices' active powers, and then their reactive ones.

It is shown as trained policies know it: devices go by number, and slopes are those of the unloaded grid.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from silr_rl.domains.anm.backends import BatchedBackend, GymAnmBackend, unloaded_slopes
from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.injections import Injections
from silr_rl.domains.anm.optimum import MAX_DEVICES, by_slsqp
from silr_rl.domains.anm.state import AnmState, as_dispatch, dump_state, load_state, p_ranges, sample_scenario
from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.power.domain import MAX_LISTED, PowerDomain
from silr_rl.domains.power.optimum import Candidate, optimise
from silr_rl.domains.power.plant import Reach, Solution, Wiring
from silr_rl.domains.power.relief import Meters
from silr_rl.domains.power.tools import POWER_TOOL as TOOL
from silr_rl.domains.protocol import Shorthand, severity_features, tool_schema
from silr_rl.domains.set_points import coarse_count, shown
from silr_rl.errors import one_of
from silr_rl.verifier import Call, InvalidCall, ViolationState

BACKENDS: dict[str, type[BatchedBackend | GymAnmBackend]] = {
    "power-grid-model": BatchedBackend,
    "gym-anm": GymAnmBackend,
}
# A device affects a line that carries this share of its power, and a bus that it moves by this share of the most.
LEAST_SHARE = 0.05
_ARGUMENTS = frozenset({"device", "p_mw", "q_mvar"})


def anm_domain(grid: Grid, backend: str | None = None, capped: bool = False) -> "AnmDomain":
    return (Anm6Domain if grid.is_anm6 else AnmDomain)(grid, backend, capped)


class AnmDomain(PowerDomain):
    """With `capped`, a generator's set-point is a cap, as in gym-anm: it may lie above a potential not yet known."""

    digits = 3
    units: Mapping[str, str] = {"p_mw": "MW", "q_mvar": "MVAr"}
    rows_per_family = 8
    no_lever = "no device"
    legend = """\
The state lists the devices that affect a violation, in MW: `now` is the set-point, and `min` and `max` how far it can \
go at present.
Then come the worst violations, each with those devices, the strongest first. `line 1-3 1>3 +20%` is a line loaded 20% \
above its rating by power that flows from bus 1 to bus 3. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. \
Injecting active or reactive power raises nearby voltages."""

    def __init__(self, grid: Grid, backend: str | None = None, capped: bool = False) -> None:
        self.grid, self._capped, self._devices = grid, capped, grid.controlled
        wiring = Wiring(
            buses=(grid.slack_bus, *grid.buses),
            slacks=[grid.slack_bus],
            links={line.id: (line.from_bus, line.to_bus) for line in grid.lines},
            limits={line.id: 100.0 for line in grid.lines},
            bands=dict(zip(grid.buses, grid.voltage_bands, strict=True)),
        )
        super().__init__(wiring, grid.levers(capped), grid.step_hours)
        # gym-anm takes voltages from its matrix and flows from its branches. Where those disagree, only it can solve.
        consistent = not (grid.simulator.Y_bus != grid.simulator._build_admittance_matrix()).nnz
        backend = one_of("backend", backend or ("power-grid-model" if consistent else "gym-anm"), BACKENDS)
        self._backend, self._injections = BACKENDS[backend](grid), Injections(grid)
        # `rule` reads the meters of the state that was just verified.
        self._flows_of = lru_cache(maxsize=4)(lambda state: self._backend.solve(as_dispatch([state])))
        self._ranges = np.array([*(d.p_range for d in grid.controlled), *(d.useful_q_range for d in grid.controlled)]).T
        self._renewable = np.array([generator.kind == "renewable" for generator in grid.generators], float)
        self._wasted = np.array([1 - device.efficiency for device in grid.controlled])
        self._quick = self if backend == "power-grid-model" else AnmDomain(grid, "power-grid-model")
        self._places: dict[Any, int] = {k: n for n, d in enumerate(self._devices) for k in (d.id, str(d.id), d.name)}
        self._slopes = unloaded_slopes(grid)
        self._influences = _influences(grid, self._slopes)
        self._feature_names = [
            *(f"load.{load.id}" for load in grid.loads),
            *(f"{word}.{device.name}" for device in self._devices for word in ("p", "q", "min", "max")),
            *(f"{word}.{line.id}" for line in grid.lines for word in ("flow", "rating", "loading")),
            *(f"voltage.{bus}" for bus in grid.buses),
        ]
        call = f"Make one call to a listed device, such as {self._devices[0].name}(MW)."
        self.instructions = f"Clear the violations. {call} A second number sets MVAr."

    def load(self, fields: Mapping[str, Any]) -> AnmState:
        return load_state(self.grid, fields, self._capped)

    def dump(self, state: AnmState) -> dict[str, Any]:
        return dump_state(self.grid, state)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return sample_scenario(self.grid, rng)

    def nominal(self) -> dict[str, Any]:
        """Every load at its largest, and every other device idle."""
        return {
            "load_mw": {load.id: load.p_range[0] for load in self.grid.loads},
            "potential_mw": {generator.id: generator.p_range[0] for generator in self.grid.generators},
            "soc_mwh": {battery.id: sum(battery.soc_range) / 2 for battery in self.grid.batteries},
        }

    def flows(self, states: Sequence[AnmState]) -> Flows:
        return self._flows_of(states[0]) if len(states) == 1 else self._backend.solve(as_dispatch(states))

    def solve(self, states: Sequence[AnmState]) -> Solution:
        """The cost is the energy that is curtailed, or lost in lines and batteries. The penalty is gym-anm's own."""
        grid, flows, rating = self.grid, self.flows(states), as_table([state.rating_mva for state in states])
        overload_pu = ((flows.apparent_mva - rating).clip(min=0) / grid.base_mva).sum(axis=1)
        lost_mw = flows.losses_mw.sum(axis=1) + abs(flows.injected_mw) @ self._wasted
        return Solution(
            np.copysign(100 * flows.apparent_mva / rating, flows.p_from_mw),
            flows.voltage_pu,
            cost=self.curtailment(states, flows) + grid.step_hours * lost_mw,
            penalty=lambda _, outside: grid.step_hours * grid.penalty_weight * (overload_pu + outside),
        )

    def reach(self, states: Sequence[AnmState]) -> Reach:
        (least, most), count = self._ranges[:, None].repeat(len(states), axis=1), len(self.devices)
        least[:, :count], most[:, :count] = self.active_reach(states)
        return Reach(as_table([state.set_points for state in states]).clip(least, most), least, most)

    def active_reach(self, states: Sequence[AnmState]) -> tuple[Array, Array]:
        _, potential, soc, *_ = zip(*states, strict=True)
        return self._injections.reach(as_table(potential), as_table(soc))

    def top(self, state: AnmState, n: int) -> float:
        high, potential = self.levers[n].high, state.potential_mw[n]
        return potential if potential < high else high  # `min` is slower, and search calls this most

    def given(self, states: Sequence[AnmState]) -> Array:
        injected = self._injections(as_dispatch(states))[:, len(self.grid.loads) :]
        return np.hstack([injected[..., 0], injected[..., 1]])

    def curtailed_mwh(self, states: Sequence[AnmState]) -> Sequence[float]:
        return self.curtailment(states, self.flows(states)).tolist()  # type: ignore[no-any-return]

    def curtailment(self, states: Sequence[AnmState], flows: Flows) -> Array:
        count = len(self._renewable)
        offered = np.minimum(as_table([state.potential_mw for state in states]), self._ranges[1, :count])
        return np.asarray(self.grid.step_hours * (offered - flows.injected_mw[:, :count]).clip(min=0) @ self._renewable)

    def unrated_branches(self, state: AnmState) -> list[str]:
        return [line.id for line, rating in zip(self.grid.lines, state.rating_mva, strict=True) if rating == math.inf]

    def optimum(self, state: AnmState) -> Candidate:
        quick = self._quick.under(self.restriction)  # an optimiser needs thousands of solves
        is_simple = len(self._devices) <= MAX_DEVICES and not any(self.restriction)
        if is_simple and (set_points := by_slsqp(quick, self.grid, self._quick.flows, state)):
            return Candidate(0.0, quick.solve([state._replace(set_points=set_points)]).cost[0], set_points)
        return optimise(quick, state)

    @cached_property
    def task(self) -> str:
        grid = self.grid
        lines = f"the lines are {', '.join(line.id for line in grid.lines)}"
        devices = "\n".join(
            f"- device {d.id}, {d.name}, at bus {d.bus}: {d.p_range[0]:g} to {d.p_range[1]:g} MW,"
            f" {d.q_range[0]:g} to {d.q_range[1]:g} MVAr"
            for d in self._devices
        )
        if len(grid.lines) > MAX_LISTED:
            lines = f"it has {len(grid.lines)} lines"
        if len(self._devices) > MAX_LISTED:
            counts = f"{len(grid.generators)} generators and {len(grid.batteries)} batteries"
            devices = f"- {counts}, named after their numbers"
        return (
            f"You operate an electricity distribution grid. Bus {grid.slack_bus} is the slack bus, which balances it,"
            f" and {lines}. You control:\n{devices}\n"
            f"Positive power is injected into the grid, so a battery charges at a negative set-point.\n{self.legend}"
        )

    @cached_property
    def shorthands(self) -> dict[str, Shorthand]:
        short = {device.name: Shorthand(TOOL, {"device": device.id}, ("p_mw", "q_mvar")) for device in self._devices}
        return short | {TOOL: Shorthand(TOOL, {}, ("device", "p_mw", "q_mvar"))}

    def moves(self, arguments: Mapping[str, Any]) -> dict[int, object]:
        if not arguments.keys() <= _ARGUMENTS:
            raise InvalidCall("the arguments are device, p_mw and q_mvar")
        key, p, q = arguments.get("device"), arguments.get("p_mw"), arguments.get("q_mvar")
        if type(key) not in (int, float, str) or (n := self._places.get(key)) is None:
            raise InvalidCall("there is no such device to set")
        return {n: p} if q is None else {n: p, n + len(self._devices): q}

    def call(self, moves: Mapping[int, float], set_points: Numbers = ()) -> Call:
        count = len(self._devices)
        n = min(moves) % count
        arguments = {"device": self._devices[n].id, "p_mw": moves[n] if n in moves else set_points[n]}
        return Call(TOOL, arguments | {"q_mvar": moves[n + count]} if n + count in moves else arguments)

    def coarse_calls(self, state: AnmState) -> Sequence[Call]:
        return _evenly_spaced_calls(self, *p_ranges(self.grid, state.potential_mw))

    def meters(self, state: AnmState) -> Meters:
        """A line's level is its active power, as a share of what reactive power leaves of its rating."""
        flows, limits, lines = self.flows([state]), self.limits_of([state])[:, 0], len(state.rating_mva)
        p_from, rating, (low, high) = flows.p_from_mw[0], limits[1, :lines] / 100 * state.rating_mva, limits[:, lines:]
        room = np.sqrt(np.maximum(rating**2 - flows.apparent_mva[0] ** 2 + p_from**2, (0.05 * rating) ** 2))
        scale = np.concatenate([room, np.maximum((high - low) / 2, 1e-9)])
        level = np.concatenate([p_from, flows.voltage_pu[0] - (low + high) / 2]) / scale
        return Meters(level, self._slopes / scale[:, None], *self.reach_of(state), self.levers)

    def features(self, states: Sequence[AnmState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """Powers are shares of the largest device's range. A loading or a voltage is at its limit at ±1."""
        grid, flows, (least, most) = self.grid, self.flows(states), self.active_reach(states)
        unit = max(abs(bound) for device in self._devices for bound in device.p_range) or 1.0
        load, _, _, rating, _, set_points = zip(*states, strict=True)
        points, count = as_table(set_points), len(self._devices)
        by_device = np.dstack([points[:, :count], points[:, count:], least, most]) / unit
        flow, ratings = np.copysign(flows.apparent_mva, flows.p_from_mw), as_table(rating)
        by_line = np.dstack([flow / unit, ratings / unit, flow / ratings])
        low, high = self.limits_of(states)[..., len(grid.lines) :]
        by_bus = (2 * flows.voltage_pu - low - high) / np.where(high > low, high - low, 2)
        tables = [table.reshape(len(states), -1) for table in (as_table(load) / unit, by_device, by_line, by_bus)]
        rows = [dict(zip(self._feature_names, row, strict=True)) for row in np.hstack(tables).tolist()]
        for row, state, violations in zip(rows, states, readings, strict=True):
            for name in self.unrated_branches(state):
                del row[f"rating.{name}"], row[f"loading.{name}"]
            row |= severity_features(violations)
        return rows

    def _tools(self) -> list[dict[str, Any]]:
        properties = {
            "device": {"type": "integer", "description": "The device.", "enum": [d.id for d in self._devices]},
            "p_mw": {"type": "number", "description": "Active power in MW."},
            "q_mvar": {"type": "number", "description": "Reactive power in MVAr; unchanged if left out."},
        }
        description = "Set one device's power. The others keep their set-points."
        return [tool_schema(TOOL, description, properties, ["device", "p_mw"])]

    def _calls_to(self, state: AnmState, set_points: Numbers) -> list[Call]:
        """One for each device whose set-points differ. Each call has both."""
        count = len(self._devices)
        distances = np.hypot(*np.subtract(set_points, state.set_points).reshape(2, count))
        moved = np.flatnonzero(distances > 1e-6 * self.grid.base_mva).tolist()
        return [self.call({n: set_points[n], n + count: set_points[n + count]}) for n in moved]

    def _strongest(self, state: AnmState, place: int, strengths: Array) -> list[int]:
        by_p, by_q = np.hsplit(strengths, 2)
        can_help = (by_p + by_q > 0) | (np.array(state.q_mvar) != 0)  # reactive power loads a line too
        return [n for n in self._influences[place] if can_help[n]]

    def _overloaded(self, branch: str, forwards: bool) -> str:
        source, sink = self.wiring.links[branch][:: 1 if forwards else -1]
        return f"line {branch} {source}>{sink}"

    @property
    def _described_levers(self) -> int:
        return len(self._devices)

    def _lever_row(self, state: AnmState, meters: Meters, n: int) -> str:
        device, q = self._devices[n], state.q_mvar[n]
        now, least, most = (shown(mw, device.places) for mw in (state.p_mw[n], meters.least[n], meters.most[n]))
        return f"{device.name} bus {device.bus} now {now}{f' MVAr {q:g}' if q else ''} min {least} max {most}"


class Anm6Domain(AnmDomain):
    """In fewer tokens, which ANM6's shape allows: a tree, with a line to each controlled device."""

    legend = """\
The state has a row for each device, in MW: `load` is the demand at its bus, `limit` the rating of the line that feeds \
that bus, `now` its set-point, and `min` and `max` how far it can go at present.
Then come the violations. `line 1-3 export +20%` is a line loaded 20% above its rating by power that flows towards the \
slack bus; `import` flows away from it. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. Injecting active or \
reactive power raises nearby voltages."""

    def __init__(self, grid: Grid, backend: str | None = None, capped: bool = False) -> None:
        super().__init__(grid, backend, capped)
        calls = ", ".join(f"{device.name}(MW)" for device in self._devices)
        self.instructions = f"Clear the violations. Make one call: {calls}. A second number sets MVAr."

    def meters(self, state: AnmState) -> Meters:
        """Without the reactive levers, since the built-in suites and their baselines are defined on active power."""
        level, *by_lever, levers, _ = super().meters(state)
        count = len(self._devices)
        slope, now, least, most = (table[..., :count] for table in by_lever)
        return Meters(level, slope, now, least, most, levers[:count])

    def describe(self, state: AnmState, violations: ViolationState) -> str:
        """A row for each device, and then one for each violated element, with the voltages first."""
        flows, bands = self.flows([state]), self.grid.voltage_bands
        voltages = zip(flows.voltage_pu[0].tolist(), bands, strict=True)
        above_middle = [voltage - sum(state.voltage_band or band) / 2 for voltage, band in voltages]
        sides = dict(zip(self.elements, [*flows.p_from_mw[0].tolist(), *above_middle], strict=True))
        violated = sorted(violations.severity.items(), key=lambda pair: pair[0].startswith("loading/"))
        rows = [self._violation(element, severity, sides[element]) for element, severity in violated]
        return "\n".join([*self._device_rows(state), "Violations:", *rows])

    def _overloaded(self, branch: str, forwards: bool) -> str:
        """The prompt has no map of the grid, so a line that feeds a device carries that device's name."""
        fed = "".join(f"{d.name} " for d in self._devices if d.bus == self.wiring.links[branch][1])
        return f"{fed}line {branch} {'import' if forwards else 'export'}"

    def _device_rows(self, state: AnmState) -> Iterator[str]:
        grid, (least, most) = self.grid, self.active_reach([state])
        ratings = {line.to_bus: rating for line, rating in zip(grid.lines, state.rating_mva, strict=True)}
        loads = list(zip(grid.loads, state.load_mw, strict=True))
        for n, (device, p, q) in enumerate(zip(self._devices, state.p_mw, state.q_mvar, strict=True)):
            local_load = sum(abs(max(asked, load.p_range[0])) for load, asked in loads if load.bus == device.bus)
            row = f"{device.name} load {local_load:.0f} limit {math.floor(ratings[device.bus])} now {math.trunc(p)}"
            row += f" MVAr {q:g}" if q else ""
            # A generator's maximum is always shown, and a battery's bounds where its charge narrows them.
            row += f" min {int(least[0, n])}" if least[0, n] != device.p_range[0] else ""
            row += f" max {int(most[0, n])}" if most[0, n] != device.p_range[1] or not device.soc_range[1] else ""
            yield row


def _influences(grid: Grid, slopes: Array) -> list[list[int]]:
    """For each element, the controlled devices that affect it, the strongest first: slope times range."""
    spans, (by_p, by_q) = np.array([np.ptp(device.p_range) for device in grid.controlled]), np.hsplit(slopes, 2)
    carried, moved = np.abs(by_p[: len(grid.lines)]), np.hypot(by_p, by_q)[len(grid.lines) :] * spans
    on_lines = np.where(carried >= LEAST_SHARE, carried.round(1).clip(min=LEAST_SHARE) * spans, 0)
    felt = moved >= LEAST_SHARE * moved.max(axis=1, keepdims=True)
    on_buses = np.where(felt, (moved * 1e-4 * grid.base_mva).round(12), 0)
    return [[n for n in np.argsort(-row, kind="stable").tolist() if row[n] > 0] for row in (*on_lines, *on_buses)]


@lru_cache(maxsize=256)  # search asks again at every state of a scenario
def _evenly_spaced_calls(domain: AnmDomain, *ranges: tuple[float, float]) -> tuple[Call, ...]:
    return tuple(
        domain.call({n: p})
        for n, (low, high) in enumerate(ranges)
        for p in dict.fromkeys(np.linspace(low, high, coarse_count(len(ranges))).tolist())
    )
