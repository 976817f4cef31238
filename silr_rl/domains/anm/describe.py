"""ANM6's state in few tokens: a row for each device, then a row for each violated element."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from silr_rl.domains.anm.grid import Device, Flows, Grid
from silr_rl.domains.anm.injections import battery_reach
from silr_rl.domains.anm.state import AnmState, p_ranges
from silr_rl.domains.set_points import shown_severity
from silr_rl.verifier import ViolationState

LEGEND = """\
The state has a row for each device, in MW: `load` is the demand at its bus, `limit` the rating of the line that feeds \
that bus, `now` its set-point, and `min` and `max` how far it can go at present.
Then come the violations. `line 1-3 export +20%` is a line loaded 20% above its rating by power that flows towards the \
slack bus; `import` flows away from it. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. Injecting active or \
reactive power raises nearby voltages."""


def instructions(grid: Grid) -> str:
    calls = ", ".join(f"{device.name}(MW)" for device in grid.controlled)
    return f"Clear the violations. Make one call: {calls}. A second number sets MVAr."


def describe(grid: Grid, state: AnmState, violations: ViolationState, flows: Flows) -> str:
    return "\n".join([*_device_rows(grid, state), "Violations:", *_violation_rows(grid, state, violations, flows)])


def _device_rows(grid: Grid, state: AnmState) -> Iterator[str]:
    ratings = {line.to_bus: rating for line, rating in zip(grid.lines, state.rating_mva, strict=True)}
    loads = list(zip(grid.loads, state.load_mw, strict=True))
    for index, (device, p, q) in enumerate(zip(grid.controlled, state.p_mw, state.q_mvar, strict=True)):
        local_load = sum(abs(max(asked, load.p_range[0])) for load, asked in loads if load.bus == device.bus)
        reactive = f" MVAr {q:g}" if q else ""
        narrowed = [(word, bound) for word, bound in reach(grid, state, index) if _worth_showing(device, word, bound)]
        yield (
            f"{device.name} load {local_load:.0f} limit {math.floor(ratings[device.bus])}"
            f" now {math.trunc(p)}{reactive}{''.join(f' {word} {int(bound)}' for word, bound in narrowed)}"
        )


def _worth_showing(device: Device, word: str, bound: float) -> bool:
    """A generator's maximum always is, and a battery's bounds are where its charge narrows them."""
    is_battery = device.soc_range[1] > 0
    return bound != device.p_range[word == "max"] if is_battery else word == "max"


def reach(grid: Grid, state: AnmState, index: int) -> list[tuple[str, float]]:
    """How far a controlled device can go at present."""
    bounds: Iterable[Any] = p_ranges(grid, state.potential_mw)[index]
    if (battery := index - len(grid.generators)) >= 0:
        bounds = battery_reach(grid.batteries[battery], state.soc_mwh[battery], grid.step_hours)
    return list(zip(("min", "max"), map(float, bounds), strict=True))


def voltage_side(grid: Grid, state: AnmState, flows: Flows, place: int) -> str:
    return "low" if flows.voltage_pu[0, place] < sum(state.voltage_band or grid.voltage_bands[place]) / 2 else "high"


def _violation_rows(grid: Grid, state: AnmState, violations: ViolationState, flows: Flows) -> Iterator[str]:
    for place, bus in enumerate(grid.buses):
        if sigma := violations.severity.get(f"voltage/{bus}"):
            yield f"bus {bus} {voltage_side(grid, state, flows, place)} {shown_severity(sigma)}"
    # The prompt has no map of the grid, so a line that feeds a device carries that device's name.
    fed = {device.bus: f"{device.name} " for device in grid.controlled}
    for line, p_from in zip(grid.lines, flows.p_from_mw[0], strict=True):
        if sigma := violations.severity.get(f"loading/{line.id}"):
            direction = "import" if p_from > 0 else "export"
            yield f"{fed.get(line.to_bus, '')}line {line.id} {direction} +{shown_severity(sigma)}%"
