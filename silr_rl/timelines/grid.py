"""A network with a time series as a timeline."""

from typing import Any

from silr_rl.domains.days import days_of
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.grid.scenario import SETTINGS
from silr_rl.errors import InputError
from silr_rl.timelines.base import Moment, Stretch
from silr_rl.timelines.power import PowerTimeline


class GridTimeline(PowerTimeline):
    """A tick is a row of the series. Nothing is measured before the first, so a controller starts at the second."""

    known_names = ("hour",)

    def __init__(self, inner: GridDomain, foresight: bool) -> None:
        if inner.network.series is None:
            raise InputError("this network has no time series; name one under `series`, as docs/grids.md shows")
        super().__init__(inner, foresight, inner.network.step_hours)
        self._series, self._states = inner.network.series, inner.states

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
        rows = len(self._series.values)
        hour = self._series.clock.hours[min(moment.tick, rows)]
        return moment._replace(state=self._states.at(moment.state, min(tick, rows - 1)), known=(hour,))

    def record(self, happened: Moment) -> dict[str, Any]:
        """Of the elements only the most loaded branch and the two extreme voltages, since there may be thousands."""
        state = happened.state
        [features] = self.inner.features([state], [])
        extremes = ("highest_loading", "lowest_voltage", "highest_voltage")
        return {
            "levels": {name.replace("_", " "): features[name] for name in extremes},
            "charge": self.charge(state),
            "action": {key: value for key, value in self.inner.dump(state).items() if key in SETTINGS},
        }
