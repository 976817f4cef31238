"""The state of the grid: its form in a scenario file, and how one is drawn at random."""

import math
import random
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from silr_rl.domains.anm.grid import AnmDevice, Dispatch, Grid
from silr_rl.domains.fields import Numbers, as_table, read_band, read_numbers, require_known
from silr_rl.domains.set_points import decimals
from silr_rl.errors import InputError

# The simulator clips a load or a potential to the device's rating. Past this multiple, that would hide a wrong unit.
MAX_OVER_RATING = 10


class AnmState(NamedTuple):
    """One frozen moment and the set-points in force. Each tuple follows the grid's order of devices or lines."""

    load_mw: Numbers
    potential_mw: Numbers
    soc_mwh: Numbers
    rating_mva: Numbers
    voltage_band: Numbers | None
    set_points: Numbers

    @property
    def p_mw(self) -> Numbers:
        return self.set_points[: len(self.set_points) // 2]

    @property
    def q_mvar(self) -> Numbers:
        return self.set_points[len(self.set_points) // 2 :]


def as_dispatch(states: Sequence[AnmState]) -> Dispatch:
    load, potential, soc, _, _, set_points = zip(*states, strict=True)
    powers, count = as_table(set_points), len(set_points[0]) // 2
    return Dispatch(as_table(load), as_table(potential), as_table(soc), powers[:, :count], powers[:, count:])


def p_ranges(grid: Grid, potential_mw: Numbers) -> list[tuple[float, float]]:
    """The legal active set-points of each controlled device."""
    capped = [
        (generator.p_range[0], min(generator.p_range[1], potential))
        for generator, potential in zip(grid.generators, potential_mw, strict=True)
    ]
    return capped + [battery.p_range for battery in grid.batteries]


def load_state(grid: Grid, fields: Mapping[str, Any], capped: bool) -> AnmState:
    require_known(fields, (*AnmState._fields[:-1], "p_mw", "q_mvar"))
    read = partial(read_numbers, fields)
    load = read("load_mw", _ids(grid.loads), [(-math.inf, 0)] * len(grid.loads))
    potential = read("potential_mw", _ids(grid.generators), [(g.p_range[0], math.inf) for g in grid.generators])
    for key, devices, values in (("load_mw", grid.loads, load), ("potential_mw", grid.generators, potential)):
        for device, value in zip(devices, values, strict=True):
            if abs(value) > MAX_OVER_RATING * (rated := max(map(abs, device.p_range))):
                raise InputError(f"{key}: {device.id}: {value:g} is far beyond the device's {rated:g} MW; is it in kW?")
    soc = read("soc_mwh", _ids(grid.batteries), [battery.soc_range for battery in grid.batteries])
    nominal = [line.rating_mva for line in grid.lines]
    rating = read("rating_mva", [line.id for line in grid.lines], [(0.001, math.inf)] * len(nominal), nominal)
    legal_p = [device.p_range for device in grid.controlled] if capped else p_ranges(grid, potential)
    initial_p = [high for _, high in legal_p[: len(grid.generators)]] + [0.0] * len(grid.batteries)
    p = read("p_mw", _ids(grid.controlled), legal_p, initial_p)
    q = read("q_mvar", _ids(grid.controlled), [device.q_range for device in grid.controlled], [0.0] * len(p))
    band = read_band(fields, "voltage_band", 2, "in p.u., as in [0.98, 1.02]")
    return AnmState(load, potential, soc, rating, band, p + q)


def dump_state(grid: Grid, state: AnmState) -> dict[str, Any]:
    def table(ids: Sequence[str], values: Numbers) -> dict[str, float]:
        return {key: value for key, value in zip(ids, values, strict=True) if value < math.inf}  # JSON has no infinity

    return {
        "load_mw": table(_ids(grid.loads), state.load_mw),
        "potential_mw": table(_ids(grid.generators), state.potential_mw),
        "soc_mwh": table(_ids(grid.batteries), state.soc_mwh),
        "rating_mva": table([line.id for line in grid.lines], state.rating_mva),
        "voltage_band": state.voltage_band and list(state.voltage_band),
        "p_mw": table(_ids(grid.controlled), state.p_mw),
        "q_mvar": table(_ids(grid.controlled), state.q_mvar),
    }


def _ids(devices: Sequence[AnmDevice]) -> list[str]:
    return [str(device.id) for device in devices]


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
