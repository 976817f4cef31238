"""The grid domain: one tool, `set_power`, and two families of limits, branch loading and bus voltage."""

import json
import logging
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.diagrams import Diagram
from silr_rl.domains.fields import Array
from silr_rl.domains.grid import describe
from silr_rl.domains.grid.batched import BatchedBackend
from silr_rl.domains.grid.describe import TOOL, lever_name
from silr_rl.domains.grid.description import read_description
from silr_rl.domains.grid.network import Flows, Topology, load_network
from silr_rl.domains.grid.optimum import Candidate, cheapest
from silr_rl.domains.grid.reference import PandapowerBackend
from silr_rl.domains.grid.sampling import Sampler
from silr_rl.domains.grid.state import QUANTITIES, GridState, Point, States
from silr_rl.domains.protocol import Domain, Inspection
from silr_rl.domains.relief import Meters, relieve
from silr_rl.domains.set_points import stepped_set_points
from silr_rl.errors import InputError, gist, one_of
from silr_rl.runtime.progress import log
from silr_rl.verifier import Call, InvalidCall, ViolationState, measure

BACKENDS: dict[str, Any] = {"batched": BatchedBackend, "pandapower": PandapowerBackend}
CRITICAL_LOADING_PERCENT = 20.0
CRITICAL_VOLTAGE_PU = 0.05
SET_POINTS = 25
# In the penalty, 0.01 p.u. of voltage weighs as much as 1% of loading.
VOLTAGE_WEIGHT = 100
_DIGITS = 9  # a generator that holds its voltage at a limit must not cross it by rounding
_PROBE = 1e-3  # of a lever's range

logging.getLogger("pandapower").setLevel(logging.ERROR)  # it advises on speed and on columns, at every call


