"""Synthetic days for a generated network: a town's load, its large customers, and the sun and the wind."""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from silr_rl.domains.feeders.network import Feeder
from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import RENEWABLE, active_levers

TICKS_PER_DAY = 96


def generate_days(feeder: Feeder, seed: list[int], days: int) -> Array:
    """A row for each tick from a midnight: the scale of the load, each customer's MW, and each renewable's."""
    rng, hours = np.random.default_rng(seed), np.arange(days * TICKS_PER_DAY) * 24 / TICKS_PER_DAY % 24

    def drift(lasting_hours: float) -> Array:
        """A standard normal value that forgets itself over that time."""
        kept = np.exp(-24 / TICKS_PER_DAY / lasting_hours)
        shocks = rng.normal(size=len(hours)) * np.sqrt(1 - kept**2)
        return np.asarray(lfilter([1], [1, -kept], shocks, zi=[kept * rng.normal()])[0])

    def bump(hour: float, width: float) -> Array:
        return np.asarray(np.exp(-((((hours - hour + 12) % 24 - 12) / width) ** 2)))

    town = rng.uniform(0.8, 1.2) * (0.35 + 0.35 * bump(10, 4) + 0.6 * bump(19, 2.5)) * (1 + 0.04 * drift(2))
    customers = [
        peak * (0.15 + 0.8 * bump(rng.uniform(8, 20), rng.uniform(2, 5)) + 0.04 * drift(2)).clip(0, 1)
        for peak in feeder.customers.values()
    ]
    sun = np.cos((hours - 12.5) * np.pi / rng.uniform(10, 15)).clip(min=0) * (abs(hours - 12.5) < 8)
    weather = {"solar": sun * expit(2 + drift(12)), "wind": expit(1 + 1.5 * drift(48) + 0.2 * drift(3))}
    offered = [
        lever.high * (weather[lever.device.kind] * (1 + 0.03 * drift(1))).clip(0, 1)
        for lever in map(feeder.levers.__getitem__, active_levers(feeder.levers, RENEWABLE))
    ]
    return np.column_stack([town, *customers, *offered]).round(6)
