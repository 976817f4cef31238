"""The state of the district: its form in a scenario file, and how one is drawn at random."""

import math
import random
from collections.abc import Mapping
from typing import Any, NamedTuple

from silr_rl.domains.citylearn.district import Battery, District
from silr_rl.domains.days import days_of
from silr_rl.domains.fields import (
    Numbers,
    read_band,
    read_field,
    read_numbers,
    read_time_step,
    require_known,
)
from silr_rl.domains.set_points import decimals, round_set_points
from silr_rl.errors import InputError

# A battery clips at its physical limits, so only a tighter band can be violated.
SOC_BAND = (0.1, 0.9)
SET_POINTS = 50
# However large the district, this many batteries are off their schedule, so that an episode's steps suffice.
ASTRAY = (2, 3)
LIMIT_SHARES = (0.4, 0.9)
# A day with little import or export is rated as if its peak were this share of the batteries' power.
LEAST_PEAK = 0.2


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
    require_known(fields, CityState._fields)
    time_step = read_time_step(fields, district.time_steps)
    if fields.get("idle_load_kw") is not None:
        idle = read_field(fields, "idle_load_kw", -1e9, 1e9)
    elif time_step is not None:
        idle = district.idle_load_kw(time_step)
    else:
        raise InputError("needs a time_step of the dataset, or an idle_load_kw of its own")
    batteries, ids = district.batteries, _ids(district)
    return CityState(
        time_step,
        idle,
        read_field(fields, "import_limit_kw", 0.001),
        read_field(fields, "export_limit_kw", 0.001),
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


def listed_powers(battery: Battery) -> list[float]:
    reach = (-battery.power_kw, battery.power_kw)
    return round_set_points(*reach, decimals(*reach, SET_POINTS))


def sample_scenario(district: District, rng: random.Random, split: str) -> dict[str, Any]:
    """The load is the dataset's, on a day of this split. Charges, set-points and the feeder's limits are drawn."""
    days = days_of(split, math.ceil(len(district.time_steps) / district.steps_per_day))
    day, batteries = rng.choice(days), district.batteries
    time_step, loads = rng.choice(district.day(day)), district.idle_day(day)
    astray = rng.sample(batteries, min(len(batteries), rng.choice(ASTRAY)))
    least = LEAST_PEAK * sum(battery.power_kw for battery in batteries)
    soc, power = {}, {}
    for battery in batteries:
        low, high = (0.0, 1.0) if battery in astray else (SOC_BAND[0] + 0.02, SOC_BAND[1] - 0.02)
        drawn = round(rng.uniform(low, high) * battery.capacity_kwh, 1)
        soc[str(battery.building)] = min(max(drawn, battery.floor_kwh), battery.capacity_kwh)
        if battery in astray:
            power[str(battery.building)] = rng.choice(listed_powers(battery))
    return {
        "time_step": time_step,
        "idle_load_kw": district.idle_load_kw(time_step),
        "import_limit_kw": max(0.1, round(rng.uniform(*LIMIT_SHARES) * max(least, max(loads)), 1)),
        "export_limit_kw": max(0.1, round(rng.uniform(*LIMIT_SHARES) * max(least, -min(loads)), 1)),
        "soc_kwh": soc,
        "power_kw": power,
    }
