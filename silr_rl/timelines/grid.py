"""A network with a time series as a timeline."""

from typing import Any

import numpy as np

from silr_rl.domains.days import days_of
from silr_rl.domains.fields import Array
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.grid.scenario import SETTINGS
from silr_rl.errors import InputError
from silr_rl.timelines.base import Moment, Stretch
from silr_rl.timelines.power import PowerTimeline


class GridTimeline(PowerTimeline):
    """A tick is a row of the series. Nothing is measured before the first, so a controller starts at the second."""

    known_names = ("hour",)
    first_row = 0

    def __init__(self, inner: GridDomain, foresight: bool) -> None:
        if inner.network.series is None:
            raise InputError("this network has no time series; name one under `series`, as docs/grids.md shows")
        super().__init__(inner, foresight, inner.network.step_hours)
        self._series, self._states = inner.network.series, inner.states
        self.injects, self.foretold = self._series.injects(), self._series.foretold
        self.last_row = len(self._series.values) - 1

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        days, chosen = self._series.clock.days, {"all": range(len(self._series.values))}
        if split:
            chosen = {f"day-{n}": days[n] for n in days_of(split, len(days))}
        ticks = [(name, range(max(1, rows.start), rows.stop)) for name, rows in chosen.items() if rows.stop > 1]
        if not ticks:
            raise InputError(f"the series is too short for a {split} split: its only day in that split has one row")
        stretches = []
        for name, rows in ticks[:count]:
            start = Moment(0, rows.start, self.inner.load({"time_step": rows.start - 1}))
            stretches.append(Stretch(name, self.seen(start), len(rows), len(rows)))
        return stretches

    def under(self, moment: Moment, tick: int) -> Moment:
        return self._clocked(moment, self._states.at(moment.state, min(tick, len(self._series.values) - 1)))

    def row(self, track: int, tick: int) -> Array:
        return np.asarray(self._series.values[min(tick, len(self._series.values) - 1)])

    def under_row(self, moment: Moment, row: Array) -> Moment:
        """The state keeps the time step that was last measured, so that it tells nothing of the true future."""
        state = self._states.at(moment.state, moment.state.conditions.time_step, tuple(row.tolist()))
        return self._clocked(moment, state)

    def settings(self, state: Any) -> Any:
        return {key: value for key, value in self.inner.dump(state).items() if key in SETTINGS}

    def _clocked(self, moment: Moment, state: Any) -> Moment:
        hours = self._series.clock.hours
        return moment._replace(state=state, known=(hours[min(moment.tick, len(hours) - 1)],))
