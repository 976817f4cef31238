"""A network with a time series as a timeline."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from silr_rl.domains.grid.devices import shorthand
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.grid.state import GridState
from silr_rl.domains.relief import tend
from silr_rl.errors import InputError
from silr_rl.timelines.base import HOLD, Moment, Profiled, Stretch, periods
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
        self.ticks_per_day, self.has_batteries = self._series.steps_per_day, bool(inner.states.batteries)

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        days = periods(range(1, len(self._series.values)), self.ticks_per_day, split, "day", self._series.offset + 1)
        return [
            Stretch(
                name,
                self.seen(Moment(0, steps.start, self.inner.load({"time_step": steps.start - 1}))),
                len(steps),
                len(steps),
            )
            for name, steps in [*days.items()][:count]
            if steps
        ]

    def under(self, moment: Moment, tick: int) -> Moment:
        conditions = moment.state.conditions._replace(time_step=min(tick, len(self._series.values) - 1))
        state = moment.state._replace(conditions=conditions, available_mw=self._states.available(conditions))
        hour = (moment.tick + self._series.offset) % self.ticks_per_day * self.inner.network.step_hours
        return moment._replace(state=state, known=(hour,))

    def charged(self, states: Sequence[GridState]) -> list[GridState]:
        return [state._replace(soc_mwh=soc) for state, soc in zip(states, self._states.charged(states), strict=True)]

    def charge(self, state: GridState) -> dict[str, float]:
        cells = (self._states.levers[n].device for n in self._states.batteries)
        return {shorthand(own.name): soc / own.charge[1] for own, soc in zip(cells, state.soc_mwh, strict=True)}

    def with_charge(self, state: GridState, rng: random.Random) -> GridState:
        charges = [self._states.levers[n].device.charge for n in self._states.batteries]
        return state._replace(soc_mwh=tuple(rng.uniform(low, high) for low, high, _ in charges))

    def rule(self, moment: Moment) -> Call:
        preferred = np.array([lever.nominal for lever in self._states.levers])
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
