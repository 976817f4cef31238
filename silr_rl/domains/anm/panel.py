"""gym-anm's grids as trained policies know them: devices go by number, and slopes are those of the unloaded grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from silr_rl.domains.anm.batched import BatchedBackend
from silr_rl.domains.anm.grid import Grid
from silr_rl.domains.anm.optimum import cheapest
from silr_rl.domains.anm.plant import AnmPlant
from silr_rl.domains.anm.state import AnmState, p_ranges
from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.meters import Meters, reach_of
from silr_rl.domains.power.panel import MAX_LISTED, TOOL, Panel
from silr_rl.domains.protocol import Shorthand, severity_features
from silr_rl.domains.set_points import coarse_count, shown
from silr_rl.verifier import Call, InvalidCall, ViolationState

# A device affects a line that carries this share of its power, and a bus that it moves by this share of the most.
LEAST_SHARE = 0.05
_ARGUMENTS = frozenset({"device", "p_mw", "q_mvar"})


def anm_domain(grid: Grid, backend: str | None = None, capped: bool = False) -> PowerDomain:
    quick = AnmPlant(grid, "power-grid-model")  # the optimiser needs thousands of solves
    panel = Anm6Panel if grid.is_anm6 else AnmPanel
    return PowerDomain(panel(AnmPlant(grid, backend, capped)), partial(cheapest, quick))


class AnmPanel(Panel):
    """For a grid of any size or shape."""

    plant: AnmPlant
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

    def __init__(self, plant: AnmPlant) -> None:
        super().__init__(plant)
        self._grid, self._devices = plant.grid, plant.grid.controlled
        self._places: dict[object, int] = {
            key: n for n, device in enumerate(self._devices) for key in (device.id, str(device.id), device.name)
        }
        self._slopes = _unloaded_slopes(plant.grid)
        self._influences = _influences(plant.grid, self._slopes)
        self._feature_names = [
            *(f"load.{load.id}" for load in plant.grid.loads),
            *(f"{word}.{device.name}" for device in self._devices for word in ("p", "q", "min", "max")),
            *(f"{word}.{line.id}" for line in plant.grid.lines for word in ("flow", "rating", "loading")),
            *(f"voltage.{bus}" for bus in plant.grid.buses),
        ]

    def instructions(self) -> str:
        example = f"such as {self._devices[0].name}(MW)"
        return f"Clear the violations. Make one call to a listed device, {example}. A second number sets MVAr."

    def task(self) -> str:
        grid = self._grid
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

    def tool(self) -> dict[str, Any]:
        properties = {
            "device": {"type": "integer", "description": "The device.", "enum": [d.id for d in self._devices]},
            "p_mw": {"type": "number", "description": "Active power in MW."},
            "q_mvar": {"type": "number", "description": "Reactive power in MVAr; unchanged if left out."},
        }
        return {
            "name": TOOL,
            "description": "Set one device's power. The others keep their set-points.",
            "parameters": {"type": "object", "properties": properties, "required": ["device", "p_mw"]},
        }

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

    def calls_to(self, state: AnmState, set_points: Numbers) -> list[Call]:
        """One for each device whose set-points differ. Each call has both."""
        count = len(self._devices)
        distances = np.hypot(*np.subtract(set_points, state.set_points).reshape(2, count))
        moved = np.flatnonzero(distances > 1e-6 * self._grid.base_mva).tolist()
        return [self.call({n: set_points[n], n + count: set_points[n + count]}) for n in moved]

    def coarse_calls(self, state: AnmState) -> Sequence[Call]:
        return _evenly_spaced_calls(self, *p_ranges(self._grid, state.potential_mw))

    def meters(self, state: AnmState) -> Meters:
        """A line's level is its active power, as a share of what reactive power leaves of its rating."""
        flows, rating = self.plant.flows([state]), np.array(state.rating_mva)
        p_from, (low, high) = flows.p_from_mw[0], self.plant.limits_of([state])[:, 0, len(rating) :]
        room = np.sqrt(np.maximum(rating**2 - flows.apparent_mva[0] ** 2 + p_from**2, (0.05 * rating) ** 2))
        scale = np.concatenate([room, np.maximum((high - low) / 2, 1e-9)])
        level = np.concatenate([p_from, flows.voltage_pu[0] - (low + high) / 2]) / scale
        return Meters(level, self._slopes / scale[:, None], *reach_of(self.plant, state), self.plant.levers)

    def features(self, states: Sequence[AnmState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """Powers are shares of the largest device's range. A loading or a voltage is at its limit at ±1."""
        grid, flows, (least, most) = self._grid, self.plant.flows(states), self.plant.active_reach(states)
        unit = max(abs(bound) for device in self._devices for bound in device.p_range) or 1.0
        load, _, _, rating, _, set_points = zip(*states, strict=True)
        points, count = as_table(set_points), len(self._devices)
        by_device = np.dstack([points[:, :count], points[:, count:], least, most]) / unit
        flow, ratings = np.copysign(flows.apparent_mva, flows.p_from_mw), as_table(rating)
        by_line = np.dstack([flow / unit, ratings / unit, flow / ratings])
        low, high = self.plant.limits_of(states)[..., len(grid.lines) :]
        by_bus = (2 * flows.voltage_pu - low - high) / np.where(high > low, high - low, 2)
        tables = [table.reshape(len(states), -1) for table in (as_table(load) / unit, by_device, by_line, by_bus)]
        rows = [dict(zip(self._feature_names, row, strict=True)) for row in np.hstack(tables).tolist()]
        for row, state, violations in zip(rows, states, readings, strict=True):
            for name in self.plant.unrated_branches(state):
                del row[f"rating.{name}"], row[f"loading.{name}"]
            row |= severity_features(violations)
        return rows

    def _strongest(self, state: AnmState, place: int, strengths: Array) -> list[int]:
        by_p, by_q = np.hsplit(strengths, 2)
        can_help = (by_p + by_q > 0) | (np.array(state.q_mvar) != 0)  # reactive power loads a line too
        return [n for n in self._influences[place] if can_help[n]]

    def _overloaded(self, branch: str, forwards: bool) -> str:
        source, sink = self.plant.wiring.links[branch][:: 1 if forwards else -1]
        return f"line {branch} {source}>{sink}"

    def _lever_row(self, state: AnmState, meters: Meters, n: int) -> str:
        device, q = self._devices[n], state.q_mvar[n]
        now, least, most = (shown(mw, device.places) for mw in (state.p_mw[n], meters.least[n], meters.most[n]))
        return f"{device.name} bus {device.bus} now {now}{f' MVAr {q:g}' if q else ''} min {least} max {most}"


class Anm6Panel(AnmPanel):
    """In fewer tokens, which ANM6's shape allows: a tree, with a line to each controlled device."""

    legend = """\
The state has a row for each device, in MW: `load` is the demand at its bus, `limit` the rating of the line that feeds \
that bus, `now` its set-point, and `min` and `max` how far it can go at present.
Then come the violations. `line 1-3 export +20%` is a line loaded 20% above its rating by power that flows towards the \
slack bus; `import` flows away from it. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. Injecting active or \
reactive power raises nearby voltages."""

    def instructions(self) -> str:
        calls = ", ".join(f"{device.name}(MW)" for device in self._devices)
        return f"Clear the violations. Make one call: {calls}. A second number sets MVAr."

    def meters(self, state: AnmState) -> Meters:
        """Without the reactive levers, since the built-in suites and their baselines are defined on active power."""
        level, *by_lever, levers = super().meters(state)
        count = len(self._devices)
        slope, now, least, most = (table[..., :count] for table in by_lever)
        return Meters(level, slope, now, least, most, levers[:count])

    def describe(self, state: AnmState, violations: ViolationState) -> str:
        """A row for each device, and then one for each violated element, with the voltages first."""
        flows, bands = self.plant.flows([state]), self._grid.voltage_bands
        voltages = zip(flows.voltage_pu[0].tolist(), bands, strict=True)
        above_middle = [voltage - sum(state.voltage_band or band) / 2 for voltage, band in voltages]
        sides = dict(zip(self.plant.elements, [*flows.p_from_mw[0].tolist(), *above_middle], strict=True))
        violated = sorted(violations.severity.items(), key=lambda pair: pair[0].startswith("loading/"))
        rows = [self._violation(element, severity, sides[element]) for element, severity in violated]
        return "\n".join([*self._device_rows(state), "Violations:", *rows])

    def _overloaded(self, branch: str, forwards: bool) -> str:
        """The prompt has no map of the grid, so a line that feeds a device carries that device's name."""
        fed = "".join(f"{d.name} " for d in self._devices if d.bus == self.plant.wiring.links[branch][1])
        return f"{fed}line {branch} {'import' if forwards else 'export'}"

    def _device_rows(self, state: AnmState) -> Iterator[str]:
        grid, (least, most) = self._grid, self.plant.active_reach([state])
        ratings = {line.to_bus: rating for line, rating in zip(grid.lines, state.rating_mva, strict=True)}
        loads = list(zip(grid.loads, state.load_mw, strict=True))
        for n, (device, p, q) in enumerate(zip(self._devices, state.p_mw, state.q_mvar, strict=True)):
            local_load = sum(abs(max(asked, load.p_range[0])) for load, asked in loads if load.bus == device.bus)
            row = f"{device.name} load {local_load:.0f} limit {math.floor(ratings[device.bus])} now {math.trunc(p)}"
            row += f" MVAr {q:g}" if q else ""
            # A generator's maximum is always shown, and a battery's bounds where its charge narrows them.
            row += f" min {int(least[0, n])}" if least[0, n] != device.p_range[0] else ""
            yield row + (
                f" max {int(most[0, n])}" if most[0, n] != device.p_range[1] or not device.soc_range[1] else ""
            )


def _unloaded_slopes(grid: Grid) -> Array:
    """How a MW or MVAr of each lever moves the lines' active power and the voltages. It says nothing of any state."""
    count, loads, probe = len(grid.controlled), len(grid.loads), 1e-4 * grid.base_mva
    injected = np.zeros((1 + count, loads + count, 2))
    injected[1:, loads:, 0] = probe * np.eye(count)
    active, reactive = map(BatchedBackend(grid).solve_injections, (injected, injected[..., ::-1]))
    tables = [[active.p_from_mw, 0 * reactive.p_from_mw], [active.voltage_pu, reactive.voltage_pu]]
    return np.block([[(table[1:] - table[0]).T / probe for table in row] for row in tables])


def _influences(grid: Grid, slopes: Array) -> list[list[int]]:
    """For each element, the controlled devices that affect it, the strongest first: slope times range."""
    spans, (by_p, by_q) = np.array([np.ptp(device.p_range) for device in grid.controlled]), np.hsplit(slopes, 2)
    carried, moved = np.abs(by_p[: len(grid.lines)]), np.hypot(by_p, by_q)[len(grid.lines) :] * spans
    on_lines = np.where(carried >= LEAST_SHARE, carried.round(1).clip(min=LEAST_SHARE) * spans, 0)
    felt = moved >= LEAST_SHARE * moved.max(axis=1, keepdims=True)
    on_buses = np.where(felt, (moved * 1e-4 * grid.base_mva).round(12), 0)
    return [[n for n in np.argsort(-row, kind="stable").tolist() if row[n] > 0] for row in (*on_lines, *on_buses)]


@lru_cache(maxsize=256)  # search asks again at every state of a scenario
def _evenly_spaced_calls(panel: AnmPanel, *ranges: tuple[float, float]) -> tuple[Call, ...]:
    return tuple(
        panel.call({n: p})
        for n, (low, high) in enumerate(ranges)
        for p in dict.fromkeys(np.linspace(low, high, coarse_count(len(ranges))).tolist())
    )
