"""The power domain: one tool, `set_power`, and two families of limits, branch loading and bus voltage."""

import random
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.diagrams import Diagram
from silr_rl.domains.power.meters import read_violations
from silr_rl.domains.power.optimum import Candidate, optimise
from silr_rl.domains.power.panel import TOOL, Panel
from silr_rl.domains.power.relief import relieve
from silr_rl.domains.protocol import Domain, Inspection
from silr_rl.domains.set_points import legal_number
from silr_rl.errors import InputError
from silr_rl.runtime.progress import log
from silr_rl.verifier import Call, InvalidCall, ViolationState


class PowerDomain(Domain[Any]):
    """A plant, seen through its panel. An `optimiser` takes the place of `optimise` on that plant."""

    def __init__(self, panel: Panel, optimiser: Callable[[Any], Candidate] | None = None) -> None:
        self.panel, self.plant, levers = panel, panel.plant, panel.plant.levers
        self.instructions, self.task = panel.instructions(), panel.task()
        self.tools, self.shorthands = [panel.tool()], panel.shorthands()
        offered = [n for n, lever in enumerate(levers) if lever.offered_to == "all"]
        self._calls = {levers[n].name: [panel.call({n: value}) for value in levers[n].listed] for n in offered}
        self._varying = [n for n in offered if levers[n].top_varies]
        self._optimum = lru_cache(maxsize=4096)(optimiser or partial(optimise, self.plant))

    def load(self, fields: Mapping[str, Any]) -> Any:
        state = self.plant.load(fields)
        for lever, value in zip(self.plant.levers, state.set_points, strict=True):
            if lever.step and lever.is_between_steps(value):
                raise InputError(f"{lever.quantity}: {lever.device.name}: {value:g} is no multiple of {lever.step:g}")
        return state

    def dump(self, state: Any) -> dict[str, Any]:
        return self.plant.dump(state)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        self._require_levers()
        return self.plant.sample(rng, split)

    def nominal(self) -> dict[str, Any]:
        return self.plant.nominal()

    def scenario_day(self, state: Any) -> int | None:
        return self.plant.scenario_day(state)

    def apply(self, state: Any, call: Call) -> Any:
        if call.name != TOOL:
            raise InvalidCall("there is no such tool")
        plant, panel = self.plant, self.panel
        for n, given in panel.moves(call.arguments).items():
            lever = plant.levers[n]
            unit = panel.units.get(lever.quantity, lever.quantity)
            value = legal_number(given, lever.low, plant.top(state, n) if lever.top_varies else lever.high, unit)
            if lever.step and lever.is_between_steps(value):
                raise InvalidCall(f"{unit} must be a multiple of {lever.step:g}, from {lever.low:g} to {lever.high:g}")
            state = plant.with_set_point(state, n, lever.nearest(value) if lever.step else value)
        return state

    def read(self, states: Sequence[Any]) -> list[ViolationState]:
        return read_violations(self.plant, states)

    def curtailed_mwh(self, states: Sequence[Any]) -> Sequence[float] | None:
        return self.plant.curtailed_mwh(states)

    def shed_mwh(self, states: Sequence[Any]) -> Sequence[float] | None:
        return self.plant.shed_mwh(states)

    def calls(self, state: Any) -> Mapping[str, Sequence[Call]]:
        self._require_levers()
        calls = dict(self._calls)
        for n in self._varying:
            lever = self.plant.levers[n]
            calls[lever.name] = calls[lever.name][: bisect_right(lever.listed, self.plant.top(state, n))]
        return calls

    def search_calls(self, state: Any, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        searchers = ("search", "thorough search") if thorough else ("search",)
        further = {
            lever.name: [self.panel.call({n: value}, state.set_points) for value in lever.listed]
            for n, lever in enumerate(self.plant.levers)
            if lever.offered_to in searchers and len(lever.listed) > 1
        }
        return {**self.calls(state), **further}

    def coarse_calls(self, state: Any) -> Sequence[Call]:
        return self.panel.coarse_calls(state) or super().coarse_calls(state)

    def hold(self, state: Any) -> Call:
        self._require_levers()
        return self.panel.call({0: state.set_points[0]}, state.set_points)

    def describe(self, state: Any, violations: ViolationState) -> str:
        return self.panel.describe(state, violations)

    def features(self, states: Sequence[Any], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        return self.panel.features(states, readings)

    def rule(self, state: Any) -> Call:
        self._require_levers()
        move = relieve(self.panel.meters(state), self.panel.digits)
        return self.panel.call(move, state.set_points) if move else self.hold(state)

    def opf(self, state: Any) -> list[Call]:
        """The calls that lead to the cheapest safe set-points, or to the least unsafe where none is safe."""
        self._require_levers()
        # From the schedule, so that every step of an episode has the same goal.
        if (best := self._optimum(self.plant.scheduled(state))).excess == np.inf:
            best = self._optimum(state)
        if best.excess == np.inf:
            log.warning("opf holds still, since it found no set-points at which the power flow has a solution")
            return []
        return self.panel.calls_to(state, best.set_points)

    def diagram(self, state: Any) -> Diagram:
        wiring, slack = self.plant.wiring, min(self.plant.wiring.slacks)
        devices = [(slack, "slack"), *((device.bus, device.name) for device in self.plant.devices)]
        return Diagram(wiring.buses, wiring.links, devices, wiring.places, slack, self.plant.open_branches(state))

    def inspect(self, state: Any) -> Inspection:
        wiring, solution = self.plant.wiring, self.plant.solve([state])
        if np.isnan(solution.cost[0]):
            raise InputError(self.plant.why_unsolved(state))
        slack_pu = np.broadcast_to(solution.slack_pu, (1, len(wiring.slacks)))
        solved = np.hstack([slack_pu, solution.voltage_pu])[0].tolist()
        voltages = dict(zip((*wiring.slacks, *wiring.bands), solved, strict=True))
        loadings = dict(zip(wiring.limits, abs(solution.loading_percent[0]).tolist(), strict=True))
        unrated = self.plant.unrated_branches(state)
        for name in self.plant.open_branches(state):
            if not loadings.get(name):  # a line that is open at one end still carries its charging current
                loadings.pop(name, None)
                unrated = [other for other in unrated if other != name]
        tables = {
            "voltage_pu": {str(bus): voltages[bus] for bus in wiring.buses},
            "loading_percent": loadings | {name: loadings.get(name) or None for name in unrated},
        }
        return Inspection(tables, unrated)

    def _require_levers(self) -> None:
        if not self.plant.levers:
            raise InputError(
                "this network flags nothing as controllable; add or mark devices in a YAML file, as docs/grids.md shows"
            )
