"""Forecasts of loads and generation. Each gives the rows of some ticks, from the first that has not been measured."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.timelines.base import Profiled

TRUTH, COLUMN = "truth", "column"
# The time over which today's difference from yesterday fades to a third.
_FADING_HOURS = 12
_RECENT_TICKS = 8


class Profile(NamedTuple):
    """One episode's rows by tick, from the `first`. Only `truth` reads one that has not been measured.

    Attributes:
        foretold: the user's own forecast of each row, with NaN where there is none.
    """

    row: Callable[[int], Array]
    first: int
    ticks_per_day: int
    foretold: Array | None = None


# From a profile, a tick and a count to that many rows.
Forecast = Callable[[Profile, int, int], Array]


def profile_of(timeline: Profiled, track: int) -> Profile:
    return Profile(partial(timeline.row, track), timeline.first_row, timeline.ticks_per_day, timeline.foretold)


def persistence(profile: Profile, tick: int, count: int) -> Array:
    return np.tile(profile.row(tick - 1), (count, 1))


def yesterday(profile: Profile, tick: int, count: int) -> Array:
    """It starts from today's last measurement. A time that has no yesterday gets that measurement."""
    then = np.arange(tick - 1, tick + count) - profile.ticks_per_day
    rows = np.array([profile.row(earlier) for earlier in then.clip(min=min(profile.first, tick - 1)).tolist()])
    fading = np.exp(-np.arange(1, count + 1) * 24 / profile.ticks_per_day / _FADING_HOURS)
    return np.asarray(
        rows[1:] + np.where(then[1:] > profile.first, fading, 1)[:, None] * (profile.row(tick - 1) - rows[0])
    )


def column(profile: Profile, tick: int, count: int) -> Array:
    """What has no column of forecasts gets `yesterday`."""
    assert profile.foretold is not None
    given = profile.foretold.take(range(tick, tick + count), axis=0, mode="clip")
    return np.where(np.isnan(given), yesterday(profile, tick, count), given)


def truth(profile: Profile, tick: int, count: int) -> Array:
    return np.array([profile.row(later) for later in range(tick, tick + count)])


FORECASTS: Mapping[str, Forecast] = {"persistence": persistence, "yesterday": yesterday, COLUMN: column, TRUTH: truth}


def recent_error(forecast: Forecast, profile: Profile, tick: int) -> Array:
    """For each place in a row, the root mean square by which the forecast has lately missed the next tick."""
    ticks = range(max(tick - _RECENT_TICKS, profile.first + 1), tick)
    misses = [forecast(profile, then, 1)[0] - profile.row(then) for then in ticks] or [0 * profile.row(tick - 1)]
    return np.asarray(np.sqrt(np.mean(np.square(misses), axis=0)))
