"""A pandapower network as a power domain."""

import logging
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.backends import BatchedBackend, PandapowerBackend
from silr_rl.domains.grid.description import Description
from silr_rl.domains.grid.network import Flows, Network, Topology, load_network
from silr_rl.domains.grid.sampling import Sampler
from silr_rl.domains.grid.state import GridState, Point, States
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.optimum import Candidate, descend, optimise
from silr_rl.domains.power.plant import Reach, Solution
from silr_rl.errors import InputError, gist, one_of
from silr_rl.verifier import ViolationState

BACKENDS: dict[str, Any] = {"batched": BatchedBackend, "pandapower": PandapowerBackend}
_DIGITS = 9  # a generator that holds its voltage at a limit must not cross it by rounding

logging.getLogger("pandapower").setLevel(logging.ERROR)  # it advises on speed and on columns, at every call


def grid_domain(description: Description, backend: str | None = None) -> "GridDomain":
    backend = one_of("backend", backend or "batched", BACKENDS)
    return GridDomain(load_network(description), backend)


@dataclass(frozen=True, kw_only=True)
class GridSolution(Solution):
    point: Point
    flows: Flows


class GridDomain(PowerDomain):
    cost_digits = _DIGITS

    def __init__(self, network: Network, backend: str) -> None:
        super().__init__(network.wiring, network.levers, network.step_hours)
        self.network, self.states, description = network, States(network, self.batteries), network.description
        self._backend = lru_cache(maxsize=256)(partial(BACKENDS[backend], network))
        self._enforce_q_lims = bool(network.options["enforce_q_lims"])
        # Unless its description does, each state of a MATPOWER case says whether it enforces reactive limits.
        unsaid = description.network.lower().endswith(".m") and description.enforce_q_lims is None
        self._stated = {"enforce_q_lims": False} if unsaid else {}
        try:
            self._backend(Topology(), self._enforce_q_lims)
        except Exception as error:  # pandapower raises whatever a wrong table happens to cause
            raise InputError(f"{description.network}: pandapower cannot model it: {gist(error)}") from error
        self._is_rated = np.array([branch.id in self.wiring.limits for branch in network.branches], bool)
        self._is_slack = np.isin(network.buses, self.wiring.slacks)
        self._sample = Sampler(self.states, self.read)
        self._quick = self if backend == "batched" else GridDomain(network, "batched")

    def load(self, fields: Mapping[str, Any]) -> GridState:
        state = self.states.load({**self._stated, **fields})
        self._backend(*self._model(state))  # it refuses an outage that cuts a bus off
        for lever, value in zip(self.levers, state.set_points, strict=True):
            if lever.step and lever.is_between_steps(value):
                raise InputError(f"{lever.quantity}: {lever.device.name}: {value:g} is no multiple of {lever.step:g}")
        return state

    def dump(self, state: GridState) -> dict[str, Any]:
        return self.states.dump(state)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        self._require_levers()
        return self._sample(rng, split) | self._stated

    def nominal(self) -> dict[str, Any]:
        return {}

    def scenario_day(self, state: GridState) -> int | None:
        series, step = self.network.series, state.conditions.time_step
        return int(series.clock.day_of[step]) if series and step is not None else None

    def solve(self, states: Sequence[GridState]) -> GridSolution:
        """The cost is that of losses, curtailment and shedding, at the description's prices."""
        point, prices = self.states.point(states), self.network.description.prices
        alike: dict[tuple[Topology, bool], list[int]] = {}
        for n, state in enumerate(states):
            alike.setdefault(self._model(state), []).append(n)
        parts = [self._backend(*key).solve(point.power[:, at], point.voltage_pu[:, at]) for key, at in alike.items()]
        order = np.concatenate([*alike.values()]).argsort()
        flows = Flows(*(np.concatenate(part, axis=-1)[..., order] for part in zip(*parts, strict=True)))
        hourly = prices.losses * flows.losses_mw + prices.curtailment * self._curtailed_mw(point.reach)
        return GridSolution(
            flows.loading_percent[self._is_rated].round(_DIGITS).T,
            flows.voltage_pu[~self._is_slack].round(_DIGITS).T,
            cost=self.network.step_hours * (hourly + prices.shedding * self._shed_mw(point.reach)),
            slack_pu=flows.voltage_pu[self._is_slack].T,
            point=point,
            flows=flows,
        )

    def reach(self, states: Sequence[GridState]) -> Reach:
        return self.states.point(states).reach

    def curtailed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._curtailed_mw(self.reach(states))).tolist()  # type: ignore[no-any-return]

    def shed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._shed_mw(self.reach(states))).tolist()  # type: ignore[no-any-return]

    def top(self, state: GridState, n: int) -> float:
        """A renewable without a rating may be asked for all that it is offered."""
        return max(self.levers[n].high, state.set_points[n], state.available_mw[self.states.renewables.index(n)])

    def with_set_point(self, state: GridState, n: int, value: float) -> Any:
        if state.on_schedule:
            state = state._replace(on_schedule=tuple(other for other in state.on_schedule if other != n))
        return super().with_set_point(state, n, value)

    def scheduled(self, state: GridState) -> GridState:
        points, renewables = self.states.schedule(state.conditions), self.states.renewables
        points[renewables] = np.maximum(points[renewables], state.available_mw)
        return state._replace(set_points=tuple(points.tolist()))

    def optimum(self, state: GridState) -> Candidate:
        """At a reactive limit, a generator's voltage has no slope. So first keep within those limits instead."""
        quick = self._quick  # an optimiser needs thousands of solves
        if not (self._model(state)[1] and any(lever.quantity == "vm_pu" for lever in self.levers)):
            return optimise(quick, state)
        free = state._replace(conditions=state.conditions._replace(enforce_q_lims=False))
        guess = descend(quick, free, self.reach_of(state).now, lambda solution: solution.flows.reactive_levels.T)
        return optimise(quick, state, [np.array(guess.set_points)])

    def describe(self, state: GridState, violations: ViolationState) -> str:
        """With the outage first."""
        switched = [f"{key} {name}" for key, name in state.topology._asdict().items() if name]
        return "\n".join([*switched, super().describe(state, violations)])

    def features(self, states: Sequence[GridState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """With the whole load first, as a share of the nominal one."""
        solution, loads = self.solve(states), self.states.loads
        nominal = sum(self.network.injectors[place].power.real for place in loads) or 1.0
        load = solution.point.power.real[loads].sum(axis=0) / nominal
        return self._features({"load": load}, solution.point.reach, self.levels(states, solution))

    def open_branches(self, state: GridState) -> list[str]:
        outage, tie = state.topology
        return [each.id for each in self.network.branches if (each.open and each.id != tie) or each.id == outage]

    def unrated_branches(self, state: GridState) -> list[str]:
        return self.network.unrated

    def why_unsolved(self, state: GridState) -> str:
        lacking, limited = -self.states.point([state]).power.real.sum(), self._model(state)[1]
        hint = "; reactive limits are enforced, which `enforce_q_lims: false` turns off"
        return (
            f"{super().why_unsolved(state)}, where the slack at bus {min(self.wiring.slacks)} must give"
            f" {lacking:.4g} MW and the losses{hint if limited and self.network.generators else ''}"
        )

    def _model(self, state: GridState) -> tuple[Topology, bool]:
        """What a back end is built for."""
        enforce = state.conditions.enforce_q_lims
        return state.topology, self._enforce_q_lims if enforce is None else enforce

    def _curtailed_mw(self, reach: Reach) -> Array:
        return np.asarray((reach.most - reach.now)[:, self.states.renewables].sum(axis=1))

    def _shed_mw(self, reach: Reach) -> Array:
        return np.asarray(reach.now[:, self.states.sheds].sum(axis=1))
