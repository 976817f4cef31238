"""The shield as a Gymnasium wrapper, for any agent of a gym-anm environment or a `CityLearnEnv`."""

from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np

from silr_rl.domains.fields import read_number
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, located
from silr_rl.operation.turns import Turn, fall_back, make_guard, situate
from silr_rl.policies.loading import PolicySpec
from silr_rl.timelines.base import Moment
from silr_rl.verifier import Call


class Shield(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Each action is verified as one call. `info["shield"]` says what became of it.

    Args:
        env: a gym-anm environment or a `CityLearnEnv`. Wrappers that change its actions go around the shield.
        gate: an action that it refuses is not applied: the last set-points stay, and the fallback acts on them.
        fallback, reserve: as for `operate`.
        foresight: verify on the step's true loads and generation, and not on the last measured.
        import_limit_kw, export_limit_kw: of a district's feeder; by default those of its timeline.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        gate: str = "structured",
        fallback: PolicySpec | None = None,
        *,
        reserve: float = 0.0,
        foresight: bool = False,
        import_limit_kw: float | None = None,
        export_limit_kw: float | None = None,
    ) -> None:
        super().__init__(env)
        limits = {
            key: kw
            for key, kw in (("import_limit_kw", import_limit_kw), ("export_limit_kw", export_limit_kw))
            if kw is not None
        }
        if hasattr(env.unwrapped, "buildings"):
            self._plant: _Grid | _District = _District(env.unwrapped, foresight, limits)
        elif not hasattr(env.unwrapped, "next_vars"):
            raise InputError(
                f"a shield needs a gym-anm environment or a CityLearnEnv, not {type(env.unwrapped).__name__}"
            )
        elif limits:
            raise InputError("a feeder's limits have no effect on a gym-anm environment, which has its own")
        else:
            self._plant = _Grid(env.unwrapped, foresight)
        self._guard, self._last = make_guard(self._plant.timeline, gate, fallback, reserve=reserve), None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._last = None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        plant, timeline = self._plant, self._plant.timeline
        if getattr(self.env.unwrapped, "terminated", False):
            return self.env.step(action)
        [here] = situate(timeline, ["shielded"], [plant.moment(self._last)])
        [made] = Env(timeline, Rules(self._guard.gate, joint=True)).step([here], [plant.call(action)])
        own = Turn([], here) if self._guard.takes_over(timeline, here) else Turn([made], made.next)
        [turn] = fall_back(timeline, self._guard, [own])
        self._last = state = turn.end.state.state
        applied = plant.action(state, action) if turn.intervened or not made.applied else action
        *outcome, info = self.env.step(applied)
        found = {"verdict": made.step.verdict.value, "reason": made.step.reason, "foresight": timeline.foresight}
        return (*outcome, {**info, "shield": {**found, "intervention": applied is not action, "action": applied}})


class _Grid:
    def __init__(self, environment: Any, foresight: bool) -> None:
        from silr_rl.timelines.anm import AnmTimeline

        self._environment, self.timeline = environment, AnmTimeline(environment, foresight)

    def moment(self, last: Any) -> Moment:
        from silr_rl.timelines.anm import exogenous_places, peek

        environment, timeline = self._environment, self.timeline
        vector = environment.state
        load, potential, aux = timeline.conditions(
            peek(environment, vector) if timeline.foresight else vector[exogenous_places(environment)]
        )
        state = timeline.idle(vector)._replace(load_mw=load, potential_mw=potential)
        return Moment(
            0, environment.timestep, state._replace(p_mw=last.p_mw, q_mvar=last.q_mvar) if last else state, aux
        )

    def call(self, action: Any) -> Call:
        return self.timeline.call(action)

    def action(self, state: Any, asked: Any) -> Any:
        return np.array(self.timeline.action(state))


class _District:
    """Only the batteries' part of an action is judged. What other devices draw counts as load."""

    def __init__(self, environment: Any, foresight: bool, limits: dict[str, Any]) -> None:
        from silr_rl.domains.citylearn.domain import CityDomain
        from silr_rl.timelines.city import CityTimeline

        self._environment, self.timeline = (
            environment,
            CityTimeline(CityDomain(environment=deepcopy(environment)), foresight),
        )
        with located("a feeder's limit"):
            limits = {key: read_number(kw, 0.001) for key, kw in limits.items()}
        self._idle = self.timeline.idle()._replace(**limits)
        self._homes = [environment.buildings[battery.building - 1] for battery in self.timeline.district.batteries]
        owners = [(home, name) for home in environment.buildings for name in home.active_actions]
        self._places = [owners.index((home, "electrical_storage")) for home in self._homes]

    def moment(self, last: Any) -> Moment:
        environment, timeline, step = self._environment, self.timeline, self._environment.time_step
        soc = [
            home.electrical_storage.soc[step - 1] if step else home.electrical_storage.initial_soc
            for home in self._homes
        ]
        charges = tuple(
            float(share) * own.capacity_kwh for share, own in zip(soc, timeline.district.batteries, strict=True)
        )
        moment = Moment(
            0,
            environment.episode_tracker.episode_start_time_step + step,
            (last or self._idle)._replace(soc_kwh=charges),
        )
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
