"""The ANM domain: one tool, `set_power`, and two families of limits, line loading and bus voltage."""

import math
import random
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.anm import briefing, describe, focus, optimum
from silr_rl.domains.anm.batched import BatchedBackend
from silr_rl.domains.anm.features import features
from silr_rl.domains.anm.grid import Array, Backend, Dispatch, Flows, Grid, anm6
from silr_rl.domains.anm.injections import Injections
from silr_rl.domains.anm.meters import read_meters
from silr_rl.domains.anm.networks import load_grid
from silr_rl.domains.anm.reference import GymAnmBackend
from silr_rl.domains.anm.sampling import sample_scenario
from silr_rl.domains.anm.sensitivities import find_sensitivities
from silr_rl.domains.anm.state import AnmState, dump_state, load_state, p_ranges
from silr_rl.domains.diagrams import Diagram
from silr_rl.domains.fields import as_table
from silr_rl.domains.protocol import Domain, Inspection, Shorthand, severity_features
from silr_rl.domains.relief import Meters, relieve
from silr_rl.domains.set_points import coarse_count, round_set_points, stepped_set_points, with_set_point
from silr_rl.errors import one_of
from silr_rl.verifier import Call, InvalidCall, ViolationState, measure

TOOL = "set_power"
CRITICAL_LOADING_PERCENT = 20.0
CRITICAL_VOLTAGE_PU = 0.05
REACTIVE_SET_POINTS = 20

BACKENDS: dict[str, Callable[[Grid], Backend]] = {"power-grid-model": BatchedBackend, "gym-anm": GymAnmBackend}
_ARGUMENTS = frozenset({"device", "p_mw", "q_mvar"})


