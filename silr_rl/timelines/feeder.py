"""Generated networks as timelines, with generated days."""

from functools import lru_cache, partial

import numpy as np

from silr_rl.domains.feeders.days import TICKS_PER_DAY, generate_days
from silr_rl.domains.feeders.domain import FeederDomain
from silr_rl.domains.fields import Array
from silr_rl.timelines.base import Moment, Stretch
from silr_rl.timelines.power import PowerTimeline

# An episode may last a week. The day before it has been measured.
_DAYS = 7
_TRACKS = {None: range(1), "train": range(20), "dev": range(100, 105), "test": range(200, 205)}
# As in the suites `feeders` and `feeders-controls`, so that no split has a network of another.
_NETWORKS = {
    "train": [*range(100), *range(10_000, 10_060)],
    "dev": [*range(1_000, 1_020), *range(11_000, 11_010)],
    "test": [*range(2_000, 2_020), *range(12_000, 12_010)],
}


class FeederTimeline(PowerTimeline):
    """A track is the seed of its weather."""

    inner: FeederDomain
    known_names = ("hour",)
    first_row = -TICKS_PER_DAY

    def __init__(self, number: str, foresight: bool) -> None:
        super().__init__(inner := FeederDomain(number, 24 / TICKS_PER_DAY), foresight, inner.step_hours)
        self.name = inner.name = f"feeder:{number}"
        self._days = lru_cache(maxsize=32)(lambda track: generate_days(inner.feeder, [int(number), track], _DAYS + 1))
        self._loads = 1 + len(inner.feeder.customers)
        self.injects = np.where(np.arange(self._days(0).shape[1]) < self._loads, -1, 1)

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        start = partial(Moment, tick=0, state=self.inner.load({}))
        return [
            Stretch(f"day-{track}", self.seen(start(track)), TICKS_PER_DAY, _DAYS * TICKS_PER_DAY)
            for track in _TRACKS[split][:count]
        ]

    def row(self, track: int, tick: int) -> Array:
        rows = self._days(track)
        return np.asarray(rows[min(tick - self.first_row, len(rows) - 1)])

    def under_row(self, moment: Moment, row: Array) -> Moment:
        tops = [top for key in ("customer_mw", "available_mw") for _, top in self.inner.tables[key][1]]
        scale, *powers = row.clip(0, [np.inf, *tops]).tolist()
        customers, available = tuple(powers[: self._loads - 1]), tuple(powers[self._loads - 1 :])
        state = moment.state._replace(load_scale=scale, customer_mw=customers, available_mw=available)
        return moment._replace(state=state, known=(moment.tick % TICKS_PER_DAY * 24 / TICKS_PER_DAY,))


class FeederDays(FeederTimeline):
    """One day on each of many networks. Those are timelines of their own, and this one only stands for them."""

    def __init__(self, foresight: bool) -> None:
        super().__init__("0", foresight)

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        timelines = [FeederTimeline(str(number), self.foresight) for number in _NETWORKS[split or "test"][:count]]
        return [each.stretches(None, 1, 0)[0]._replace(id=each.name, own=each) for each in timelines]
