"""The prompt for a grid of any size or shape: its violated elements, and the devices that affect them."""

import math
from collections.abc import Mapping

import numpy as np

from silr_rl.domains import relief
from silr_rl.domains.anm.describe import reach, voltage_side
from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.meters import read_meters
from silr_rl.domains.anm.sensitivities import Sensitivities
from silr_rl.domains.anm.state import AnmState
from silr_rl.domains.set_points import shown, shown_severity
from silr_rl.verifier import ViolationState, by_family

ROWS_PER_FAMILY = 8
DEVICES_PER_ELEMENT = 4
# A device affects a line that carries this share of its power, and a bus that it moves by this share of the most.
LEAST_SHARE = 0.05

LEGEND = """\
The state lists the devices that affect a violation, in MW: `now` is the set-point, and `min` and `max` how far it can \
go at present.
Then come the worst violations, each with those devices, the strongest first. `line 1-3 1>3 +20%` is a line loaded 20% \
above its rating by power that flows from bus 1 to bus 3. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. \
Injecting active or reactive power raises nearby voltages."""


def instructions(grid: Grid) -> str:
    example = grid.controlled[0].name
    return f"Clear the violations. Make one call to a listed device, such as {example}(MW). A second number sets MVAr."


def find_influences(grid: Grid, table: Sensitivities) -> dict[str, list[int]]:
    """For each element, the controlled devices that affect it, the strongest first: sensitivity times range."""
    spans = np.array([np.ptp(device.p_range) for device in grid.controlled])
    carried, moved = np.abs(table.flow_by_p), np.hypot(table.voltage_by_p, table.voltage_by_q) * spans
    strengths = np.vstack(
        [
            np.where(carried >= LEAST_SHARE, carried.round(1).clip(min=LEAST_SHARE) * spans, 0),
            np.where(
                moved >= LEAST_SHARE * moved.max(axis=1, keepdims=True), (moved * 1e-4 * grid.base_mva).round(12), 0
            ),
        ]
    )
    return {
        element: [index for index in np.argsort(-row, kind="stable").tolist() if row[index] > 0]
        for element, row in zip(grid.elements, strengths, strict=True)
    }


def describe(
    influences: Mapping[str, list[int]],
    table: Sensitivities,
    grid: Grid,
    state: AnmState,
    violations: ViolationState,
    flows: Flows,
) -> str:
    rows, named = [], set()
    by_p, by_q = np.hsplit(relief.reach(read_meters(grid, table, state, flows, reactive=True)), 2)
    can_help = (by_p + by_q > 0) | (np.array(state.q_mvar) != 0)  # reactive power loads a line too
    for family, severities in by_family(violations.severity).items():
        worst = sorted(severities, key=lambda element: -severities[element])[:ROWS_PER_FAMILY]
        for element in worst:
            usable = can_help[grid.elements.index(element)]
            listed = [index for index in influences[element] if usable[index]][:DEVICES_PER_ELEMENT]
            names = " ".join(grid.controlled[index].name for index in listed)
            rows.append(f"{_violation(grid, state, flows, element, severities[element])}: {names or 'no device'}")
            named.update(listed)
        if rest := len(severities) - len(worst):
            rows.append(f"and {rest} smaller of {family}")
    devices = []
    for index in sorted(named):
        device, q = grid.controlled[index], state.q_mvar[index]
        now = shown(state.p_mw[index], device.places) + (f" MVAr {q:g}" if q else "")
        bounds = " ".join(f"{word} {shown(bound, device.places)}" for word, bound in reach(grid, state, index))
        devices.append(f"{device.name} bus {device.bus} now {now} {bounds}")
    return "\n".join([*devices, "Violations:", *rows])


def _violation(grid: Grid, state: AnmState, flows: Flows, element: str, sigma: float) -> str:
    place = grid.elements.index(element)
    if place >= len(grid.lines):
        place -= len(grid.lines)
        return f"bus {grid.buses[place]} {voltage_side(grid, state, flows, place)} {shown_severity(sigma)}"
    line = grid.lines[place]
    source, sink = (line.from_bus, line.to_bus)[:: int(math.copysign(1, flows.p_from_mw[0, place]))]
    return f"line {line.id} {source}>{sink} +{shown_severity(sigma)}%"
