"""A live environment as the shield reads it: its present moment, its actions as calls, and its rows.

A user may change the equipment at any step. The timeline is then built again.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from silr_rl.adapters.days import OperationEnv
from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.fields import Array, read_number
from silr_rl.domains.situations import Situation
from silr_rl.errors import InputError, located
from silr_rl.timelines.anm_tracks import as_row, charges_of, conditions_of, equipment_of, steps_ahead
from silr_rl.timelines.base import Moment, Profiled
from silr_rl.timelines.city import CityTimeline
from silr_rl.timelines.forecasts import Profile, profile_of
from silr_rl.verifier import Call

_STORAGE = "electrical_storage"
_NAMEPLATE = attrgetter("capacity", "nominal_power", "depth_of_discharge", "loss_coefficient")


def live_environment(environment: Any, foresight: bool, limits: dict[str, float]) -> "LiveAnm | LiveCity | LiveGrid":
    if isinstance(environment, OperationEnv) and not limits:
        return LiveGrid(environment, foresight)
    if hasattr(environment, "buildings"):
        return LiveCity(environment, foresight, limits)
    if not hasattr(environment, "next_vars") and not isinstance(environment, OperationEnv):
        kinds = "a gym-anm environment, a CityLearnEnv or silr_rl/Operation-v0"
        raise InputError(f"a shield needs {kinds}, not {type(environment).__name__}")
    if limits:
        raise InputError("a feeder's limits have no effect on a grid, which has its own")
    return LiveAnm(environment, foresight)


class _Measured:
    """The rows that were seen since the episode began, as far back as a forecast reads them."""

    def __init__(self) -> None:
        self._rows: dict[int, Array] = {}

    def note(self, timeline: Profiled, moment: Moment, row: Array) -> Moment:
        tick = moment.tick - (not timeline.foresight)
        if tick - 1 not in self._rows or tick in self._rows:  # a new episode
            self._rows.clear()
        self._rows[tick] = row
        self._rows.pop(tick - 2 * timeline.ticks_per_day - 100, None)
        return moment

    def profile(self, timeline: Profiled, coming: Callable[[int], Array]) -> Profile:
        rows, first = self._rows, max(min(self._rows), timeline.first_row)
        return Profile(lambda tick: rows[tick] if tick in rows else coming(tick), first, timeline.ticks_per_day)


class LiveGrid:
    def __init__(self, environment: OperationEnv, foresight: bool) -> None:
        self._environment, self.timeline, self.call = environment, copy(environment.timeline), environment.decode
        self.timeline.foresight = foresight

    def moment(self, last: Any) -> Moment:
        return self.timeline.seen(self._environment.moment)

    def profile(self, here: Situation) -> Profile:
        return profile_of(self.timeline, here.state.track)

    def action(self, state: Any, asked: Any) -> Any:
        return np.array(self.timeline.action(state))


class LiveAnm:
    def __init__(self, environment: Any, foresight: bool) -> None:
        self._environment, self._foresight, self._measured = environment, foresight, _Measured()
        self._build(environment.simulator)

    def moment(self, last: Any) -> Moment:
        environment = self._environment
        judged = next(steps_ahead(environment)) if self._foresight else environment
        if equipment_of(judged.simulator) != self._equipment:
            self._build(judged.simulator)
        state = self.timeline.idle(charges_of(environment))
        state = state._replace(set_points=last.set_points) if last else state
        moment = self.timeline.measuring(Moment(0, environment.timestep, state), conditions := conditions_of(judged))
        return self._measured.note(self.timeline, moment, as_row(conditions))

    def profile(self, here: Situation) -> Profile:
        steps, rows = steps_ahead(self._environment), list[Array]()

        def coming(tick: int) -> Array:
            while len(rows) <= tick - here.state.tick:
                rows.append(as_row(conditions_of(next(steps))))
            return rows[tick - here.state.tick]  # type: ignore[no-any-return]

        return self._measured.profile(self.timeline, coming)

    def call(self, action: Any) -> Call:
        return self.timeline.call(action)

    def action(self, state: Any, asked: Any) -> Any:
        return np.array(self.timeline.action(state))

    def _build(self, simulator: Any) -> None:
        from silr_rl.timelines.anm import AnmTimeline  # gym-anm takes a second to import

        self.timeline = AnmTimeline(self._environment, simulator, self._foresight)
        self._equipment = equipment_of(simulator)


class LiveCity:
    """Only the batteries' part of an action is judged. What other devices draw counts as load."""

    def __init__(self, environment: Any, foresight: bool, limits: dict[str, float]) -> None:
        if environment.interface != "flat":
            raise InputError(f"a shield needs CityLearn's flat interface, not {environment.interface!r}")
        with located("a feeder's limit"):
            self._limits: dict[str, Any] = {key: read_number(kw, 0.001) for key, kw in limits.items()}
        self._environment, self._foresight, self._measured = environment, foresight, _Measured()
        self._build()

    def moment(self, last: Any) -> Moment | None:
        """None while no battery takes an action, as under CityLearn's `BaselineAgent`."""
        environment, step = self._environment, self._environment.time_step
        if not any(_STORAGE in home.active_actions for home in environment.buildings):
            return None
        if self._read_equipment() != self._equipment:
            self._build()
            last = None
        timeline, storages = self.timeline, [home.electrical_storage for home in self._homes]
        state = (last or self._idle)._replace(
            soc_kwh=tuple(float(storage.energy_init) for storage in storages),
            worn_kwh=tuple(float(storage.capacity - storage.degraded_capacity) for storage in storages),
        )
        moment = Moment(0, environment.episode_tracker.episode_start_time_step + step, state)
        if timeline.foresight or not step:
            row = timeline.row(0, moment.tick - (not timeline.foresight))
        else:
            drawn = [
                home.net_electricity_consumption[step - 1] - home.electrical_storage.energy_balance[step - 1]
                for home in environment.buildings
            ]
            row = np.array(drawn, float) / timeline.district.step_hours
        return self._measured.note(timeline, timeline.under_row(moment, row), row)

    def profile(self, here: Situation) -> Profile:
        return self._measured.profile(self.timeline, partial(self.timeline.row, 0))

    def call(self, action: Any) -> Call:
        return self.timeline.call(np.hstack(action)[self._places])

    def action(self, state: Any, asked: Any) -> Any:
        flat = np.hstack(asked).astype(float)
        flat[self._places] = self.timeline.action(state)
        return np.split(flat, np.cumsum([space.shape[0] for space in self._environment.action_space])[:-1])

    def _read_equipment(self) -> list[Any]:
        return [(home.active_actions, _NAMEPLATE(home.electrical_storage)) for home in self._environment.buildings]

    def _build(self) -> None:
        buildings, self._equipment = self._environment.buildings, self._read_equipment()
        self.timeline = CityTimeline(CityDomain(environment=deepcopy(self._environment)), self._foresight)
        self._idle = self.timeline.idle()._replace(**self._limits)
        self._homes = [buildings[battery.building - 1] for battery in self.timeline.district.batteries]
        owners = [(home, name) for home in buildings for name in home.active_actions]
        self._places = [owners.index((home, _STORAGE)) for home in self._homes]
