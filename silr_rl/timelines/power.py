"""What the timelines of all power grids share: their batteries, their rule and their briefing."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import islice
from typing import Any

import numpy as np

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array, Numbers, as_table
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import CLOSED, RENEWABLE, active_levers
from silr_rl.domains.power.relief import tend
from silr_rl.timelines.base import HOLD, Moment, Profiled
from silr_rl.timelines.briefing import write_day_briefing
from silr_rl.verifier import Call, ViolationState, join_calls

_briefing = lru_cache(maxsize=128)(write_day_briefing)  # for a prompt and its move


@lru_cache(maxsize=8)
def _reading(domain: PowerDomain, state: Any) -> ViolationState:
    """A tick's last call is `hold`, which asks again for the state that the one before it led to."""
    return domain.read([state])[0]


class PowerTimeline(Profiled):
    inner: PowerDomain

    def __init__(self, inner: PowerDomain, foresight: bool, step_hours: float) -> None:
        super().__init__(inner, foresight)
        self._batteries, self._set = inner.batteries, [n for n in range(len(inner.levers)) if n not in inner.switches]
        self.set_levers = [inner.levers[n] for n in self._set]
        self.action_range = np.reshape([(lever.low, lever.high) for lever in self.set_levers], (-1, 2)).T
        self.ticks_per_day, self.has_batteries = max(1, round(24 / step_hours)), bool(self._batteries.levers)

    def read(self, states: Sequence[Moment]) -> list[ViolationState]:
        return [_reading(self.inner, states[0].state)] if len(states) == 1 else super().read(states)

    def charged(self, states: Sequence[Any]) -> list[Any]:
        """The controls' operations are paid for too, so the next tick's count from where they now stand."""
        charges = self._batteries.charged(as_table([state.soc_mwh for state in states]), self.inner.battery_mw(states))
        if controls := self.inner.controls:
            states = [state._replace(operated_from=tuple(state.set_points[n] for n in controls)) for state in states]
        return [state._replace(soc_mwh=soc) for state, soc in zip(states, charges, strict=True)]

    def held(self, moment: Moment, ticks: int) -> Moment:
        """At one power, the charge changes alike in every tick."""
        [reached], cells = self.aged([moment]), self._batteries
        change = (soc := np.array(reached.state.soc_mwh)) - moment.state.soc_mwh
        room = np.where(change > 0, cells.full - soc, cells.empty - soc)[change != 0] / change[change != 0]
        more = int(room.min(initial=ticks - 1))
        state = reached.state._replace(soc_mwh=tuple((soc + more * change).clip(cells.empty, cells.full).tolist()))
        return reached._replace(tick=reached.tick + more, state=state)

    def operations(self, happened: Moment) -> dict[str, int]:
        domain, steps = self.inner, dict[str, int]()
        for n, moved in zip(domain.controls, domain.operated([happened.state])[0], strict=True):
            kind = domain.levers[n].device.kind
            steps[kind] = steps.get(kind, 0) + round(abs(moved))
        return steps

    def charge(self, state: Any) -> dict[str, float]:
        charges = zip(self._batteries.levers, state.soc_mwh, strict=True)
        return {lever.name: soc / (lever.device.soc_range[1] or 1) for lever, soc in charges}

    def spent(self, state: Any) -> dict[str, str]:
        cells, soc = self._batteries, np.array(state.soc_mwh)
        ends = zip(cells.levers, soc - cells.empty < 1e-6, cells.full - soc < 1e-6, strict=True)
        return {lever.name: "empty" if empty else "full" for lever, empty, full in ends if empty or full}

    def set_points(self, moment: Moment) -> Numbers:
        return moment.state.set_points  # type: ignore[no-any-return]

    def effective(self, moment: Moment) -> tuple[Array, Array]:
        spans = [(lever.high - lever.low) * (lever.quantity != CLOSED) for lever in self.inner.levers]
        return self.inner.reach([moment.state]).now[0], np.array(spans)

    def legal(self, points: Array) -> Numbers:
        return tuple(lever.nearest(value) for lever, value in zip(self.inner.levers, points.tolist(), strict=True))

    def call_to(self, moment: Moment, points: Numbers) -> Call:
        changed = [n for n, value in enumerate(points) if value != moment.state.set_points[n]]
        return join_calls(self.inner.calls_setting(moment.state, points, changed) or [HOLD])

    def action(self, state: Any) -> list[float]:
        """For an agent that sets all levers at once, but the switches."""
        return np.take(state.set_points, self._set).clip(*self.action_range).tolist()  # type: ignore[no-any-return]

    def call(self, action: Array) -> Call:
        moves: dict[str, dict[int, float]] = {}
        for n, lever, value in zip(self._set, self.set_levers, action.clip(*self.action_range).tolist(), strict=True):
            moves.setdefault(lever.device.name, {})[n] = lever.nearest(value)
        return join_calls([*map(self.inner.call, moves.values())])

    def breach(self, moment: Moment, element: str, severity: float) -> tuple[str, str]:
        family, _, name = element.partition("/")
        name = f"bus {name}" if family == "voltage" else f"line {name}" if name[0].isdigit() else name
        return name, "at " + self.inner.readings(moment.state, [element])[element].partition(",")[0]

    def with_charge(self, state: Any, rng: random.Random) -> Any:
        return state._replace(soc_mwh=tuple(rng.uniform(*lever.device.soc_range) for lever in self._batteries.levers))

    def record(self, happened: Moment) -> dict[str, Any]:
        """Of the elements only the most loaded branch and the two extreme voltages, since there may be thousands."""
        state = happened.state
        [features] = self.inner.features([state], [])
        extremes = ("highest_loading", "lowest_voltage", "highest_voltage")
        return {
            "levels": {name.replace("_", " "): features[name] for name in extremes},
            "charge": self.charge(state),
            "action": self.settings(state),
        }

    def settings(self, state: Any) -> Any:
        """The set-points, as a tick's trace has them."""
        return {"set_points": self.inner.dump(state)["set_points"]}

    def briefing(self, moment: Moment, texts: tuple[str, ...] = ()) -> Briefing:
        self.inner.hold(moment.state)  # which refuses a network without levers
        return _briefing(self.inner, moment.state, texts)

    def opf(self, moment: Moment) -> Sequence[Call]:
        """A renewable that may give all that it is offered gets no cap, which would curtail its next rise."""
        domain, state = self.inner, moment.state
        best: Any = reduce(domain.apply, calls := domain.opf(state), state)
        (now, least, most), uncapped = domain.reach_of(best), domain.scheduled(best).set_points
        free = [n for n in active_levers(domain.levers, RENEWABLE) if most[n] - now[n] <= 1e-4 * (most[n] - least[n])]
        if not (lifted := {n: uncapped[n] for n in free if best.set_points[n] < uncapped[n]}):
            return calls
        return self.call_to(moment, domain.moved(best, lifted).set_points).parts

    def rule(self, moment: Moment) -> Call:
        """It relieves the worst limit. Where there is room, it goes back to the schedule and charges the batteries."""
        move = next(self._moves(moment.state), None)
        return self.inner.call(move, moment.state.set_points) if move else HOLD

    def after_rule(self, moment: Moment, calls: int) -> Moment:
        state = moment.state
        for move in islice(self._moves(state), calls):
            state = self.inner.moved(state, move)
        return moment._replace(state=state)

    def _moves(self, state: Any) -> Iterator[dict[int, float]]:
        """The rule's, one after another. It reads the meters once, and then follows their slopes."""
        if not (domain := self.inner).levers:
            return
        meters, preferred = domain.meters(state), np.array(domain.scheduled(state).set_points)
        preferred[active_levers(domain.levers, ["battery"])] = -np.inf
        preferred[domain.controls] = meters.now[domain.controls]
        while move := tend(meters, preferred[: len(meters.now)], domain.digits):
            yield move
            state, now = domain.moved(state, move), meters.now.copy()
            now[[*move]] = np.clip([*move.values()], meters.least[[*move]], meters.most[[*move]])
            level = meters.level + np.nan_to_num(meters.slope) @ (now - meters.now)
            meters = domain.meters(state) if min(move) in domain.switches else meters._replace(level=level, now=now)
