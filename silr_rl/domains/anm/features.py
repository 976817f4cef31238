"""What an operator's screen shows, as numbers of about unit size."""

from collections.abc import Sequence

import numpy as np

from silr_rl.domains.anm.describe import reach
from silr_rl.domains.anm.grid import Flows, Grid
from silr_rl.domains.anm.state import AnmState


def features(grid: Grid, states: Sequence[AnmState], flows: Flows) -> list[dict[str, float]]:
    """Powers are shares of the largest device's range. A loading or a voltage is at its limit at ±1."""
    unit = max(abs(bound) for device in grid.controlled for bound in device.p_range) or 1.0
    signed_mva = np.copysign(flows.apparent_mva, flows.p_from_mw).tolist()
    rows = []
    for state, powers, voltages in zip(states, signed_mva, flows.voltage_pu.tolist(), strict=True):
        row = {f"load.{load.id}": asked / unit for load, asked in zip(grid.loads, state.load_mw, strict=True)}
        for index, device in enumerate(grid.controlled):
            shown = [("p", state.p_mw[index]), ("q", state.q_mvar[index]), *reach(grid, state, index)]
            row |= {f"{word}.{device.name}": value / unit for word, value in shown}
        for line, power, rating in zip(grid.lines, powers, state.rating_mva, strict=True):
            row[f"flow.{line.id}"] = power / unit
            if rating < np.inf:
                row |= {f"rating.{line.id}": rating / unit, f"loading.{line.id}": power / rating}
        for bus, voltage, own_band in zip(grid.buses, voltages, grid.voltage_bands, strict=True):
            low, high = state.voltage_band or own_band
            row[f"voltage.{bus}"] = (2 * voltage - low - high) / (high - low) if high > low else voltage - low
        rows.append(row)
    return rows
