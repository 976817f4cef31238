"""A network with a time series as a timeline."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from silr_rl.domains.days import days_of
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.grid.names import shorthand
from silr_rl.domains.grid.state import GridState
from silr_rl.domains.relief import tend
from silr_rl.errors import InputError
from silr_rl.timelines.base import HOLD, Moment, Profiled, Stretch
from silr_rl.verifier import Call


class GridTimeline(Profiled):
    """A tick is a row of the series. Nothing is measured before the first, so a controller starts at the second."""

    inner: GridDomain
    known_names = ("hour",)

    def __init__(self, inner: GridDomain, foresight: bool) -> None:
        super().__init__(inner, foresight)
        if inner.network.series is None:
            raise InputError("this network has no time series; name one under `series`, as docs/grids.md shows")
        self._series, self._states = inner.network.series, inner.states
        self.ticks_per_day = max(1, round(24 * 60 / self._series.step_minutes))
        self.has_batteries = bool(inner.states.batteries)

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        days, chosen = self._series.clock.days, {"all": range(len(self._series.values))}
        if split:
            chosen = {f"day-{n}": days[n] for n in days_of(split, len(days))}
        ticks = [(name, range(max(1, rows.start), rows.stop)) for name, rows in chosen.items() if rows.stop > 1]
        if not ticks:
            raise InputError(f"the series is too short for a {split} split: its only day in that split has one row")
        return [
            Stretch(
                name,
                self.seen(Moment(0, rows.start, self.inner.load({"time_step": rows.start - 1}))),
                len(rows),
                len(rows),
            )
            for name, rows in ticks[:count]
        ]

    def under(self, moment: Moment, tick: int) -> Moment:
        rows = len(self._series.values)
        hour = self._series.clock.hours[min(moment.tick, rows)]
        return moment._replace(state=self._states.at(moment.state, min(tick, rows - 1)), known=(hour,))

    def charged(self, states: Sequence[GridState]) -> list[GridState]:
        return [state._replace(soc_mwh=soc) for state, soc in zip(states, self._states.charged(states), strict=True)]

    def charge(self, state: GridState) -> dict[str, float]:
        cells = (self._states.levers[n].device for n in self._states.batteries)
        return {shorthand(own.name): soc / own.charge[1] for own, soc in zip(cells, state.soc_mwh, strict=True)}

    def with_charge(self, state: GridState, rng: random.Random) -> GridState:
        charges = [self._states.levers[n].device.charge for n in self._states.batteries]
        return state._replace(soc_mwh=tuple(rng.uniform(low, high) for low, high, _ in charges))

    def rule(self, moment: Moment) -> Call:
        if not self._states.levers:
            return HOLD
        preferred = self._states.schedule(moment.state.conditions)
        preferred[self._states.batteries] = -np.inf
        move = tend(self.inner.meters(moment.state), preferred, digits=5)
        return self.inner.lever_call(*move) if move else HOLD

    def record(self, happened: Moment) -> dict[str, Any]:
        """Of the elements only the most loaded branch and the two extreme voltages, since there may be thousands."""
        state = happened.state
        [features] = self.inner.features([state], [])
        return {
            "levels": {
                name.replace("_", " "): features[name]
                for name in ("highest_loading", "lowest_voltage", "highest_voltage")
            },
            "charge": self.charge(state),
            "action": {
                key: value for key, value in self.inner.dump(state).items() if key in ("p_mw", "q_mvar", "vm_pu")
            },
        }
