"""The times of a series, as people write them and as the local clock shows them.

Times rise in even steps, written as 2024-06-01T13:45+02:00, 1.6.2024 13:45, 01/06/2024 13:45, 6/1/24 1:45 PM or
01-Jun-2024 13:45; 24:00 is the next midnight. Of day and month, the order that makes the steps even is taken. Hours and
days are those of the clock as it is written, so a day may have 23 or 25 hours. Without offsets from UTC, an hour may be
missing or doubled on the nights on which clocks change in Europe, North America, Australia or New Zealand.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np
import pandas as pd

from silr_rl.domains.fields import Array
from silr_rl.errors import InputError, brief, listing
from silr_rl.runtime.progress import log

_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?"
    r"(?P<date>\d{1,4}[-./ ]+(?:\d\d?|[a-z]{3,9})[-./, ]+\d{1,4}\.?|[a-z]{3,9}\.? \d\d?,? \d{4})?(?:(?:^|[t\s,]+)"
    r"(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))?\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?:z|utc|gmt|[a-z]{2,3}t)?\s*(?:(?P<sign>[-+])(?P<zone_h>\d\d?):?(?P<zone_m>\d\d)?)?)?",
    re.IGNORECASE | re.ASCII,
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_ORDERS = ("%Y %m %d", *_DAY_FIRST, "%m %d %Y", "%m %d %y", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
# One for each rule by which clocks change, where times come without offsets.
_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)
_ANY_DAY = date(2001, 1, 1)


@dataclass(frozen=True)
class Clock:
    """`local` has each row's time on the local clock, and last the time at which the series ends."""

    step_minutes: float
    local: pd.DatetimeIndex

    @cached_property
    def hours(self) -> list[float]:
        return [*((self.local - self.local.normalize()) / pd.Timedelta(hours=1))]

    @cached_property
    def day_of(self) -> Array:
        """For each row. The day on which the clocks change is shorter or longer."""
        return np.unique(np.maximum.accumulate(self.local[:-1].normalize().to_numpy()), return_inverse=True)[1]

    @cached_property
    def days(self) -> list[range]:
        edges = np.searchsorted(self.day_of, range(self.day_of[-1] + 2)).tolist()
        return [range(*rows) for rows in pairwise(edges)]

    def stamp(self, row: int) -> str:
        dated = self.local[0].date() != _ANY_DAY
        return (
            f"{self.local[row]:%Y-%m-%d %H:%M}" if dated else f"{self.local[row]:%H:%M} of day {self.day_of[row] + 1}"
        )

    def row_at(self, time: str) -> int:
        """The row during which the local clock shows this time. A whole number is that of a row."""
        starts, time = self.local[:-1], time.strip()
        extent = (
            f"the series runs from {self.stamp(0)} to {self.stamp(len(starts) - 1)}, in rows 0 to {len(starts) - 1}"
        )
        if time.isascii() and time.isdigit() and len(time) < 10:
            rows = [int(time)] * (int(time) < len(starts))
        else:
            day, seconds, _ = _parts(time)
            dates = [found for [found] in _readings([day], [seconds])] if day else starts.normalize().unique()
            moments = (pd.Timestamp(date) + timedelta(seconds=seconds) for date in dates)
            ends = starts + timedelta(minutes=self.step_minutes)
            rows = [row for moment in moments for row in np.flatnonzero((starts <= moment) & (moment < ends)).tolist()]
        if not rows:
            raise InputError(f"{brief(time)} is in no row: {extent}")
        if len(rows) > 1:
            meant = listing([f"{self.stamp(row)} (row {row})" for row in rows], 2)
            raise InputError(f"{brief(time)} may mean {meant}; write it so, or give the row's number")
        return rows[0]


def is_stamp(cell: str) -> bool:
    with suppress(ValueError):
        return bool(0 < len(cell) < 60 and (_STAMP.fullmatch(cell) or datetime.fromisoformat(cell)))
    return False


def from_midnight(rows: int, minutes: float) -> Clock:
    if rows * minutes > 100 * 365 * 24 * 60:
        raise InputError(f"{rows:,} rows with a step_minutes of {minutes:g} last more than a century")
    return Clock(minutes, pd.Timestamp(_ANY_DAY) + pd.to_timedelta(np.arange(rows + 1) * minutes, "min").round("ms"))


