"""The state of the grid, and its form in a scenario file."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from silr_rl.domains.anm.grid import AnmDevice, Grid
from silr_rl.domains.fields import Numbers, read_band, read_numbers, require_known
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
