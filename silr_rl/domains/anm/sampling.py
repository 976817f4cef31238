"""Random operating points of the grid."""

import math
import random
from typing import Any

from silr_rl.domains.anm.grid import Grid
from silr_rl.domains.set_points import decimals
from silr_rl.errors import InputError


def sample_scenario(
    grid: Grid,
    rng: random.Random,
    *,
    device_lines: tuple[float, float] | None = None,
    other_lines: tuple[float, float] | None = None,
    voltage_band: tuple[float, float] | None = None,
) -> dict[str, Any]:
    """Scenario fields with uniform loads, potentials and charge.

    `device_lines` and `other_lines` are the ranges, as shares of nominal, from which the ratings of the lines that
    feed a controlled device, and of the rest, are drawn. None keeps the nominal rating.
    """

    def draw(low: float, high: float) -> float:
        if not math.isfinite(high - low):
            raise InputError("loads are drawn from their ranges, so each load needs a PMIN")
        drawn = round(rng.uniform(low, high), max(1, decimals(0, max(-low, high), 100)))
        return drawn + 0.0  # adding 0.0 turns -0.0 into 0.0

    def within(low: float, high: float) -> float:
        return min(max(draw(low, high), low), high)  # rounding may step over a bound that is not round

    fields: dict[str, Any] = {
        "load_mw": {str(load.id): draw(*load.p_range) for load in grid.loads},
        "potential_mw": {str(generator.id): within(*generator.p_range) for generator in grid.generators},
        "soc_mwh": {str(battery.id): within(*battery.soc_range) for battery in grid.batteries},
        "rating_mva": {},
    }
    device_buses = {device.bus for device in grid.controlled}
    for line in grid.lines:
        if (shares := device_lines if line.to_bus in device_buses else other_lines) and line.rating_mva < math.inf:
            fields["rating_mva"][line.id] = draw(shares[0] * line.rating_mva, shares[1] * line.rating_mva)
    if voltage_band:
        fields["voltage_band"] = list(voltage_band)
    return fields
