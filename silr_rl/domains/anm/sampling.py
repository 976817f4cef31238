"""Random operating points of the grid."""

import random
from typing import Any

from silr_rl.domains.anm.grid import Grid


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
        return round(rng.uniform(low, high), 1) + 0.0  # adding 0.0 turns -0.0 into 0.0

    fields: dict[str, Any] = {
        "load_mw": {str(load.id): draw(*load.p_range) for load in grid.loads},
        "potential_mw": {str(generator.id): draw(*generator.p_range) for generator in grid.generators},
        "soc_mwh": {str(battery.id): draw(*battery.soc_range) for battery in grid.batteries},
        "rating_mva": {},
    }
    device_buses = {device.bus for device in grid.controlled}
    for line in grid.lines:
        if shares := device_lines if line.to_bus in device_buses else other_lines:
            fields["rating_mva"][line.id] = draw(shares[0] * line.rating_mva, shares[1] * line.rating_mva)
    if voltage_band:
        fields["voltage_band"] = list(voltage_band)
    return fields


def operating_point(fields: dict[str, Any]) -> tuple[float, ...]:
    """What must differ between any two mined scenarios: a new charge or rating alone is not enough."""
    return (*fields["load_mw"].values(), *fields["potential_mw"].values())
