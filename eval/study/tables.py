"""A suite as arrays, read by its own simulator. A state is a scenario's number and a row of set-points.

Readings have a row for each element and a column for each state, which makes sums over a few elements quick.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.anm.backends import BatchedBackend
from silr_rl.domains.anm.grid import Dispatch, Grid
from silr_rl.domains.anm.injections import Injections
from silr_rl.domains.citylearn import domain as city
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.plant import CRITICAL_LOADING_PERCENT, CRITICAL_VOLTAGE_PU
from silr_rl.domains.suites import Suite
from silr_rl.env.numbers import Layout
from silr_rl.env.rules import Env

Array = np.ndarray


class Readings(NamedTuple):
    """`penalty` is NaN where the simulator found no solution. `raw` is what the features need besides."""

    severity: Array
    critical: Array
    margin: Array
    penalty: Array
    raw: Array

    def __call__(self, columns: Array) -> "Readings":
        return Readings(*(part.take(columns, axis=-1) for part in self))


class Table(ABC):
    elements: list[str]
    set_points: Array

    def __init__(self, suite: Suite, layout: Layout) -> None:
        env, starts = Env(), suite.starts()
        self.layout, self.states = layout, [start.state for start in starts]
        self.days = [suite.domains[0].scenario_day(state) for state in self.states]
        self.legal = np.array([np.concatenate(layout.masks(start)) for start in starts])
        self.owner = np.repeat(np.arange(len(layout.calls)), [*map(len, layout.calls.values())])
        self.value = np.array([[*call.arguments.values()][1] for call in layout.actions], float)
        self.first_features = layout.encode(env, starts)
        self.prepare(suite.domains[0])
        names = np.array([element.partition("/")[0] for element in self.elements])
        self.families = {str(name): names == name for name in dict.fromkeys(names)}
        self.start = self.read(np.arange(len(starts)), self.set_points)

    @abstractmethod
    def prepare(self, domain: Any) -> None: ...

    @abstractmethod
    def read(self, scenarios: Array, set_points: Array) -> Readings: ...

    @abstractmethod
    def moving_features(self, scenarios: Array, set_points: Array, raw: Array) -> dict[str, Array]: ...

    def features(self, scenarios: Array, set_points: Array, readings: Readings) -> Array:
        moving = self.moving_features(scenarios, set_points, readings.raw)
        moving |= _named("violated", self.elements, readings.severity > 0)
        moving |= _named("severity", self.elements, np.arcsinh(readings.severity))
        features = self.first_features[scenarios]
        features[:, [self.layout.features.index(name) for name in moving]] = np.array([*moving.values()], np.float32).T
        return features

    def moved(self, set_points: Array, calls: Array) -> Array:
        moved = set_points.copy()
        moved[np.arange(len(calls)), self.owner[calls]] = self.value[calls]
        return moved

    def _column(self, field: str) -> Array:
        return np.array([getattr(state, field) for state in self.states], float)

    def _readings(self, excess: Array, room: Array, critical: Array, penalty: Array, raw: Array) -> Readings:
        severity, margins = np.maximum(excess, 0), (-excess / room).clip(0, 1)
        margin = np.mean([margins[members].min(axis=0) for members in self.families.values()], axis=0)
        return Readings(severity, (severity > critical).any(axis=0) | np.isnan(penalty), margin, penalty, raw)


class FixedPoint:
    """The power flow on gym-anm's own admittances. On six buses this is ten times as fast as Newton's method."""

    def __init__(self, grid: Grid) -> None:
        self.base, admittance = grid.base_mva, grid.simulator.Y_bus.toarray()
        if grid.slack_bus or any(line.b or line.shift or line.tap != 1 for line in grid.lines):
            raise ValueError("only plain lines are modelled, and a slack at bus 0")
        self.impedance = np.linalg.inv(admittance[1:, 1:])
        self.at_bus = np.equal.outer(grid.buses, [device.bus for device in grid.loads + grid.controlled]) + 0j
        self.ends = np.array([(line.from_bus, line.to_bus) for line in grid.lines]).T
        self.series = np.array([[1 / complex(line.r, line.x)] for line in grid.lines])

    def __call__(self, injected: Array) -> tuple[tuple[Array, ...], Array]:
        """The flows, with a column for each state, and which of them have converged."""
        drawn = (self.at_bus @ injected.view(complex)[..., 0].T).conj() / self.base
        voltage = 1 + self.impedance @ drawn
        for _ in range(10):
            previous, voltage = (
                voltage,
                1 + self.impedance @ (drawn * voltage * (1 / (voltage.real**2 + voltage.imag**2))),
            )
        start, end = np.vstack([np.ones(len(injected)), voltage])[self.ends]
        current = self.series * (start - end) * self.base
        flows = abs(current) * np.maximum(abs(start), abs(end)), (start * current.conj()).real, abs(voltage)
        return flows, (abs(voltage - previous) < 1e-7).all(axis=0)


class AnmTable(Table):
    def prepare(self, domain: Any) -> None:
        self.grid = grid = domain.grid
        self.elements, self.backend = domain.elements, BatchedBackend(grid)
        self.set_points = self._column("p_mw")
        self.fixed = [self._column(field) for field in ("load_mw", "potential_mw", "soc_mwh", "q_mvar")]
        self.inject, self.solver = Injections(grid), FixedPoint(grid)
        self.rating = self._column("rating_mva").T.copy()
        bands = [[state.voltage_band or own for own in grid.voltage_bands] for state in self.states]
        self.low, self.high = np.array(bands).T.copy()

    def read(self, scenarios: Array, set_points: Array) -> Readings:
        grid, (load, potential, soc, q) = self.grid, (column.take(scenarios, 0) for column in self.fixed)
        injected = self.inject(Dispatch(load, potential, soc, set_points, q))
        (mva, p_from, voltage), settled = self.solver(injected)
        if not settled.all():
            for part, solved in zip(
                (mva, p_from, voltage), self.backend.solve_injections(injected[~settled])[:3], strict=True
            ):
                part[:, ~settled] = solved.T
        rating, low, high = (limits.take(scenarios, 1) for limits in (self.rating, self.low, self.high))
        outside = np.maximum(voltage - high, low - voltage)
        per_unit = (mva - rating).clip(min=0).sum(axis=0) / grid.base_mva + outside.clip(min=0).sum(axis=0)
        return self._readings(
            np.vstack([100 * mva / rating - 100, outside]),
            np.vstack([np.full_like(mva, 100), (high - low) / 2]),
            np.repeat([CRITICAL_LOADING_PERCENT, CRITICAL_VOLTAGE_PU], [len(mva), len(voltage)])[:, None],
            grid.step_hours * grid.penalty_weight * per_unit,
            np.vstack([np.copysign(mva, p_from), (2 * voltage - low - high) / (high - low)]),
        )

    def moving_features(self, scenarios: Array, set_points: Array, raw: Array) -> dict[str, Array]:
        grid, lines = self.grid, [line.id for line in self.grid.lines]
        unit, flows = max(abs(bound) for device in grid.controlled for bound in device.p_range), raw[: len(lines)]
        return {
            **_named("p", self.layout.calls, set_points.T / unit),
            **_named("flow", lines, flows / unit),
            **_named("loading", lines, flows / self.rating[:, scenarios]),
            **_named("voltage", grid.buses, raw[len(lines) :]),
        }


class CityTable(Table):
    """CityLearn's battery is run once for each charge and set-point that can occur."""

    def prepare(self, domain: Any) -> None:
        batteries, run = domain.district.batteries, domain.district.run_battery
        self.elements = [*(f"soc/{battery.building}" for battery in batteries), "feeder/import", "feeder/export"]
        self.set_points, self.idle = self._column("power_kw"), self._column("idle_load_kw")
        self.powers = np.unique([*self.value, *self.set_points.flat])
        self.results = np.array(
            [[[run(n, soc, p) for p in self.powers.tolist()] for n, soc in enumerate(s.soc_kwh)] for s in self.states]
        )
        self.capacity, self.unit = np.array([[b.capacity_kwh] for b in batteries]), max(b.power_kw for b in batteries)
        self.floor, self.ceiling = ((edge * self.capacity).round(5) for edge in self._column("soc_band").T)
        self.limits = np.array([self._column("import_limit_kw"), self._column("export_limit_kw")])

    def read(self, scenarios: Array, set_points: Array) -> Readings:
        batteries = np.arange(len(self.capacity))[:, None]
        results = self.results[scenarios, batteries, self.powers.searchsorted(set_points.T)]
        soc, net = results[..., 0].round(5), (self.idle[scenarios] + results[..., 1].sum(axis=0)).round(5)
        floor, ceiling, limits = self.floor[:, scenarios], self.ceiling[:, scenarios], self.limits[:, scenarios]
        excess = np.vstack([np.maximum(soc - ceiling, floor - soc), [net, -net] - limits])
        return self._readings(
            excess,
            np.vstack([(ceiling - floor) / 2, limits]),
            city.CRITICAL_SHARE * np.vstack([ceiling - floor, limits]),
            excess.clip(min=0).sum(axis=0),
            np.vstack([soc / self.capacity, -excess[-2:] / self.unit]),
        )

    def moving_features(self, scenarios: Array, set_points: Array, raw: Array) -> dict[str, Array]:
        names, rooms = self.layout.calls, {"import_room": raw[-2], "export_room": raw[-1]}
        return rooms | _named("soc_after", names, raw[:-2]) | _named("p", names, set_points.T / self.unit)


def tabulate(suite: Suite, layout: Layout) -> Table:
    return (AnmTable if isinstance(suite.domains[0], PowerDomain) else CityTable)(suite, layout)


def _named(word: str, names: Any, rows: Array) -> dict[str, Array]:
    return {f"{word}.{name}": row for name, row in zip(names, rows, strict=True)}