class AnmDomain(Domain[AnmState]):
    def __init__(self, backend: str | None = None, source: str | None = None, grid: Grid | None = None) -> None:
        self.grid = grid = grid or (load_grid(source) if source else anm6())
        # gym-anm takes voltages from its matrix and flows from its branches. Where those disagree, only it can solve.
        consistent = not (grid.simulator.Y_bus != grid.simulator._build_admittance_matrix()).nnz
        backend = one_of("backend", backend or ("power-grid-model" if consistent else "gym-anm"), BACKENDS)
        own = not grid.is_anm6
        # ANM6's own prompt relies on its shape: a tree, with a line to each controlled device.
        self.instructions = (focus if own else describe).instructions(grid)
        self.task = briefing.task(grid, (focus if own else describe).LEGEND)
        self._reactive = own  # the built-in suites and their baselines are defined on active power
        self._sensitivities = table = find_sensitivities(grid)
        self._describe = (
            partial(focus.describe, focus.find_influences(grid, table), table) if own else describe.describe
        )
        fast = partial(_solve_with, BatchedBackend(grid))  # an optimiser needs thousands of solves
        self._cheapest = lru_cache(maxsize=4096)(partial(optimum.cheapest, grid, fast))
        self.baselines = ("rule", "opf") if len(grid.controlled) <= optimum.MAX_DEVICES else ("rule",)
        self.tools = [briefing.tool(grid, TOOL)]
        self.shorthands = {
            **{device.name: Shorthand(TOOL, {"device": device.id}, ("p_mw", "q_mvar")) for device in grid.controlled},
            TOOL: Shorthand(TOOL, {}, ("device", "p_mw", "q_mvar")),
        }
        self._backend, self._injections = BACKENDS[backend](grid), Injections(grid)
        limits = [(-np.inf, 100.0)] * len(grid.lines) + list(grid.voltage_bands)
        self._limits = np.array(limits).T[:, None]
        self._generators = np.array([(g.p_range[1], g.renewable) for g in grid.generators]).reshape(-1, 2).T
        self._wasted = np.array([1 - device.efficiency for device in grid.controlled])
        self._index: dict[object, int] = {
            key: index
            for index, device in enumerate(grid.controlled)
            for key in (device.id, str(device.id), device.name)
        }
        self._set_points = [round_set_points(*device.p_range, device.places) for device in grid.controlled]
        self._q_set_points = [stepped_set_points(*d.useful_q_range, REACTIVE_SET_POINTS) for d in grid.controlled]
        self._calls = [
            [Call(TOOL, {"device": device.id, "p_mw": p}) for p in set_points]
            for device, set_points in zip(grid.controlled, self._set_points, strict=True)
        ]

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return sample_scenario(self.grid, rng)

    def load(self, fields: Mapping[str, Any]) -> AnmState:
        return load_state(self.grid, fields)

    def dump(self, state: AnmState) -> dict[str, Any]:
        return dump_state(self.grid, state)

    def apply(self, state: AnmState, call: Call) -> AnmState:
        arguments = call.arguments
        if call.name != TOOL:
            raise InvalidCall("there is no such tool")
        if not arguments.keys() <= _ARGUMENTS:
            raise InvalidCall("the arguments are device, p_mw and q_mvar")
        key = arguments.get("device")
        index = self._index.get(key) if type(key) in (int, float, str) else None
        if index is None:
            raise InvalidCall("there is no such device to set")
        device = self.grid.controlled[index]
        low, high = device.p_range
        if index < len(state.potential_mw):
            high = min(high, state.potential_mw[index])
        p_mw = with_set_point(state.p_mw, index, arguments.get("p_mw"), low, high, "MW")
        q_mvar = state.q_mvar
        if (q := arguments.get("q_mvar")) is not None:
            q_mvar = with_set_point(q_mvar, index, q, *device.q_range, "MVAr")
        return AnmState._make((*state[:-2], p_mw, q_mvar))

    def read(self, states: Sequence[AnmState]) -> list[ViolationState]:
        grid, flows = self.grid, self.solve(states)
        lines, buses = len(grid.lines), len(grid.buses)
        rating = as_table([state.rating_mva for state in states])
        low, high = (limits.repeat(len(states), axis=0) for limits in self._limits)
        if banded := [row for row, state in enumerate(states) if state.voltage_band]:
            bands = as_table([states[row].voltage_band or () for row in banded])
            low[banded, lines:], high[banded, lines:] = bands[:, :1], bands[:, 1:]
        power_excess = (flows.apparent_mva - rating).clip(min=0) / grid.base_mva
        voltage_excess = np.maximum(flows.voltage_pu - high[:, lines:], low[:, lines:] - flows.voltage_pu).clip(min=0)
        return measure(
            grid.elements,
            np.hstack([100 * flows.apparent_mva / rating, flows.voltage_pu]),
            low=low,
            high=high,
            critical=[CRITICAL_LOADING_PERCENT] * lines + [CRITICAL_VOLTAGE_PU] * buses,
            penalty=grid.step_hours * grid.penalty_weight * (power_excess.sum(axis=1) + voltage_excess.sum(axis=1)),
            cost=self.curtailment(states, flows)
            + grid.step_hours * (flows.losses_mw.sum(axis=1) + abs(flows.injected_mw) @ self._wasted),
        )

    def curtailed_mwh(self, states: Sequence[AnmState]) -> Sequence[float]:
        return self.curtailment(states, self.solve(states)).tolist()  # type: ignore[no-any-return]

    def curtailment(self, states: Sequence[AnmState], flows: Flows) -> Array:
        ceiling, renewable = self._generators
        offered = np.minimum(as_table([state.potential_mw for state in states]), ceiling)
        return np.asarray(
            self.grid.step_hours * (offered - flows.injected_mw[:, : len(ceiling)]).clip(min=0) @ renewable
        )

    def calls(self, state: AnmState) -> Mapping[str, Sequence[Call]]:
        """Every round active set-point, which on ANM6 is a whole MW: as fine as a policy can write in a few tokens."""
        columns = (self.grid.controlled, self._calls, self._set_points, p_ranges(self.grid, state.potential_mw))
        return {
            device.name: calls[: bisect_right(set_points, high)]
            for device, calls, set_points, (_, high) in zip(*columns, strict=True)
        }

    def search_calls(self, state: AnmState, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        reactive = {
            f"{device.name} MVAr": [Call(TOOL, {"device": device.id, "p_mw": p, "q_mvar": q}) for q in set_points]
            for device, p, set_points in zip(self.grid.controlled, state.p_mw, self._q_set_points, strict=True)
            if len(set_points) > 1 and (self._reactive or thorough)
        }
        return {**self.calls(state), **reactive}

    def coarse_calls(self, state: AnmState) -> Sequence[Call]:
        return _evenly_spaced_calls(tuple(d.id for d in self.grid.controlled), *p_ranges(self.grid, state.potential_mw))

    def hold(self, state: AnmState) -> Call:
        return Call(TOOL, {"device": self.grid.controlled[0].id, "p_mw": state.p_mw[0]})

    def describe(self, state: AnmState, violations: ViolationState) -> str:
        return self._describe(self.grid, state, violations, self.solve([state]))

    def features(self, states: Sequence[AnmState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        rows = features(self.grid, states, self.solve(states))
        return [row | severity_features(violations) for row, violations in zip(rows, readings, strict=True)]

    def inspect(self, state: AnmState) -> Inspection:
        tables = self.solution(state)
        return Inspection(tables, [name for name, loading in tables["loading_percent"].items() if loading is None])

    def solution(self, state: AnmState) -> dict[str, Any]:
        grid, flows = self.grid, self.solve([state])
        loadings = zip(grid.lines, flows.apparent_mva[0].tolist(), state.rating_mva, strict=True)
        return {
            "voltage_pu": dict(
                zip(map(str, (grid.slack_bus, *grid.buses)), [1.0, *flows.voltage_pu[0].tolist()], strict=True)
            ),
            "loading_percent": {
                line.id: 100 * mva / rating if rating < math.inf else None for line, mva, rating in loadings
            },
        }

    def nominal(self) -> dict[str, Any]:
        """Every load at its largest, and every other device idle."""
        return {
            "load_mw": {load.id: load.p_range[0] for load in self.grid.loads},
            "potential_mw": {generator.id: generator.p_range[0] for generator in self.grid.generators},
            "soc_mwh": {battery.id: sum(battery.soc_range) / 2 for battery in self.grid.batteries},
        }

    def diagram(self, state: AnmState) -> Diagram:
        grid = self.grid
        lines = {line.id: (line.from_bus, line.to_bus) for line in grid.lines}
        devices = [(grid.slack_bus, "slack"), *((device.bus, device.name) for device in grid.controlled)]
        return Diagram((grid.slack_bus, *grid.buses), lines, devices)

    def meters(self, state: AnmState) -> Meters:
        return read_meters(self.grid, self._sensitivities, state, self.solve([state]), self._reactive)

    def rule(self, state: AnmState) -> Call:
        return self.lever_call(state, *move) if (move := relieve(self.meters(state))) else self.hold(state)

    def lever_call(self, state: AnmState, lever: int, value: float) -> Call:
        reactive, index = divmod(lever, len(state.p_mw))
        powers = {"p_mw": state.p_mw[index], "q_mvar": value} if reactive else {"p_mw": value}
        return Call(TOOL, {"device": self.grid.controlled[index].id, **powers})

    def opf(self, state: AnmState) -> list[Call]:
        best = self._cheapest(state._replace(p_mw=(), q_mvar=())) or state
        moves = zip(self.grid.controlled, best.p_mw, best.q_mvar, state.p_mw, state.q_mvar, strict=True)
        return [
            Call(TOOL, {"device": device.id, "p_mw": p, "q_mvar": q})
            for device, p, q, *now in moves
            if math.dist((p, q), now) > 1e-6 * self.grid.base_mva
        ]

    def solve(self, states: Sequence[AnmState]) -> Flows:
        return _solve_with(self._backend, states)

    def injected(self, states: Sequence[AnmState]) -> Array:
        """The active power that each controlled device really gives, which takes no power flow."""
        return self._injections(_dispatch(states))[:, len(self.grid.loads) :, 0]


def _solve_with(backend: Backend, states: Sequence[AnmState]) -> Flows:
    return backend.solve(_dispatch(states))


def _dispatch(states: Sequence[AnmState]) -> Dispatch:
    load, potential, soc, _, _, p, q = zip(*states, strict=True)
    return Dispatch(*map(as_table, (load, potential, soc, p, q)))


@lru_cache(maxsize=256)  # search asks again at every state of a scenario
def _evenly_spaced_calls(devices: tuple[int, ...], *ranges: tuple[float, float]) -> tuple[Call, ...]:
    return tuple(
        Call(TOOL, {"device": device, "p_mw": p})
        for device, (low, high) in zip(devices, ranges, strict=True)
        for p in dict.fromkeys(np.linspace(low, high, coarse_count(len(devices))).tolist())
    )
