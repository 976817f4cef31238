"""A pandapower network as a power domain."""

import logging
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.fields import Array, by_key
from silr_rl.domains.grid.batched import BatchedBackend
from silr_rl.domains.grid.description import Description
from silr_rl.domains.grid.network import Flows, Network, Topology, find_branches, load_network
from silr_rl.domains.grid.reference import PandapowerBackend, users_net
from silr_rl.domains.grid.sampling import Sampler
from silr_rl.domains.grid.scenario import Scenarios
from silr_rl.domains.grid.state import GridState, Point, States
from silr_rl.domains.grid.topology import build_switchgear
from silr_rl.domains.orders.forms import listed_orders
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.optimum import Candidate, descend, optimise
from silr_rl.domains.power.plant import Reach, Solution
from silr_rl.domains.power.settings import search_settings
from silr_rl.domains.power.switching import Switchgear
from silr_rl.domains.power.variants import settings_of
from silr_rl.errors import InputError, gist, listing, one_of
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
        self.network, self.states, description = network, States(network), network.description
        self.scenarios, self.batteries = Scenarios(self.states), self.states.batteries
        self._switchgear = lru_cache(maxsize=256)(partial(build_switchgear, network))
        self._backend = lru_cache(maxsize=256)(partial(BACKENDS[backend], network))
        self._enforce_q_lims = bool(network.options["enforce_q_lims"])
        # Unless its description does, each state of a MATPOWER case says whether it enforces reactive limits.
        unsaid = description.network.lower().endswith(".m") and description.enforce_q_lims is None
        self._stated = {"enforce_q_lims": False} if unsaid else {}
        is_slack = np.isin(network.buses, self.wiring.slacks)
        self._slacks, self._judged = np.flatnonzero(is_slack), np.flatnonzero(~is_slack)
        parts = np.arange(len(self.states.parts))
        self._is_renewable, self._is_shed = (
            np.isin(parts, at) * 1.0 for at in (self.states.renewables, self.states.sheds)
        )
        # With power stations to dispatch, the losses are most of the cost, and their least lies at no limit.
        self._holds_voltages = any(lever.quantity == "vm_pu" for lever in self.levers)
        self._offers = by_key(network.grouping.lever_of[self.states.renewables].tolist())
        self._sample, self.standing_orders = Sampler(self), listed_orders(description.orders)
        self._quick = self if backend == "batched" else GridDomain(network, "batched")
        try:
            self._quick.solve([self.scenarios.load({})])
        except Exception as error:  # pandapower raises whatever a wrong table happens to cause
            raise InputError(f"{description.network}: pandapower cannot model it: {gist(error)}") from error

    def load(self, fields: Mapping[str, Any]) -> GridState:
        state = self.scenarios.load({**self._stated, **fields})
        for lever, value in zip(self.levers, state.set_points, strict=True):
            if lever.step and lever.is_between_steps(value):
                raise InputError(f"{lever.quantity}: {lever.device.name}: {value:g} is no multiple of {lever.step:g}")
        if (state.topology.outage or self.switches) and (dark := self.unsupplied(state)):
            if outage := state.topology.outage:
                raise InputError(f"without {outage} nothing supplies bus {listing(dark, 5)}; name a `tie` that does")
            raise InputError(f"closed: these switches leave bus {listing(dark, 5)} without supply")
        return state

    def dump(self, state: GridState) -> dict[str, Any]:
        return self.scenarios.dump(state)

    def as_pandapower(self, state: GridState) -> Any:
        return users_net(self.network, *self._model(state), self.states.point([state]))

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        self._require_levers()
        return self._sample(rng, split) | self._stated

    def wider_ranges(self) -> str:
        return self._sample.wider_ranges()

    def nominal(self) -> dict[str, Any]:
        return {}

    def scenario_day(self, state: GridState) -> int | None:
        series, step = self.network.series, state.conditions.time_step
        return int(series.clock.day_of[step]) if series and step is not None else None

    def tick_at(self, time: str) -> int:
        return self.network.series.clock.row_at(time) if self.network.series else super().tick_at(time)

    def solve(self, states: Sequence[GridState]) -> GridSolution:
        """The cost is that of losses, curtailment, shedding and operations, at the description's prices."""
        point, prices = self.states.point(states), self.network.description.prices
        if len({(state.topology, state.conditions.enforce_q_lims) for state in settings_of(states)}) == 1:
            flows = self._backend(*self._model(settings_of(states)[0])).solve(*point[:3])
        else:
            alike = by_key(map(self._model, states))
            parts = [self._backend(*key).solve(*(table[at] for table in point[:3])) for key, at in alike.items()]
            flows = Flows.joined(parts, [*alike.values()])
        hourly = prices.losses * flows.losses_mw + prices.curtailment * self._curtailed_mw(point.parts)
        hourly += prices.shedding * self._shed_mw(point.parts)
        price = self.network.step_hours * prices.losses
        return GridSolution(
            flows.loading_percent.round(_DIGITS),
            flows.voltage_pu.take(self._judged, axis=1).round(_DIGITS),
            cost=self.network.step_hours * hourly + self.operating_cost(states),
            slack_pu=flows.voltage_pu.take(self._slacks, axis=1),
            curvature=(lambda: price * bend()) if (bend := flows.loss_curvature) and self._holds_voltages else None,
            point=point,
            flows=flows,
        )

    def reach(self, states: Sequence[GridState]) -> Reach:
        return self.states.point(states).reach

    def curtailed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._curtailed_mw(self.states.point(states).parts)).tolist()  # type: ignore[no-any-return]

    def shed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._shed_mw(self.states.point(states).parts)).tolist()  # type: ignore[no-any-return]

    def demand_mw(self, state: GridState, n: int) -> float:
        places = self.states.places[self.network.grouping.lever_of == n]
        return float(-self.states.unset(state.conditions).real[places].sum())

    def battery_mw(self, states: Sequence[GridState]) -> Array:
        return self.states.point(states).parts.now[:, self.batteries.places]

    def stored(self, state: GridState) -> dict[int, tuple[float, float]]:
        """A group has the sums of its parts."""
        parts, lever_of = super().stored(state), self.network.grouping.lever_of
        return {
            n: tuple(np.sum([held for part, held in parts.items() if lever_of[part] == n], axis=0).tolist())
            for n in {*lever_of[[*parts]].tolist()} - {*(state.on_schedule or ())}
        }

    def switchgear(self, state: GridState) -> Switchgear:
        return self._switchgear(state.topology)

    def unsupplied(self, state: GridState) -> list[int]:
        return self.switchgear(state).unsupplied(self.closed(state))

    def top(self, state: GridState, n: int) -> float:
        """A renewable without a rating may be asked for all that it is offered."""
        offered = sum(state.available_mw[place] for place in self._offers[n])
        return max(self.levers[n].high, state.set_points[n], offered)

    def with_set_point(self, state: GridState, n: int, value: float) -> Any:
        if state.on_schedule:
            state = state._replace(on_schedule=tuple(other for other in state.on_schedule if other != n))
        return PowerDomain.with_set_point(self, state, n, value)

    def schedule(self, state: GridState) -> Sequence[float]:
        tops = self.states.ceilings(state.conditions.generation_scale)[self.states.renewables]
        return self.states.schedule(state.conditions, np.maximum(tops, state.available_mw).tolist()).tolist()  # type: ignore[no-any-return]

    def optimum(self, state: GridState) -> Candidate:
        return search_settings(self._quick.under(self.restriction), state, self._optimise)

    def _optimise(self, state: GridState) -> Candidate:
        """At a reactive limit, a generator's voltage has no slope. So first keep within those limits instead."""
        quick = self._quick.under(self.restriction)  # an optimiser needs thousands of solves
        if not (self._model(state)[1] and self._holds_voltages):
            return optimise(quick, state)
        free = state._replace(conditions=state.conditions._replace(enforce_q_lims=False))
        guess = descend(quick, free, self.reach_of(state).now, lambda solution: solution.flows.reactive_levels)
        [reading] = quick.read([state._replace(set_points=guess.set_points)])
        if not guess.excess and reading.recovered and math.isclose(reading.cost or 0, guess.cost, rel_tol=1e-6):
            return guess
        return optimise(quick, state, [np.array(guess.set_points)])

    def describe(self, state: GridState, violations: ViolationState) -> str:
        """With the outage first."""
        switched = [f"{key} {name}" for key, name in state.topology._asdict().items() if name]
        return "\n".join([*switched, super().describe(state, violations)])

    def features(self, states: Sequence[GridState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """With the whole load first, as a share of the nominal one."""
        solution, loads = self.solve(states), self.states.loads
        nominal = sum(self.network.injectors[place].power.real for place in loads) or 1.0
        load = solution.point.power.real[:, loads].sum(axis=1) / nominal
        return self._features({"load": load}, solution.point.reach, self.levels(states, solution))

    def open_branches(self, state: GridState) -> list[str]:
        outage, tie = state.topology
        if not self.switches:
            return [each.id for each in self.network.branches if (each.open and each.id != tie) or each.id == outage]
        net = self.network.under(state.topology, [state.set_points[n] for n in self.controls])
        opened = [f"switch_{row}" for row in net.switch.index[~net.switch.closed]]
        opened += [branch.id for branch in find_branches(net) if branch.open]
        return [name for name in opened if name in self.wiring.links]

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
        return np.asarray((reach.most - reach.now) @ self._is_renewable)

    def _shed_mw(self, reach: Reach) -> Array:
        return np.asarray(reach.now @ self._is_shed)
