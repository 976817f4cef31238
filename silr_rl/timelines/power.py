"""What the timelines of all power grids share: their batteries, and their rule."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from silr_rl.domains.fields import as_table
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import active_levers
from silr_rl.domains.power.relief import tend
from silr_rl.timelines.base import HOLD, Moment, Profiled
from silr_rl.verifier import Call


class PowerTimeline(Profiled):
    inner: PowerDomain

    def __init__(self, inner: PowerDomain, foresight: bool, step_hours: float) -> None:
        super().__init__(inner, foresight)
        self._batteries = inner.batteries
        self.ticks_per_day, self.has_batteries = max(1, round(24 / step_hours)), bool(self._batteries.levers)

    def charged(self, states: Sequence[Any]) -> list[Any]:
        """The controls' operations are paid for too, so the next tick's count from where they now stand."""
        charges = self._batteries.charged(as_table([state.soc_mwh for state in states]), self.inner.battery_mw(states))
        if controls := self.inner.controls:
            states = [state._replace(operated_from=tuple(state.set_points[n] for n in controls)) for state in states]
        return [state._replace(soc_mwh=soc) for state, soc in zip(states, charges, strict=True)]

    def charge(self, state: Any) -> dict[str, float]:
        charges = zip(self._batteries.levers, state.soc_mwh, strict=True)
        return {lever.name: soc / (lever.device.soc_range[1] or 1) for lever, soc in charges}

    def with_charge(self, state: Any, rng: random.Random) -> Any:
        return state._replace(soc_mwh=tuple(rng.uniform(*lever.device.soc_range) for lever in self._batteries.levers))

    def rule(self, moment: Moment) -> Call:
        """It relieves the worst limit. Where there is room, it goes back to the schedule and charges the batteries."""
        domain, state = self.inner, moment.state
        if not domain.levers:
            return HOLD
        meters, preferred = domain.meters(state), np.array(domain.scheduled(state).set_points)
        preferred[active_levers(domain.levers, ["battery"])] = -np.inf
        preferred[domain.controls] = meters.now[domain.controls]
        move = tend(meters, preferred[: len(meters.now)], domain.digits)
        return domain.call(move, state.set_points) if move else HOLD
