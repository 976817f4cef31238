"""The two things that are asked of CityLearn: what buildings draw while batteries idle, and what a battery does."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.package import contained
from silr_rl.domains.fields import Array
from silr_rl.errors import InputError, gist
from silr_rl.runtime.progress import Progress

_ACTION = "electrical_storage"
# Batteries do not move these.
_OTHER_INDICATORS = ("discomfort", "unserved", "resilience")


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
        environment.render_enabled = environment.export_kpis_on_episode_end = False  # each day would write files
        self.step_hours = float(environment.seconds_per_time_step) / 3600
        tracker = environment.episode_tracker
        # CityLearn takes no step from the last row.
        self.time_steps = range(tracker.simulation_start_time_step, tracker.simulation_end_time_step)
        self.steps_per_day = max(1, round(24 / self.step_hours))
        homes = environment.buildings
        storages = {n: home.electrical_storage for n, home in enumerate(homes, 1) if _ACTION in home.active_actions}
        storages = {n: storage for n, storage in storages.items() if storage.capacity > 0 and storage.nominal_power > 0}
        if not storages:
            raise InputError("no battery has both capacity and power, so there is nothing to control")
        self.batteries = tuple(
            Battery(n, float(s.capacity), round((1 - s.depth_of_discharge) * s.capacity, 9), float(s.nominal_power))
            for n, s in storages.items()
        )
        self._models = [_detached(storage) for storage in storages.values()]
        self.run_battery = lru_cache(maxsize=2**17)(self._run_battery)  # a call changes one battery of many
        self.idle_day, self._building_loads = cache(self._idle_day), cache(self._simulate_idle)
        self._storages = list(storages.values())
        pairs = [*zip(self._storages, self.batteries, strict=True)]
        ageing = [(b.floor_kwh, b.capacity_kwh, s.loss_coefficient, s.capacity_loss_coefficient) for s, b in pairs]
        self._ageing = np.array(ageing).T
        self.initial_kwh = tuple(max(float(s.initial_soc) * b.capacity_kwh, b.floor_kwh) for s, b in pairs)
        # These series are otherwise cut to the episode under way.
        whole = {"start_time_step": self.time_steps.start, "end_time_step": self.time_steps.stop}
        self._hours = homes[0].energy_simulation.__getattr__("hour", **whole).astype(float).tolist()
        tariffs = np.array([home.pricing.__getattr__("electricity_pricing", **whole) for home in homes], float).round(6)
        self._tariffs = (tariffs if tariffs.any() else tariffs + 1).T
        self.highest_tariff = float(abs(self._tariffs).max())

    def day(self, number: int) -> range:
        """The time steps of a day: a run of 24 hours, counted from the dataset's first step."""
        return self.time_steps[number * self.steps_per_day : (number + 1) * self.steps_per_day]

    def day_of(self, time_step: int) -> int:
        return (time_step - self.time_steps.start) // self.steps_per_day

    def idle_load_kw(self, time_step: int) -> float:
        number, place = divmod(time_step - self.time_steps.start, self.steps_per_day)
        return self.idle_day(number)[place]

    def building_loads_kw(self, time_step: int) -> list[float]:
        number, place = divmod(time_step - self.time_steps.start, self.steps_per_day)
        return self._building_loads(number)[:, place].tolist()  # type: ignore[no-any-return]

    def hour(self, time_step: int) -> float:
        return self._hours[time_step - self.time_steps.start]  # type: ignore[no-any-return]

    def tariffs(self, time_steps: Any) -> Array:
        """Each building's own, at one time step or several. In a dataset without any they are 1."""
        return self._tariffs[np.subtract(time_steps, self.time_steps.start)]  # type: ignore[no-any-return]

    def aged(self, soc_kwh: Array, worn_kwh: Array, power_kw: Array) -> tuple[Array, Array]:
        """The charge that the next step finds, and the capacity lost so far, after a step that ends at `soc_kwh`."""
        floor, capacity, leak, wear = self._ageing
        lost = wear * capacity * abs(power_kw) * self.step_hours / (2 * (capacity - worn_kwh).clip(min=1e-6))
        return (soc_kwh * (1 - leak)).clip(floor, capacity), np.minimum(worn_kwh + lost, capacity)

    def replay(
        self, first: int, soc_kwh: Sequence[float], worn_kwh: Sequence[float], shares: Sequence[Sequence[float]]
    ) -> dict[str, float]:
        """CityLearn's own indicators for the district, if its batteries are run at these shares of their power."""
        environment, usual = self.environment, [storage.initial_soc for storage in self._storages]
        driven = [
            name == _ACTION and any(home.electrical_storage is storage for storage in self._storages)
            for home in environment.buildings
            for name in home.active_actions
        ]
        progress = Progress("replaying in CityLearn, step", len(shares))
        with contained():
            for storage, soc, battery in zip(self._storages, soc_kwh, self.batteries, strict=True):
                storage.initial_soc = soc / battery.capacity_kwh
            environment.episode_time_steps = [(first, first + len(shares))]
            environment.reset()
            for storage, worn in zip(self._storages, worn_kwh, strict=True):
                storage.capacity_history.append(storage.capacity - worn)
            for done, step_shares in enumerate(shares):
                action = np.zeros(len(driven))
                action[driven] = step_shares
                environment.step([action])
                progress.update(done)
            table = environment.evaluate()
        for storage, share in zip(self._storages, usual, strict=True):
            storage.initial_soc = share
        found = table[table.level == "district"].set_index("cost_function").value.dropna()
        return {
            name: float(value)
            for name, value in found.items()
            if np.isfinite(value) and not any(word in name for word in _OTHER_INDICATORS)
        }

    def _run_battery(self, index: int, soc_kwh: float, power_kw: float, worn_kwh: float = 0.0) -> tuple[float, float]:
        """The charge after one step at this set-point, and the power that really flows."""
        model, capacity = self._models[index], self.batteries[index].capacity_kwh
        model.reset()  # two charges in one step would add up
        model.capacity_history.append(capacity - worn_kwh)
        model.force_set_soc(soc_kwh / capacity)
        model.charge(power_kw * self.step_hours / model.time_step_ratio)
        return float(model.soc[0]) * capacity, float(model.energy_balance[0]) / self.step_hours

    def _idle_day(self, number: int) -> tuple[float, ...]:
        return tuple(self._building_loads(number).sum(axis=0).round(4).tolist())

    def _simulate_idle(self, number: int) -> Any:
        """Each building's kW. A day at a time, since stepping through a year takes half a minute."""
        environment, steps = self.environment, self.day(number)
        with contained():
            try:
                environment.episode_time_steps = [(steps.start, steps.stop)]
                environment.reset()
                for _ in steps:
                    environment.step([np.zeros(space.shape) for space in environment.action_space])
            except Exception as error:  # it raises whatever a wrong dataset happens to cause
                raise InputError(f"CityLearn cannot simulate the day from step {steps.start}: {gist(error)}") from error
        drawn_kwh = [home.net_electricity_consumption[: len(steps)] for home in environment.buildings]
        return np.array(drawn_kwh, float) / self.step_hours


def _detached(storage: Any) -> Any:
    """A copy, which keeps the seeded efficiency curves, with an episode of one step so that `reset` is cheap."""
    from citylearn.base import EpisodeTracker

    model = deepcopy(storage)
    model.episode_tracker = EpisodeTracker(0, 1)
    model.episode_tracker.next_episode(2, False, False, 0)
    return model
