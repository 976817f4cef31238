"""Random scenarios at the dataset's time steps. Each day belongs to one split."""

import math
import random
from typing import Any

from silr_rl.domains.citylearn.district import Battery, District
from silr_rl.domains.citylearn.state import SOC_BAND
from silr_rl.domains.days import days_of
from silr_rl.domains.set_points import decimals, round_set_points

SET_POINTS = 50
# However large the district, this many batteries are off their schedule, so that an episode's steps suffice.
ASTRAY = (2, 3)
LIMIT_SHARES = (0.4, 0.9)
# A day with little import or export is rated as if its peak were this share of the batteries' power.
LEAST_PEAK = 0.2


def listed_powers(battery: Battery) -> list[float]:
    reach = (-battery.power_kw, battery.power_kw)
    return round_set_points(*reach, decimals(*reach, SET_POINTS))


def sample_scenario(district: District, rng: random.Random, split: str) -> dict[str, Any]:
    """The load is the dataset's. Charges, set-points and the feeder's derated limits are drawn."""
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
