"""A generated network as a power domain. It needs no pandapower, with which a suite would take a minute to load."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.feeders.controls import generate_controls
from silr_rl.domains.feeders.network import BAND, generate
from silr_rl.domains.feeders.sampling import sample_scenario
from silr_rl.domains.fields import Array, Numbers, as_table, read_band, read_field, read_numbers, require_known
from silr_rl.domains.flow.circuit import Circuit, PowerFlow
from silr_rl.domains.flow.newton import HELD, SLACK, Nodes
from silr_rl.domains.grid.description import Prices
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import RENEWABLE, active_levers
from silr_rl.domains.power.plant import Reach, Solution, Wiring
from silr_rl.domains.power.switching import Closed, Switchgear
from silr_rl.errors import InputError, brief, one_of

# The reactive power that a large customer draws with each MW.
CUSTOMER_MVAR = 0.15
_DIGITS = 9
_PRICES = Prices()


class FeederState(NamedTuple):
    """`outage` is the line that is out, and `tie` the open one that is closed in its place.

    `derated` has the place and the rating in MVA of each line whose rating is not its usual one.
    """

    outage: str | None
    tie: str | None
    derated: tuple[tuple[int, float], ...]
    load_scale: float
    customer_mw: Numbers
    available_mw: Numbers
    voltage_band: Numbers | None
    soc_mwh: Numbers
    operated_from: Numbers
    set_points: Numbers


class FeederDomain(PowerDomain):
    cost_digits = _DIGITS

    def __init__(self, number: str, step_hours: float = 1.0) -> None:
        if not (number.isascii() and number.isdigit() and len(number) <= 9):
            raise InputError(f"a generated network has a number of up to 9 digits, as in feeder:7, not {brief(number)}")
        self.feeder = feeder = generate(int(number))
        controls = dict(enumerate(generate_controls(int(number), feeder), len(feeder.levers)))
        buses, levers = range(len(feeder.loads)), (*feeder.levers, *(control.lever for control in controls.values()))
        links = {line.id: (line.start, line.end) for line in feeder.lines}
        wiring = Wiring(buses, [0], links, dict.fromkeys(links, 100.0), dict.fromkeys(buses[1:], BAND))
        super().__init__(wiring, levers, step_hours)
        self.step_hours = step_hours
        self._renewables, self._sheds = active_levers(levers, RENEWABLE), active_levers(levers, ["shed"])
        self._shed_customers = [[*feeder.customers].index(levers[n].device.bus) for n in self._sheds]
        self._holders = [n for n, lever in enumerate(levers) if lever.quantity == "vm_pu"]
        self._held_buses = [levers[n].device.bus for n in self._holders]
        self.step_sizes = {n: control.step for n, control in controls.items()}
        self._taps, self._banks = ([n for n in controls if levers[n].device.kind == k] for k in ("tap", "capacitor"))
        self._switch_on = {levers[n].device.branches[0]: n for n in self.switches}
        self._ranges = np.array([(lever.low, lever.high) for lever in levers]).T
        # What a unit of each lever, and of each customer's demand, injects at each bus.
        self._injects = np.zeros((len(buses), len(levers) + len(feeder.customers)), complex)
        for n, lever in enumerate(levers):
            active = complex(1, CUSTOMER_MVAR * (lever.device.kind == "shed"))
            self._injects[lever.device.bus, n] = {"p_mw": active, "q_mvar": 1j}.get(lever.quantity, 0)
        for n, bus in enumerate(feeder.customers, len(levers)):
            self._injects[bus, n] = -complex(1, CUSTOMER_MVAR)
        self._loads, self._ratings = np.array(feeder.loads), np.array([line.rating for line in feeder.lines])
        self._admittances, self._switchgear = cache(self._find_admittances), cache(self._build_switchgear)

    def load(self, fields: Mapping[str, Any]) -> FeederState:
        require_known(
            fields, ("outage", "tie", "load_scale", "rating_mva", "voltage_band", "operated_from", *self.tables)
        )
        outage, tie = (
            one_of(key, fields[key], [line.id for line in self.feeder.lines if line.open == (key == "tie")])
            if fields.get(key)
            else None
            for key in ("outage", "tie")
        )
        tables = dict(self.tables)
        if tie in self._switch_on:
            names, ranges, saved = tables["set_points"]
            tables["set_points"] = (
                names,
                ranges,
                [1.0 if n == self._switch_on[tie] else at for n, at in enumerate(saved)],
            )
        customers, available, soc, points = (read_numbers(fields, key, *table) for key, table in tables.items())
        (names, ranges, _), first = tables["set_points"], len(self.feeder.levers)
        began = read_numbers(fields, "operated_from", names[first:], ranges[first:], points[first:])
        for lever, value in zip(self.levers, points, strict=True):
            if lever.step and lever.is_between_steps(value):
                raise InputError(f"set_points: {lever.name}: {value:g} is no multiple of {lever.step:g}")
        scale = read_field({"load_scale": 1.0, **fields}, "load_scale", 0)
        usual = self._ratings.tolist()
        ratings = read_numbers(fields, "rating_mva", [*self.wiring.limits], [(1e-6, math.inf)] * len(usual), usual)
        derated = tuple((n, rating) for n, rating in enumerate(ratings) if rating != usual[n])
        band = read_band(fields, "voltage_band", 2, "in p.u., as in [0.95, 1.05]")
        state = FeederState(outage, tie, derated, scale, customers, available, band, soc, began, points)
        if (outage or self.switches) and self.switchgear(state).unsupplied(self.closed(state)):
            raise InputError("some buses have no supply; name a `tie`, or close a switch, that restores it")
        return state

    def dump(self, state: FeederState) -> dict[str, Any]:
        tables = {key: dict(zip(ids, getattr(state, key), strict=True)) for key, (ids, *_) in self.tables.items()}
        began = zip(self.controls, state.operated_from, strict=True)
        return {
            "outage": state.outage,
            "tie": state.tie,
            "load_scale": state.load_scale,
            "rating_mva": {self.feeder.lines[n].id: rating for n, rating in state.derated},
            "voltage_band": state.voltage_band and [*state.voltage_band],
            "operated_from": {self.levers[n].name: at for n, at in began if at != state.set_points[n]},
            **tables,
        }

    @cached_property
    def tables(self) -> dict[str, tuple[list[str], list[Numbers], list[float]]]:
        """For each key of a scenario that holds a table: its ids, their ranges and their defaults."""
        renewables = [self.levers[n] for n in self._renewables]
        rows: dict[str, list[tuple[str, Numbers, float]]] = {
            "customer_mw": [(str(bus), (0, peak), 0.0) for bus, peak in self.feeder.customers.items()],
            "available_mw": [(lever.name, (0, lever.high), 0.0) for lever in renewables],
            "soc_mwh": [(cell.name, cell.device.soc_range, cell.device.nominal_mwh) for cell in self.batteries.levers],
            "set_points": [(lever.name, (lever.low, lever.high), lever.nominal) for lever in self.levers],
        }
        return {
            key: ([r[0] for r in table], [r[1] for r in table], [r[2] for r in table]) for key, table in rows.items()
        }

    def nominal(self) -> dict[str, Any]:
        return {}

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return sample_scenario(self, rng)

    @cached_property
    def outages(self) -> list[tuple[str, str | None]]:
        """A few for each network."""
        lines, rng = self.feeder.lines[1:], random.Random(len(self._loads))
        ties: Sequence[str | None] = [line.id for line in lines if line.open]
        pairs = [(line.id, tie) for line in lines if not line.open for tie in ties or [None]]
        saved, drawn = {n for n in self.switches if self.levers[n].nominal}, rng.sample(pairs, min(len(pairs), 30))
        return [
            (outage, tie)
            for outage, tie in drawn
            if not self._switchgear(outage, tie).unsupplied(frozenset({*saved, self._switch_on.get(tie or "", -1)}))
        ][:3]

    def reach(self, states: Sequence[FeederState]) -> Reach:
        least, most = self._ranges[:, None].repeat(len(states), axis=1)
        *_, customers, available, _, soc, _, set_points = zip(*states, strict=True)
        most[:, self._renewables], most[:, self._sheds] = (
            as_table(available),
            as_table(customers)[:, self._shed_customers],
        )
        least[:, self.batteries.places], most[:, self.batteries.places] = self.batteries.reach(as_table(soc))
        least[:, self.switches] = most[:, self.switches] = (points := as_table(set_points))[:, self.switches]
        return Reach(points.clip(least, most), least, most)

    def solve(self, states: Sequence[FeederState]) -> Solution:
        """The cost is that of operations, and of a step's losses, curtailment and shedding at the default prices."""
        reach, customers = self.reach(states), as_table([state.customer_mw for state in states])
        ordinary = np.outer([state.load_scale for state in states], self._loads)
        power = np.hstack([reach.now, customers]) @ self._injects.T - ordinary
        slack = self.feeder.slack_pu / (1 + reach.now[:, self._taps] * self._steps(self._taps)).prod(1, keepdims=True)
        admittances = np.array([self._admittances(state.outage, state.tie, self.closed(state)) for state in states])
        stamps = _stamps(admittances, reach.now[:, self._banks] * self._steps(self._banks))
        solved = self._flow.solve(power, np.hstack([slack, reach.now[:, self._holders]]), stamps)
        ratings = self._ratings[None].repeat(len(states), axis=0)
        for n, state in enumerate(states):
            for line, rating in state.derated:
                ratings[n, line] = rating
        hourly = _PRICES.losses * solved.losses + _PRICES.curtailment * self._curtailed(reach)
        hourly += _PRICES.shedding * reach.now[:, self._sheds].sum(axis=1)
        return Solution(
            (solved.loading / ratings).round(_DIGITS),
            abs(solved.voltage[:, self._flow.place[1:]]).round(_DIGITS),
            cost=self.step_hours * hourly + self.operating_cost(states),
            slack_pu=self.feeder.slack_pu,
        )

    def curtailed_mwh(self, states: Sequence[FeederState]) -> Sequence[float]:
        return (self.step_hours * self._curtailed(self.reach(states))).tolist()  # type: ignore[no-any-return]

    def shed_mwh(self, states: Sequence[FeederState]) -> Sequence[float]:
        return (self.step_hours * self.given(states)[:, self._sheds].sum(axis=1)).tolist()  # type: ignore[no-any-return]

    def open_branches(self, state: FeederState) -> list[str]:
        carrying = self._carrying(state.outage, state.tie, self.closed(state))
        return [line.id for line, carries in zip(self.feeder.lines, carrying, strict=True) if not carries]

    def switchgear(self, state: FeederState) -> Switchgear:
        return self._switchgear(state.outage, state.tie)

    def _curtailed(self, reach: Reach) -> Array:
        return np.asarray((reach.most - reach.now)[:, self._renewables].sum(axis=1))

    def _carrying(self, outage: str | None, tie: str | None, closed: Closed) -> list[bool]:
        return [
            line.id != outage
            and (n in closed if (n := self._switch_on.get(line.id)) else line.id == tie or not line.open)
            for line in self.feeder.lines
        ]

    def _build_switchgear(self, outage: str | None, tie: str | None) -> Switchgear:
        links = self.wiring.links
        fixed = compress(links.values(), self._carrying(outage, tie, frozenset()))
        switches = {n: links[line] for line, n in self._switch_on.items() if line != outage}
        return Switchgear(fixed, switches, self.wiring.buses, [0], radial=True)

    def _steps(self, controls: Sequence[int]) -> list[float]:
        return [self.step_sizes[n] for n in controls]

    def _find_admittances(self, outage: str | None, tie: str | None, closed: Closed) -> Array:
        return np.asarray(
            np.divide(self._carrying(outage, tie, closed), [line.impedance for line in self.feeder.lines])
        )

    @cached_property
    def _flow(self) -> PowerFlow:
        """Every state brings its own stamps for the lines and then the capacitors, and begins without load."""
        buses, lines, holders = (
            np.arange(len(self._loads)),
            np.arange(len(self._ratings)),
            np.array([0, *self._held_buses]),
        )
        kinds, unlimited = (
            np.where(buses, HELD * np.isin(buses, holders), SLACK),
            np.tile([-np.inf, np.inf], (len(buses), 1)),
        )
        nodes = Nodes(kinds, unlimited, np.zeros(len(buses)), np.ones(len(buses)), buses, holders)
        ends = np.array([*self.wiring.links.values(), *([self.levers[n].device.bus] * 2 for n in self._banks)])
        saved = self._admittances(None, None, frozenset(n for n in self.switches if self.levers[n].nominal))
        stamps, gauges = (
            _stamps(saved[None], np.zeros((1, len(self._banks))))[0],
            np.column_stack([lines, lines, 0 * lines]),
        )
        circuit = Circuit(nodes, ends, stamps, np.arange(len(ends)), gauges, np.full(len(lines), 100))
        return PowerFlow(circuit, [np.ones(len(buses), complex)], np.zeros(len(buses), complex))


def _stamps(admittances: Array, susceptances: Array) -> Array:
    lines, banks = admittances[..., None, None] * [[1, -1], [-1, 1]], susceptances[..., None, None] * [[1j, 0], [0, 0]]
    return np.concatenate([lines, banks], axis=1)
