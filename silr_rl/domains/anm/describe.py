"""The grid's state in few tokens: a line for each device, then one for each other violated element."""

import math
from collections.abc import Sequence

import numpy as np

from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.state import AnmState, p_ranges
from silr_rl.verifier import ViolationState


def instructions(grid: Grid) -> str:
    *others, last = (f"{device.name}(MW)" for device in grid.controlled)
    return f"Clear the grid's violations. Answer with one call: {', '.join(others)} or {last}, or add MVAr: {last[:-1]},MVAr)."


def describe(grid: Grid, state: AnmState, violations: ViolationState, flows: Flows) -> str:
    faults = {}
    for line, p_from in zip(grid.lines, flows.p_from_mw[0], strict=True):
        if sigma := violations.severity.get(f"loading/{line.id}"):
            faults[line.id] = f"line {line.id} {'import' if p_from > 0 else 'export'} +{_severity(sigma)}%"
    for bus, voltage, band in zip(grid.buses, flows.voltage_pu[0], grid.voltage_bands, strict=True):
        if sigma := violations.severity.get(f"voltage/{bus}"):
            side = "low" if voltage < sum(state.voltage_band or band) / 2 else "high"
            faults[str(bus)] = f"bus {bus} {side} {_severity(sigma)}"

    # Powers are rounded down, so that a policy which repeats a number from the prompt makes a legal call.
    reserves = [f"of {math.floor(high)}" for _, high in p_ranges(grid, state.potential_mw)[: len(grid.generators)]]
    reserves += [f"charge {soc:.0f}" for soc in state.soc_mwh]
    rows = []
    for device, p, q, reserve in zip(grid.controlled, state.p_mw, state.q_mvar, reserves, strict=True):
        reactive = f" MVAr {q:g}" if q else ""
        feeder = next(index for index, line in enumerate(grid.lines) if line.to_bus == device.bus)
        rows.append(
            f"{device.name} {math.trunc(p)}{reactive} {reserve} limit {math.floor(state.rating_mva[feeder])}"
            f" load {_local_load(grid, state.load_mw, device.bus):.0f} {faults.pop(grid.lines[feeder].id, 'ok')}"
        )
    return "\n".join([*rows, *faults.values()])


def _local_load(grid: Grid, load_mw: Sequence[float], bus: int) -> float:
    return sum(
        abs(max(asked, load.p_range[0])) for load, asked in zip(grid.loads, load_mw, strict=True) if load.bus == bus
    )


def _severity(sigma: float) -> str:
    """Whole numbers from 1 up, two significant digits below, so that no violation reads as 0."""
    return f"{sigma:.0f}" if sigma >= 1 else np.format_float_positional(sigma, 2, fractional=False, trim="-")
