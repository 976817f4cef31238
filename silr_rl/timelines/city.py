"""A CityLearn district as a timeline. Each building pays its own tariff for what it imports, as in CityLearn's cost."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.citylearn.state import LEAST_PEAK, CityState
from silr_rl.domains.days import split_of
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.protocol import Shorthand, tool_schema
from silr_rl.domains.set_points import legal_number, spaced_set_points
from silr_rl.domains.suites import SPLITS
from silr_rl.errors import InputError
from silr_rl.timelines.base import HOLD, Moment, Profiled, Stretch, dial, inner_states
from silr_rl.verifier import Call, InvalidCall, ViolationState, join_calls

ALL = "set_batteries"
SET_POINTS = 40
_SURVEYED_DAYS = 12
_ALL_MEANS = "Set every battery to one share of its power, from -1 to 1; positive charges."


class CityTimeline(Profiled):
    """A tick is the dataset's time step.

    `known` has its hour, the first building's tariff, and each building's load less its battery.
    """

    inner: CityDomain
    has_batteries = True
    injects = -1

    def __init__(self, inner: CityDomain, foresight: bool) -> None:
        super().__init__(inner, foresight)
        self.district = district = inner.district
        self.first_row, self.last_row = district.time_steps[0], district.time_steps[-1]
        self.ticks_per_day, count = district.steps_per_day, len(district.environment.buildings)
        self.known_names = ["hour", "tariff", *(f"load.b{n}" for n in range(1, count + 1))]
        self.tools = [*self.tools, tool_schema(ALL, _ALL_MEANS, {"share": {"type": "number"}}, ["share"])]
        self.shorthands = {**self.shorthands, "all": Shorthand(ALL, {}, ("share",))}
        self.instructions += " all(share) sets every battery, from -1 to 1."
        self._tops = np.array([battery.power_kw for battery in district.batteries])
        self._homes = [battery.building - 1 for battery in district.batteries]
        self._calls = {
            f"b{battery.building}": [inner.call(index, p) for p in spaced_set_points(-top, top, SET_POINTS)]
            for index, (battery, top) in enumerate(zip(district.batteries, self._tops.tolist(), strict=True))
        }
        self._calls["all"] = [Call(ALL, {"share": share}) for share in spaced_set_points(-1, 1, SET_POINTS)]
        self._calls[HOLD.name] = [HOLD]

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        if self.district.environment.community_market_enabled:
            raise InputError("community_market: a timeline bills each building at its tariff, not at market prices")
        weeks, state = self._weeks(split) if split else {"all": self.district.time_steps}, self.idle()
        return [
            Stretch(name, self.seen(Moment(0, steps.start, state)), len(steps), len(steps))
            for name, steps in [*weeks.items()][:count]
        ]

    def _weeks(self, split: str) -> dict[str, range]:
        steps, length = self.district.time_steps, 7 * self.ticks_per_day
        firsts = enumerate(range(0, len(steps), length))
        if not (found := {f"week-{n}": steps[first : first + length] for n, first in firsts if split_of(n) == split}):
            raise InputError(f"the data is too short for a {split} split: {len(SPLITS)} splits need as many weeks")
        return found

    def idle(self) -> CityState:
        """The batteries may use all of their range. The feeder is rated for the median daily peak of training days."""
        district = self.district
        days = [step for week in self._weeks("train").values() for step in week[:: self.ticks_per_day]]
        loads = [district.idle_day(district.day_of(step)) for step in days[:: -(-len(days) // _SURVEYED_DAYS)]]
        peaks = np.median([(max(day), -min(day)) for day in loads], axis=0).clip(min=LEAST_PEAK * self._tops.sum())
        import_kw, export_kw = peaks.round(1).tolist()
        zeros = (0.0,) * len(self._tops)
        return CityState(None, 0.0, import_kw, export_kw, (0.0, 1.0), district.initial_kwh, zeros, zeros)

    def row(self, track: int, tick: int) -> Array:
        steps = self.district.time_steps
        if tick < steps.start:
            return np.zeros(len(self.known_names[2:]))
        return np.asarray(self.district.building_loads_kw(min(tick, steps[-1])))

    def under_row(self, moment: Moment, row: Array) -> Moment:
        loads = row.tolist()
        state = CityState._make((None, round(sum(loads), 4), *moment.state[2:]))
        known = (self.district.hour(moment.tick), float(self.district.tariffs(moment.tick)[0]), *loads)
        return Moment(moment.track, moment.tick, state, known, moment.calls)

    def charged(self, states: Sequence[CityState]) -> list[CityState]:
        ends, flowing = self.inner.simulate(states)[0], self.inner.run_batteries(states)[..., 1]
        charges, wear = self.district.aged(ends, np.array([state.worn_kwh for state in states]), flowing)
        aged = zip(states, charges.tolist(), wear.tolist(), strict=True)
        return [state._replace(soc_kwh=tuple(soc), worn_kwh=tuple(worn)) for state, soc, worn in aged]

    def charge(self, state: CityState) -> dict[str, float]:
        return {
            f"b{battery.building}": soc / battery.capacity_kwh
            for battery, soc in zip(self.district.batteries, state.soc_kwh, strict=True)
        }

    def spent(self, state: CityState) -> dict[str, str]:
        """Within a hundredth, since CityLearn's batteries only creep towards their ends."""
        return {
            f"b{battery.building}": "empty" if soc < battery.capacity_kwh / 2 else "full"
            for battery, soc, worn in zip(self.district.batteries, state.soc_kwh, state.worn_kwh, strict=True)
            if min(soc - battery.floor_kwh, battery.capacity_kwh - worn - soc) < 0.01 * battery.capacity_kwh
        }

    def set_points(self, moment: Moment) -> Numbers:
        return moment.state.power_kw  # type: ignore[no-any-return]

    def effective(self, moment: Moment) -> tuple[Array, Array]:
        return self.inner.run_batteries([moment.state])[0, :, 1], 2 * self._tops

    def call_to(self, moment: Moment, points: Numbers) -> Call:
        return self.call(np.array(points) / self._tops)

    def breach(self, moment: Moment, element: str, severity: float) -> tuple[str, str]:
        if element.startswith("soc/"):
            return super().breach(moment, element, severity)
        return "the feeder", f"at {abs(self.record(moment)['levels']['feeder']):.1%}"

    def with_charge(self, state: CityState, rng: random.Random) -> CityState:
        share, batteries = rng.random(), self.district.batteries
        charges = (b.floor_kwh + (b.capacity_kwh - b.floor_kwh) * (share + rng.random()) / 2 for b in batteries)
        return state._replace(soc_kwh=tuple(charges))

    def apply(self, state: Moment, call: Call) -> Moment:
        if call.name != ALL:
            return super().apply(state, call)
        if call.arguments.keys() != {"share"}:
            raise InvalidCall("the argument is share")
        share = legal_number(call.arguments["share"], -1, 1, "share")
        powers = tuple((share * self._tops).tolist())
        return state._replace(state=state.state._replace(power_kw=powers), calls=state.calls + 1)

    def calls(self, state: Moment) -> Mapping[str, Sequence[Call]]:
        return self._calls

    def read(self, states: Sequence[Moment]) -> list[ViolationState]:
        loads = np.array([moment.known[2:] for moment in states])
        tariffs = self.district.tariffs([moment.tick for moment in states])
        loads[:, self._homes] += self.inner.run_batteries(inner_states(states))[..., 1]
        bills = ((tariffs * loads.clip(min=0)).sum(axis=1) * self.district.step_hours).tolist()
        return [replace(reading, cost=bill) for reading, bill in zip(super().read(states), bills, strict=True)]

    def describe(self, state: Moment, violations: ViolationState) -> str:
        tariffs = self.district.tariffs(state.tick)
        others = [f"tariff.b{n} {tariff:.3g}" for n, tariff in enumerate(tariffs, 1) if tariff != tariffs[0]]
        return "\n".join([*others, super().describe(state, violations)])

    def lasting_features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """Without the last tick's set-points, which one call of `all` replaces.

        They follow the load, so a critic that sees them takes them for its cause, and misses what charge is worth.
        """
        return [
            self.known_features(moment)
            | {f"soc.{name}": share for name, share in self.charge(moment.state).items()}
            | {f"p.{n}": share * bool(moment.calls) for n, share in enumerate(self.action(moment.state))}
            | {"calls_made": moment.calls / 2}
            for moment in states
        ]

    def known_features(self, moment: Moment) -> dict[str, float]:
        hour, tariff, *loads = moment.known
        shares = dict(zip(self.known_names[2:], (loads / self._tops.max()).tolist(), strict=True))
        return dial("clock", hour / 24) | {"tariff": tariff / self.district.highest_tariff} | shares

    def rule(self, moment: Moment) -> Call:
        """Each battery covers its own building, and then the feeder is relieved."""
        if moment.calls:
            return super().rule(moment)
        return self.call(-np.array(moment.known[2:])[self._homes] / self._tops)

    def action(self, state: CityState) -> list[float]:
        """Each battery's share of its power, as CityLearn takes it."""
        return (state.power_kw / self._tops).tolist()  # type: ignore[no-any-return]

    def call(self, action: Array) -> Call:
        powers = (np.clip(action, -1, 1) * self._tops).tolist()
        return join_calls([self.inner.call(index, power) for index, power in enumerate(powers)])

    def record(self, happened: Moment) -> dict[str, Any]:
        state = happened.state
        net = float(self.inner.simulate([state])[1][0])
        return {
            "levels": {"feeder": net / (state.import_limit_kw if net > 0 else state.export_limit_kw)},
            "charge": self.charge(state),
            "action": self.action(state),
        }

    def own_measures(self, stretch: Stretch, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        start, actions = stretch.start, [record["action"] for record in records]
        return {"indicators": self.district.replay(start.tick, start.state.soc_kwh, start.state.worn_kwh, actions)}
