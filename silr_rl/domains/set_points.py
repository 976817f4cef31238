"""Continuous actuators: the set-points that are listed for them, checked, and shown."""

import math

import numpy as np

from silr_rl.verifier import InvalidCall

# The analyses search every sequence of coarse calls, so the more actuators there are, the fewer each may have.
COARSE_CALLS = 36
_NUMBER = (float, int)


def coarse_count(actuators: int) -> int:
    return max(3, min(9, COARSE_CALLS // max(1, actuators)))


def decimals(low: float, high: float, most: int) -> int:
    """The finest decimal place whose steps cut the range into at most this many. It is negative for tens and up."""
    return -math.ceil(math.log10((high - low) / most) - 1e-9) if high > low else 0


def round_set_points(low: float, high: float, places: int) -> list[float]:
    """The round numbers in a range, which a policy can write in few tokens."""
    scale = 10.0**places
    steps = range(math.ceil(round(low * scale, 6)), math.floor(round(high * scale, 6)) + 1)
    values = [round(step / scale, places) for step in steps]
    return [int(value) if value.is_integer() else value for value in values if low <= value <= high] or [low]


def spaced_set_points(low: float, high: float, most: int) -> list[float]:
    """Both ends, and between them at most this many steps of 1, 2 or 5 in the last decimal place."""
    places = decimals(low, high, most) + 1
    step = next(size for size in (2, 5, 10) if (high - low) * 10.0**places / size <= most)
    inner = [value for value in round_set_points(low, high, places) if round(value * 10.0**places) % step == 0]
    return sorted({*inner, low, high})


def legal_number(value: object, low: float, high: float, unit: str) -> float:
    if isinstance(value, bool) or not isinstance(value, _NUMBER) or not low <= value <= high:
        raise InvalidCall(f"{unit} must be a number from {low:g} to {high:g}")
    return float(value)


def shown(value: float, places: int) -> str:
    """Rounded towards zero, so that a bound which is shown is also legal."""
    scale = 10.0 ** max(0, places)
    return np.format_float_positional(math.trunc(round(value * scale, 6)) / scale + 0.0, trim="-")


def shown_severity(sigma: float) -> str:
    """Whole numbers from 1 up, two significant digits below, so that no violation reads as 0."""
    return f"{sigma:.0f}" if sigma >= 1 else np.format_float_positional(sigma, 2, fractional=False, trim="-")