def read_clock(stamps: Sequence[str]) -> Clock:
    """Of the orders in which the dates can be read, the one that makes the steps even."""
    days, seconds, offsets = zip(*map(_parts, stamps), strict=True)
    clocks, breaks = [], []
    for dates in _readings(days, seconds):
        local = pd.DatetimeIndex(np.array(dates, "datetime64[s]") + np.array(seconds, "timedelta64[s]"))
        gaps = _gaps(local, offsets)
        if (uneven := (gaps != gaps[0]) | (gaps <= 0)).any():
            breaks.append(1 + int(uneven.argmax()))
        else:
            clocks.append(Clock(gaps[0] / 60, local.append(local[-1:] + timedelta(seconds=gaps[0]))))
    if not clocks:
        before, after = stamps[max(breaks) - 1 : max(breaks) + 1]
        raise InputError(f"times must rise in even steps, and do not from {brief(before)} to {brief(after)}")
    if len(clocks) > 1:
        one, other = (f"{clock.local[-2]:%Y-%m-%d}" for clock in clocks[:2])
        doubt = f"day and month could be either way round: {brief(stamps[-1])} may be {one} or {other}"
        if len({clock.step_minutes for clock in clocks}) > 1:
            raise InputError(f"{doubt}; write the dates as in {one}")
        log.warning("In the series, %s. The steps and the hours are the same in both readings.", doubt)
    return clocks[0]


def _parts(stamp: str) -> tuple[str, int, int | None]:
    """The date as text, the seconds since its midnight, and the seconds ahead of UTC."""
    if not is_stamp(stamp):
        raise InputError(f"the time {brief(stamp)} is not written as 2024-05-31 13:45 or 31.5.2024 13:45")
    if not (found := _STAMP.fullmatch(stamp)):
        return _parts(datetime.fromisoformat(stamp).isoformat(timespec="seconds")[:25])
    hour, minute, second, zone_h, zone_m = (float(found[key] or 0) for key in ("h", "m", "s", "zone_h", "zone_m"))
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    if minute >= 60 or second >= 60 or (seconds := round(3600 * hour + 60 * minute + second)) > 24 * 3600:
        raise InputError(f"{brief(stamp)} is no time of day")
    offset = int(f"{found['sign']}{3600 * zone_h + 60 * zone_m:.0f}") if found["sign"] else None
    return found["date"] or "", seconds, offset


def _readings(days: Sequence[str], seconds: Sequence[int]) -> list[list[date]]:
    if not any(days):  # a new day begins where the clock falls back by more than it does in autumn
        passed = accumulate((late < early - 3600 for early, late in pairwise(seconds)), initial=0)
        return [[_ANY_DAY + timedelta(count) for count in passed]]
    dotted = re.fullmatch(r"\d\d?\.[\d. ]+", days[0])  # nobody writes the month first with dots
    found, unread = [], []
    for order in _DAY_FIRST if dotted else _ORDERS:
        dates: dict[str, date] = {}
        with suppress(ValueError):
            for day in dict.fromkeys(days):
                dates[day] = datetime.strptime(" ".join(re.findall(r"\w+", day)), order).date()
            if dates not in found:
                found.append(dates)
        unread.append(len(dates))
    if not found:
        raise InputError(
            f"the date {brief([*dict.fromkeys(days)][max(unread)])} is not written as 2024-05-31 or 31.5.2024"
        )
    return [[dates[day] for day in days] for dates in found]


def _gaps(local: pd.DatetimeIndex, offsets: Sequence[int | None]) -> Array:
    """The seconds that pass between rows. Without offsets, the hour of a clock change may be missing or doubled."""
    gaps = np.diff(local.to_numpy("datetime64[s]").astype(float) - [offset or 0 for offset in offsets])
    if np.ptp(gaps) in (3600, 7200) and gaps.max() > 0 and not any(offsets):
        step = timedelta(seconds=gaps[gaps > 0].min())
        for zone, times in product(_ZONES, (local, local - step)):  # a row may bear the time at which its step ends
            summer = ~times.duplicated()
            real = times.tz_localize(zone, ambiguous=summer, nonexistent="NaT")
            if ((real[1:] - real[:-1]) == step).all():
                return np.full(len(gaps), step.total_seconds())
    return np.asarray(gaps)
