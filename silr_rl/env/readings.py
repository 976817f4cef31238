"""A state's features as lines of text. Values are rounded to few enough levels that each line can be one token."""

import math
from bisect import bisect
from collections.abc import Mapping
from itertools import pairwise

# In hundredths. Features are of about unit size, and a limit is at 0 or ±1, so the steps are finest there.
_ABOVE_ZERO = (*range(2, 100, 2), *range(100, 200, 5), *range(200, 801, 25))
LEVELS = tuple(hundredths / 100 for hundredths in (*(-n for n in reversed(_ABOVE_ZERO)), 0, *_ABOVE_ZERO))
_BORDERS = [(low + high) / 2 for low, high in pairwise(LEVELS)]


def nearest_level(value: float) -> float:
    return 0.0 if math.isnan(value) else LEVELS[bisect(_BORDERS, value)]


def reading_line(name: str, level: float) -> str:
    return f"{name} {level:g}"


def show_readings(features: Mapping[str, float]) -> str:
    return "\n".join(reading_line(name, nearest_level(value)) for name, value in features.items())
