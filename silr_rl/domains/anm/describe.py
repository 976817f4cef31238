"""The grid's state in few tokens: a row for each device, then a row for each violated element."""

import math
from collections.abc import Iterator

import numpy as np

from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.injections import battery_reach
from silr_rl.domains.anm.state import AnmState, p_ranges
from silr_rl.verifier import ViolationState


def instructions(grid: Grid) -> str:
    calls = ", ".join(f"{device.name}(MW)" for device in grid.controlled)
    return f"Clear the violations. Make one call: {calls}. A second number sets MVAr."


def describe(grid: Grid, state: AnmState, violations: ViolationState, flows: Flows) -> str:
    return "\n".join([*_device_rows(grid, state), "Violations:", *_violation_rows(grid, state, violations, flows)])


def _device_rows(grid: Grid, state: AnmState) -> Iterator[str]:
    ratings = {line.to_bus: rating for line, rating in zip(grid.lines, state.rating_mva, strict=True)}
    loads = list(zip(grid.loads, state.load_mw, strict=True))
    for device, p, q, reach in zip(grid.controlled, state.p_mw, state.q_mvar, _reaches(grid, state), strict=True):
        local_load = sum(abs(max(asked, load.p_range[0])) for load, asked in loads if load.bus == device.bus)
        reactive = f" MVAr {q:g}" if q else ""
        yield (
            f"{device.name} load {local_load:.0f} limit {math.floor(ratings[device.bus])}"
            f" now {math.trunc(p)}{reactive}{reach}"
        )


def _reaches(grid: Grid, state: AnmState) -> list[str]:
    """How far each device can go, rounded inwards. A battery's bounds are shown where its charge narrows them."""
    reaches = [f" max {math.floor(high)}" for _, high in p_ranges(grid, state.potential_mw)[: len(grid.generators)]]
    for battery, soc in zip(grid.batteries, state.soc_mwh, strict=True):
        bounds = zip(("min", "max"), battery_reach(battery, soc), battery.p_range, strict=True)
        reaches.append("".join(f" {word} {int(bound)}" for word, bound, rated in bounds if bound != rated))
    return reaches


def _violation_rows(grid: Grid, state: AnmState, violations: ViolationState, flows: Flows) -> Iterator[str]:
    for bus, voltage, band in zip(grid.buses, flows.voltage_pu[0], grid.voltage_bands, strict=True):
        if sigma := violations.severity.get(f"voltage/{bus}"):
            side = "low" if voltage < sum(state.voltage_band or band) / 2 else "high"
            yield f"bus {bus} {side} {_severity(sigma)}"
    # The prompt has no map of the grid, so a line that feeds a device carries that device's name.
    fed = {device.bus: f"{device.name} " for device in grid.controlled}
    for line, p_from in zip(grid.lines, flows.p_from_mw[0], strict=True):
        if sigma := violations.severity.get(f"loading/{line.id}"):
            direction = "import" if p_from > 0 else "export"
            yield f"{fed.get(line.to_bus, '')}line {line.id} {direction} +{_severity(sigma)}%"


def _severity(sigma: float) -> str:
    """Whole numbers from 1 up, two significant digits below, so that no violation reads as 0."""
    return f"{sigma:.0f}" if sigma >= 1 else np.format_float_positional(sigma, 2, fractional=False, trim="-")