class GridDomain(Domain[GridState]):
    def __init__(self, backend: str | None, source: str) -> None:
        kind = BACKENDS[one_of("backend", backend or "batched", BACKENDS)]
        description, self.files = read_description(source)
        self.network = network = load_network(description)
        self.states = states = States(network)
        self._backend = lru_cache(maxsize=256)(partial(kind, network))
        self._enforce_q_lims = bool(network.options["enforce_q_lims"])
        # The states of a MATPOWER case say whether they enforce reactive limits. Mined ones that do not say, do.
        unsaid = description.network.lower().endswith(".m") and description.enforce_q_lims is None
        self.implied, self._stated = ({"enforce_q_lims": value} if unsaid else {} for value in (True, False))
        try:
            self._backend(Topology(), self._enforce_q_lims)
        except Exception as error:  # pandapower raises whatever a wrong table happens to cause
            raise InputError(f"{description.network}: pandapower cannot model it: {gist(error)}") from error
        self.instructions, self.task = describe.INSTRUCTIONS, describe.task(network)
        self.tools, self.shorthands = [describe.tool(network.devices)], describe.shorthands(states.levers)
        self._rated = [n for n, branch in enumerate(network.branches) if branch.limit < np.inf]
        self._watched = [n for n, bus in enumerate(network.buses) if bus not in network.slack_buses]
        self.elements = [f"loading/{network.branches[n].id}" for n in self._rated]
        self.elements += [f"voltage/{network.buses[n]}" for n in self._watched]
        limits = np.array([network.branches[n].limit for n in self._rated])
        self._limits = np.hstack([[-limits, limits], network.bands[:, self._watched]])[..., None]
        self._levers = {  # a device's own name comes last, so that it wins over another's id
            (name.lower(), lever.quantity): n
            for names in (
                [network.injectors[lever.device.place].id for lever in states.levers],
                [lever_name(lever._replace(quantity="p_mw")) for lever in states.levers],
                [lever.device.name for lever in states.levers],
            )
            for n, (name, lever) in enumerate(zip(names, states.levers, strict=True))
        }
        self._calls = {
            lever_name(lever): [
                self.lever_call(n, value) for value in stepped_set_points(lever.low, lever.high, SET_POINTS)
            ]
            for n, lever in enumerate(states.levers)
        }
        self._sample = Sampler(states, self.read)
        # The optimiser needs thousands of power flows, so it always has the batched back end.
        self._cheapest = lru_cache(maxsize=4096)(
            (self if kind is BatchedBackend else GridDomain(None, source))._optimise
        )

    def load(self, fields: Mapping[str, Any]) -> GridState:
        state = self.states.load({**self._stated, **fields})
        self._backend(*self._model(state))  # it refuses an outage that cuts a bus off
        return state

    def dump(self, state: GridState) -> dict[str, Any]:
        return self.states.dump(state)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        self._require_devices()
        return self._sample(rng, split) | self._stated

    def scenario_day(self, state: GridState) -> int | None:
        series, step = self.network.series, state.conditions.time_step
        return series.day_of(step) if series and step is not None else None

    def apply(self, state: GridState, call: Call) -> GridState:
        if call.name != TOOL:
            raise InvalidCall("there is no such tool")
        name = call.arguments.get("device")
        given = {key: value for key, value in call.arguments.items() if key != "device" and value is not None}
        if not isinstance(name, str) or not (
            taken := [key for key in QUANTITIES if (name.lower(), key) in self._levers]
        ):
            raise InvalidCall("there is no such device to set")
        if not given or not given.keys() <= {*taken}:
            raise InvalidCall(f"this device takes {' or '.join(taken)}")
        for key, value in given.items():
            state = self.states.with_set_point(state, self._levers[name.lower(), key], value)
        return state

    def read(self, states: Sequence[GridState]) -> list[ViolationState]:
        flows = self.solve(states, point := self.states.point(states))
        values, (low, high), branches = self._values(flows), self._limits_of(states), len(self._rated)
        values[:branches], low[:branches] = abs(values[:branches]), -np.inf
        excess = np.maximum(values - high, low - values).clip(min=0)
        return measure(
            self.elements,
            values.T,
            low=low.T,
            high=high.T,
            critical=np.repeat([CRITICAL_LOADING_PERCENT, CRITICAL_VOLTAGE_PU], [branches, len(self._watched)]),
            penalty=excess[:branches].sum(axis=0) + VOLTAGE_WEIGHT * excess[branches:].sum(axis=0),
            cost=self._cost(point, flows).round(_DIGITS),
        )

    def solve(self, states: Sequence[GridState], point: Point) -> Flows:
        alike: dict[tuple[Topology, bool], list[int]] = {}
        for n, state in enumerate(states):
            alike.setdefault(self._model(state), []).append(n)
        parts = [self._backend(*key).solve(point.power[:, own], point.voltage_pu[:, own]) for key, own in alike.items()]
        order = np.concatenate([*alike.values()]).argsort()
        return Flows(*(np.concatenate(part, axis=-1)[..., order] for part in zip(*parts, strict=True)))

    def levels(self, states: Sequence[GridState], point: Point) -> Array:
        """Each element on a scale on which its limits are ±1, with a column for each state."""
        return self._levels(states, self.solve(states, point))

    def curtailed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._curtailed_mw(self.states.point(states))).tolist()  # type: ignore[no-any-return]

    def shed_mwh(self, states: Sequence[GridState]) -> Sequence[float]:
        return (self.network.step_hours * self._shed_mw(self.states.point(states))).tolist()  # type: ignore[no-any-return]

    def calls(self, state: GridState) -> Mapping[str, Sequence[Call]]:
        self._require_devices()
        return self._calls

    def hold(self, state: GridState) -> Call:
        self._require_devices()
        return self.lever_call(0, state.set_points[0])

    def describe(self, state: GridState, violations: ViolationState) -> str:
        meters = self.meters(state)
        return describe.describe(self.states, state, violations, self.elements, meters.level, meters.slope)

    def features(self, states: Sequence[GridState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        point = self.states.point(states)
        return describe.features(self.states, point, self.elements, self.levels(states, point))

    def inspect(self, state: GridState) -> Inspection:
        tables = self.solution(state)
        return Inspection(tables, tables.pop("no_limit"))

    def solution(self, state: GridState) -> dict[str, Any]:
        network, flows = self.network, self.solve([state], point := self.states.point([state]))
        if np.isnan(flows.losses_mw[0]):
            limited = self._model(state)[1] and bool(network.generators)
            raise InputError(
                f"the power flow has no solution in this state, where the slack at bus {min(network.slack_buses)} must"
                f" give {-point.power.real.sum():.4g} MW and the losses"
                + ("; reactive limits are enforced, which `enforce_q_lims: false` turns off" if limited else "")
            )
        out = self.out_of_service(state)
        loadings = zip(network.branches, abs(flows.loading_percent[:, 0]).tolist(), strict=True)
        loading = {
            own.id: value if own.limit < np.inf else None for own, value in loadings if value or own.id not in out
        }
        return {
            "voltage_pu": dict(zip(map(str, network.buses), flows.voltage_pu[:, 0].tolist(), strict=True)),
            "loading_percent": loading | dict.fromkeys(network.impedances),
            "no_limit": [*(name for name in network.unrated if name in loading), *network.impedances],
        }

    def nominal(self) -> dict[str, Any]:
        return {}

    def out_of_service(self, state: GridState) -> list[str]:
        outage, tie = state.topology
        return [own.id for own in self.network.branches if (own.open and own.id != tie) or own.id == outage]

    def diagram(self, state: GridState) -> Diagram:
        network, net, places = self.network, self.network.net, {}
        for bus in network.buses:
            with suppress(
                AttributeError, LookupError, TypeError, ValueError
            ):  # coordinates are optional, and free in form
                geo = net.bus.geo[bus]
                places[bus] = [
                    float((json.loads(geo) if isinstance(geo, str) else geo)["coordinates"][n]) for n in (0, 1)
                ]
        joins = net.switch[(net.switch.et == "b") & net.switch.closed]
        links: dict[str, Sequence[int]] = {f"switch_{row.Index}": (row.bus, row.element) for row in joins.itertuples()}
        links |= {f"impedance_{row.Index}": (row.from_bus, row.to_bus) for row in net.impedance.itertuples()}
        links |= {own.id: own.buses for own in sorted(network.branches, key=lambda own: own.open)}
        devices = [(network.injectors[device.place].bus, device.name) for device in network.devices]
        slack, live = min(network.slack_buses), {*network.buses}
        links = {name: ends for name, ends in links.items() if {*ends} <= live}
        return Diagram(network.buses, links, [(slack, "slack"), *devices], places, slack, self.out_of_service(state))

    def meters(self, state: GridState) -> Meters:
        """With the slopes of the present operating point, as a control room's state estimator gives them."""
        _, _, now, least, most = (part[:, 0] for part in self.states.point([state]))
        probes = _PROBE * np.where(now > (least + most) / 2, least - most, most - least)
        probed = [state._replace(set_points=tuple(row)) for row in np.vstack([now, now + np.diag(probes)]).tolist()]
        levels, branches = self.levels(probed, self.states.point(probed)), len(self._rated)
        levels[:branches] = np.copysign(levels[:branches], levels[:branches, :1])
        return Meters(
            levels[:, 0], (levels[:, 1:] - levels[:, :1]) / np.where(probes, probes, np.inf), now, least, most
        )

    def rule(self, state: GridState) -> Call:
        return self.lever_call(*move) if (move := relieve(self.meters(state), digits=5)) else self.hold(state)

    def opf(self, state: GridState) -> list[Call]:
        """The calls that lead to the cheapest safe set-points, or to the least unsafe where none is safe."""
        self._require_devices()
        levers, now = self.states.levers, self.states.point([state]).active[:, 0]
        # From the schedule, so that every step of an episode has the same goal.
        scheduled = self.states.load({key: value for key, value in self.dump(state).items() if key not in QUANTITIES})
        if (best := self._cheapest(scheduled)).excess == np.inf and (best := self._cheapest(state)).excess == np.inf:
            log.warning("opf holds still, since it found no set-points at which the power flow has a solution")
        changes: dict[str, dict[str, float]] = {}
        for lever, wanted, given in zip(levers, best.set_points, now, strict=True):
            if abs(wanted - given) > 1e-5 * (lever.high - lever.low):
                changes.setdefault(lever.device.name, {})[lever.quantity] = wanted
        return [Call(TOOL, {"device": name, **own}) for name, own in changes.items()]

    def lever_call(self, lever: int, value: float) -> Call:
        device, quantity, *_ = self.states.levers[lever]
        return Call(TOOL, {"device": device.name, quantity: value})

    def _model(self, state: GridState) -> tuple[Topology, bool]:
        """What a back end is built for."""
        enforce = state.conditions.enforce_q_lims
        return state.topology, self._enforce_q_lims if enforce is None else enforce

    def _optimise(self, state: GridState) -> Candidate:
        _, _, now, least, most = (part[:, 0] for part in self.states.point([state]))
        starts = [now, (least + most) / 2, most, least]
        if self._model(state)[1] and any(lever.quantity == "vm_pu" for lever in self.states.levers):
            # At a reactive limit, a generator's set-point has no slope. So first keep within those limits instead.
            free = state._replace(conditions=state.conditions._replace(enforce_q_lims=False))
            starts.insert(0, np.array(cheapest(partial(self._simulate, free, True), now, least, most).set_points))
        found = []
        for start in starts:
            found.append(cheapest(partial(self._simulate, state, False), start, least, most))
            if not found[-1].excess or sum(own.excess < np.inf for own in found) == 2:
                break
        return min(found)

    def _simulate(self, state: GridState, with_reactive: bool, set_points: Array) -> tuple[Array, Array]:
        tried = [state._replace(set_points=tuple(row)) for row in set_points.tolist()]
        flows = self.solve(tried, point := self.states.point(tried))
        levels = self._levels(tried, flows._replace(loading_percent=abs(flows.loading_percent)))
        return self._cost(point, flows), np.vstack([levels, flows.reactive_levels]) if with_reactive else levels

    def _cost(self, point: Point, flows: Flows) -> Array:
        prices = self.network.description.prices
        hourly = prices.losses * flows.losses_mw + prices.curtailment * self._curtailed_mw(point)
        return self.network.step_hours * (hourly + prices.shedding * self._shed_mw(point))

    def _levels(self, states: Sequence[GridState], flows: Flows) -> Array:
        low, high = self._limits_of(states)
        return np.asarray((2 * self._values(flows) - low - high) / np.maximum(high - low, 1e-9))

    def _values(self, flows: Flows) -> Array:
        return np.vstack([flows.loading_percent[self._rated], flows.voltage_pu[self._watched]]).round(_DIGITS)

    def _limits_of(self, states: Sequence[GridState]) -> Array:
        limits = self._limits.repeat(len(states), axis=2)
        for n, state in enumerate(states):
            if state.voltage_band:
                limits[:, len(self._rated) :, n] = np.array(state.voltage_band)[:, None]
        return limits

    def _curtailed_mw(self, point: Point) -> Array:
        return np.asarray((point.most - point.active)[self.states.renewables].sum(axis=0))

    def _shed_mw(self, point: Point) -> Array:
        return np.asarray(point.active[self.states.sheds].sum(axis=0))

    def _require_devices(self) -> None:
        if not self.states.levers:
            raise InputError(
                "this network flags nothing as controllable; add or mark devices in a YAML file, as docs/grids.md shows"
            )
