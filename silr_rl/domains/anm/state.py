"""The state of the grid, and its form in a scenario file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from silr_rl.domains.anm.grid import Device, Grid
from silr_rl.errors import InputError, brief, located, unknown

Numbers = tuple[float, ...]

# The simulator clips a load or a potential to the device's rating. Past this multiple, that would hide a wrong unit.
MAX_OVER_RATING = 10


class AnmState(NamedTuple):
    """One frozen moment and the set-points in force. Each tuple follows the grid's order of devices or lines."""

    load_mw: Numbers
    potential_mw: Numbers
    soc_mwh: Numbers
    rating_mva: Numbers
    voltage_band: Numbers | None
    p_mw: Numbers
    q_mvar: Numbers


def p_ranges(grid: Grid, potential_mw: Numbers) -> list[tuple[float, float]]:
    """The legal active set-points of each controlled device."""
    capped = [
        (generator.p_range[0], min(generator.p_range[1], potential))
        for generator, potential in zip(grid.generators, potential_mw, strict=True)
    ]
    return capped + [battery.p_range for battery in grid.batteries]


def load_state(grid: Grid, fields: Mapping[str, Any]) -> AnmState:
    for key in fields:
        if key not in AnmState._fields:
            raise unknown("key", key, (*AnmState._fields, "id", "domain", "split"))

    def read(key: str, ids: Sequence[str], ranges: Sequence[Numbers], defaults: Sequence[float] = ()) -> Numbers:
        with located(key):
            return _read_table(fields.get(key), dict(zip(ids, ranges, strict=True)), defaults)

    load = read("load_mw", _ids(grid.loads), [(-math.inf, 0)] * len(grid.loads))
    potential = read("potential_mw", _ids(grid.generators), [(g.p_range[0], math.inf) for g in grid.generators])
    for key, devices, values in (("load_mw", grid.loads, load), ("potential_mw", grid.generators, potential)):
        for device, value in zip(devices, values, strict=True):
            if abs(value) > MAX_OVER_RATING * (rated := max(map(abs, device.p_range))):
                raise InputError(f"{key}: {device.id}: {value:g} is far beyond the device's {rated:g} MW; is it in kW?")
    soc = read("soc_mwh", _ids(grid.batteries), [battery.soc_range for battery in grid.batteries])
    nominal = [line.rating_mva for line in grid.lines]
    rating = read("rating_mva", [line.id for line in grid.lines], [(0.001, math.inf)] * len(nominal), nominal)
    legal_p = p_ranges(grid, potential)
    initial_p = [high for _, high in legal_p[: len(grid.generators)]] + [0.0] * len(grid.batteries)
    p = read("p_mw", _ids(grid.controlled), legal_p, initial_p)
    q = read("q_mvar", _ids(grid.controlled), [device.q_range for device in grid.controlled], [0.0] * len(p))
    with located("voltage_band"):
        band = _read_band(fields.get("voltage_band"))
    return AnmState(load, potential, soc, rating, band, p, q)


def dump_state(grid: Grid, state: AnmState) -> dict[str, Any]:
    def table(ids: Sequence[str], values: Numbers) -> dict[str, float]:
        return dict(zip(ids, values, strict=True))

    return {
        "load_mw": table(_ids(grid.loads), state.load_mw),
        "potential_mw": table(_ids(grid.generators), state.potential_mw),
        "soc_mwh": table(_ids(grid.batteries), state.soc_mwh),
        "rating_mva": table([line.id for line in grid.lines], state.rating_mva),
        "voltage_band": state.voltage_band and list(state.voltage_band),
        "p_mw": table(_ids(grid.controlled), state.p_mw),
        "q_mvar": table(_ids(grid.controlled), state.q_mvar),
    }


def _ids(devices: Sequence[Device]) -> list[str]:
    return [str(device.id) for device in devices]


def _read_table(given: Any, ranges: Mapping[str, Numbers], defaults: Sequence[float]) -> Numbers:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise InputError(f"expected an object with the keys {', '.join(ranges)}, found {brief(given)}")
    values = dict(zip(ranges, defaults, strict=False))
    for key, value in given.items():
        name = str(key).strip()
        if name not in ranges:
            raise InputError(f"{brief(key)} does not belong here; the keys are {', '.join(ranges)}")
        with located(name):
            values[name] = _read_number(value, *ranges[name])
    if missing := [name for name in ranges if name not in values]:
        raise InputError(f"needs a value for {', '.join(missing)}")
    return tuple(values[name] for name in ranges)


def _read_number(value: Any, low: float, high: float) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"expected a finite number, found {brief(value)}")
    if number > high and low == -math.inf:
        raise InputError(f"{number:g} has the wrong sign; a load draws power, so write {-number:g}")
    if not low <= number <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"must be {bounds}, not {number:g}")
    return number


def _read_band(given: Any) -> Numbers | None:
    if given is None:
        return None
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise InputError(f"expected [low, high] in p.u., as in [0.98, 1.02], found {brief(given)}")
    low, high = (_read_number(edge, 0, 2) for edge in given)
    if low >= high:
        raise InputError(f"the low edge {low:g} must be below the high edge {high:g}")
    return low, high
