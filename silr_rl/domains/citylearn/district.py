"""The two things that are asked of CityLearn: what buildings draw while batteries idle, and what a battery does."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.package import contained
from silr_rl.errors import InputError, gist


@dataclass(frozen=True)
class Battery:
    """`building` counts from 1, in the schema's order."""

    building: int
    capacity_kwh: float
    floor_kwh: float
    power_kw: float


class District:
    """Takes the environment for its own. Shadows run on copies of the batteries and never touch it."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment
        self.step_hours = float(environment.seconds_per_time_step) / 3600
        tracker = environment.episode_tracker
        # CityLearn takes no step from the last row.
        self.time_steps = range(tracker.simulation_start_time_step, tracker.simulation_end_time_step)
        self.steps_per_day = max(1, round(24 / self.step_hours))
        storages = {n: b.electrical_storage for n, b in enumerate(environment.buildings, 1) if b.active_actions}
        storages = {n: storage for n, storage in storages.items() if storage.capacity > 0 and storage.nominal_power > 0}
        if not storages:
            raise InputError("no battery has both capacity and power, so there is nothing to control")
        self.batteries = tuple(
            Battery(n, float(s.capacity), round((1 - s.depth_of_discharge) * s.capacity, 9), float(s.nominal_power))
            for n, s in storages.items()
        )
        self._models = [_detached(storage) for storage in storages.values()]
        self.run_battery = lru_cache(maxsize=2**17)(self._run_battery)  # a call changes one battery of many
        self.idle_day = cache(self._idle_day)

    def day(self, number: int) -> range:
        """The time steps of a day: a run of 24 hours, counted from the dataset's first step."""
        return self.time_steps[number * self.steps_per_day : (number + 1) * self.steps_per_day]

    def idle_load_kw(self, time_step: int) -> float:
        number, place = divmod(time_step - self.time_steps.start, self.steps_per_day)
        return self.idle_day(number)[place]

    def _run_battery(self, index: int, soc_kwh: float, power_kw: float) -> tuple[float, float]:
        """The charge after one step at this set-point, and the power that really flows."""
        model, capacity = self._models[index], self.batteries[index].capacity_kwh
        model.reset()  # two charges in one step would add up
        model.force_set_soc(soc_kwh / capacity)
        model.charge(power_kw * self.step_hours / model.time_step_ratio)
        return float(model.soc[0]) * capacity, float(model.energy_balance[0]) / self.step_hours

    def _idle_day(self, number: int) -> tuple[float, ...]:
        """A day at a time, since stepping through a year takes half a minute."""
        environment, steps = self.environment, self.day(number)
        with contained():
            try:
                environment.episode_time_steps = [(steps.start, steps.stop)]
                environment.reset()
                for _ in steps:
                    environment.step([np.zeros(space.shape) for space in environment.action_space])
            except Exception as error:  # it raises whatever a wrong dataset happens to cause
                raise InputError(f"CityLearn cannot simulate the day from step {steps.start}: {gist(error)}") from error
        energy = np.sum([b.net_electricity_consumption[: len(steps)] for b in environment.buildings], 0, dtype=float)
        return tuple((energy / self.step_hours).round(4).tolist())


def _detached(storage: Any) -> Any:
    """A copy, which keeps the seeded efficiency curves, with an episode of one step so that `reset` is cheap."""
    from citylearn.base import EpisodeTracker

    model = deepcopy(storage)
    model.episode_tracker = EpisodeTracker(0, 1)
    model.episode_tracker.next_episode(2, False, False, 0)
    return model
