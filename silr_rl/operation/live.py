"""A live environment as the shield reads it: its present moment, and its actions as calls.

A user may change the equipment at any step. The timeline is then built again.
"""

from copy import deepcopy
from operator import attrgetter
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.fields import read_number
from silr_rl.errors import InputError, located
from silr_rl.timelines.anm_tracks import charges_of, conditions_of, equipment_of, one_step_ahead
from silr_rl.timelines.base import Moment
from silr_rl.timelines.city import CityTimeline
from silr_rl.verifier import Call

_STORAGE = "electrical_storage"
_NAMEPLATE = attrgetter("capacity", "nominal_power", "depth_of_discharge", "loss_coefficient")


def live_environment(environment: Any, foresight: bool, limits: dict[str, float]) -> "LiveAnm | LiveCity":
    if hasattr(environment, "buildings"):
        return LiveCity(environment, foresight, limits)
    if not hasattr(environment, "next_vars"):
        raise InputError(f"a shield needs a gym-anm environment or a CityLearnEnv, not {type(environment).__name__}")
    if limits:
        raise InputError("a feeder's limits have no effect on a gym-anm environment, which has its own")
    return LiveAnm(environment, foresight)


class LiveAnm:
    def __init__(self, environment: Any, foresight: bool) -> None:
        self._environment, self._foresight = environment, foresight
        self._build(environment.simulator)

    def moment(self, last: Any) -> Moment:
        environment = self._environment
        judged = one_step_ahead(environment) if self._foresight else environment
        if equipment_of(judged.simulator) != self._equipment:
            self._build(judged.simulator)
        state = self.timeline.idle(charges_of(environment))
        state = state._replace(set_points=last.set_points) if last else state
        return self.timeline.measuring(Moment(0, environment.timestep, state), conditions_of(judged))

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
        self._environment, self._foresight = environment, foresight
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
            return timeline.seen(moment)
        drawn = [
            home.net_electricity_consumption[step - 1] - home.electrical_storage.energy_balance[step - 1]
            for home in environment.buildings
        ]
        return timeline.measuring(moment, [float(kwh) / timeline.district.step_hours for kwh in drawn])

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
