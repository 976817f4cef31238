"""The state of the district, and its form in a scenario file."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from silr_rl.domains.citylearn.district import District
from silr_rl.domains.fields import Numbers, read_band, read_number, read_numbers, require_known
from silr_rl.errors import InputError, located

# A battery clips at its physical limits, so only a tighter band can be violated.
SOC_BAND = (0.1, 0.9)


class CityState(NamedTuple):
    """One frozen time step and the set-points in force. Each tuple follows the district's order of batteries.

    `worn_kwh` is the capacity that each has lost through use.
    """

    time_step: int | None
    idle_load_kw: float
    import_limit_kw: float
    export_limit_kw: float
    soc_band: Numbers
    soc_kwh: Numbers
    worn_kwh: Numbers
    power_kw: Numbers


def load_state(district: District, fields: Mapping[str, Any]) -> CityState:
    def number(key: str, low: float = -math.inf, high: float = math.inf) -> float:
        with located(key):
            return read_number(fields.get(key), low, high)

    require_known(fields, CityState._fields)
    time_step = None
    if fields.get("time_step") is not None:
        if not (given := number("time_step", district.time_steps[0], district.time_steps[-1])).is_integer():
            raise InputError(f"time_step: must be a whole number, not {given:g}")
        time_step = int(given)
    if fields.get("idle_load_kw") is not None:
        idle = number("idle_load_kw", -1e9, 1e9)
    elif time_step is not None:
        idle = district.idle_load_kw(time_step)
    else:
        raise InputError("needs a time_step of the dataset, or an idle_load_kw of its own")
    batteries, ids = district.batteries, _ids(district)
    return CityState(
        time_step,
        idle,
        number("import_limit_kw", 0.001),
        number("export_limit_kw", 0.001),
        read_band(fields, "soc_band", 1, "as shares of capacity, as in [0.1, 0.9]") or SOC_BAND,
        read_numbers(fields, "soc_kwh", ids, [(b.floor_kwh, b.capacity_kwh) for b in batteries]),
        read_numbers(fields, "worn_kwh", ids, [(0, b.capacity_kwh) for b in batteries], [0.0] * len(ids)),
        read_numbers(fields, "power_kw", ids, [(-b.power_kw, b.power_kw) for b in batteries], [0.0] * len(ids)),
    )


def dump_state(district: District, state: CityState) -> dict[str, Any]:
    fields = {**state._asdict(), "soc_band": list(state.soc_band)}
    fields |= {key: dict(zip(_ids(district), fields[key], strict=True)) for key in ("soc_kwh", "worn_kwh", "power_kw")}
    if not any(state.worn_kwh):
        del fields["worn_kwh"]
    return fields


def _ids(district: District) -> list[str]:
    return [str(battery.building) for battery in district.batteries]
