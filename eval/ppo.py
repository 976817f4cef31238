"""Stable-Baselines3's PPO on a timeline, as the outside learner of docs/results.md.

It sees the numeric policy's features, and sets every device at once through the simulator's own continuous actions.
It is paid gym-anm's reward where there is one, and otherwise `upkeep` without `safety_first`.
"""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from safetensors.torch import load_model, save_model
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from silr_rl import Call
from silr_rl.env.numbers import layout_of
from silr_rl.timelines.base import HOLD, Moment
from silr_rl.timelines.ticks import situate
from silr_rl.train.tasks.operation import OperationSettings, OperationTask
from silr_rl.verifier import verify

ENVIRONMENTS = 64
STEPS = 1_000_000
# Henry and Ernst clip gym-anm's rewards so, for their learners.
LEAST_REWARD = -100


class Ticks(VecEnv):
    """Episodes from the moments that our own policies train from, with one batch of power flows to a step."""

    render_mode = None

    def __init__(self, timeline: str) -> None:
        self.task = task = OperationTask(OperationSettings(suite=timeline, safety_first=False), seed=0)
        self.timeline: Any = task.suite.domains[0]
        self._layout, self._rng = layout_of(task.suite).timeless(), random.Random(0)
        self._starts = [start.state for start in task.suite.starts()]
        examples = self._layout.encode(task.env, task.suite.starts())
        self._mean, self._scale = examples.mean(axis=0), examples.std(axis=0).clip(min=0.2)
        self._grid, size = hasattr(self.timeline, "rewards"), len(self.timeline.action(self._starts[0].state))
        ranges = getattr(self.timeline, "action_range", np.outer([-1, 1], np.ones(size)))
        self._range = self.timeline.environment.action_space if self._grid else Box(*ranges, dtype=np.float64)
        super().__init__(ENVIRONMENTS, Box(-np.inf, np.inf, self._mean.shape), Box(-1, 1, (size,)))

    def observe(self, moments: Sequence[Moment]) -> np.ndarray:
        situations = situate([self.timeline] * len(moments), [""] * len(moments), moments)
        return np.asarray((self._layout.encode(self.task.env, situations) - self._mean) / self._scale)

    def call(self, action: np.ndarray) -> Call:
        return self.timeline.call(self._range.low + (action + 1) / 2 * (self._range.high - self._range.low))  # type: ignore[no-any-return]

    def reset(self) -> np.ndarray:
        self._moments, self._ages = self._rng.choices(self._starts, k=self.num_envs), np.zeros(self.num_envs, int)
        return self.observe(self._moments)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        timeline, happened = self.timeline, []
        for moment, action in zip(self._moments, self._actions, strict=True):
            for call in self.call(action).parts:
                moment = timeline.apply(moment, call)
            happened.append(timeline.happen(moment))
        readings = timeline.read(happened)
        if self._grid:
            rewards = timeline.rewards([moment.state for moment in happened]).clip(min=LEAST_REWARD)
        else:
            rewards = np.array([self.task.reward(verify(HOLD, found, found, found)) for found in readings])
        self._moments, self._ages = timeline.follow(happened), self._ages + 1
        solved, seen = np.array([found.complete for found in readings]), self.observe(self._moments)
        over = ~solved | (self._ages >= self.task.settings.horizon)
        over |= [moment.tick in self.task.ends for moment in self._moments]
        infos: list[dict[str, Any]] = [{} for _ in happened]
        for n in np.flatnonzero(over):
            infos[n] = {"terminal_observation": seen[n].copy(), "TimeLimit.truncated": solved[n]}
            self._moments[n], self._ages[n] = self._rng.choice(self._starts), 0
            seen[n] = self.observe([self._moments[n]])[0]
        return seen, rewards, over, infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name)] * self.num_envs

    def _unused(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    close = set_attr = env_method = env_is_wrapped = _unused


def trained_ppo(timeline: str, weights: Path, steps: int = STEPS) -> Callable[[Any], Call]:
    """A controller for `operate`, with `joint=True` and `calls=1`. It is trained unless its weights are there."""
    ticks = Ticks(timeline)
    discount = ticks.task.settings.discount
    model = PPO(
        "MlpPolicy",
        VecNormalize(ticks, norm_obs=False, gamma=discount),
        learning_rate=lambda left: 1e-3 * left,
        n_steps=64,
        batch_size=512,
        gamma=discount,
        policy_kwargs={"net_arch": [128, 128], "log_std_init": -1},
        seed=0,
    )
    if not weights.is_file():
        weights.parent.mkdir(parents=True, exist_ok=True)
        save_model(model.learn(steps, progress_bar=True).policy, str(weights))
    load_model(model.policy, weights)

    def ppo(observation: Any) -> Call:
        seen = ticks.observe([ticks.timeline.load(observation.fields)])[0]
        return HOLD if observation.refusals else ticks.call(model.predict(seen, deterministic=True)[0])

    return ppo
