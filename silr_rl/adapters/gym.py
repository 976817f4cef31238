"""`silr_rl/Recovery-v0`. docs/other-trainers.md describes its spaces."""

from copy import copy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from silr_rl.adapters.live import LiveEpisode, load_setting
from silr_rl.env.numbers import FEATURE_LIMIT, layout_of
from silr_rl.env.observations import Observation
from silr_rl.env.rules import Outcome
from silr_rl.errors import InputError, brief, unknown
from silr_rl.verifier import Call, join_calls

Features = NDArray[np.float32]


class RecoveryEnv(gymnasium.Env[Features, Any]):
    """One `step` is one proposal. `options` are those of `load_setting`."""

    metadata = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode, self._setting = render_mode, load_setting(**options)
        self._env, self._layout = self._setting.env, layout_of(self._setting.suite, "the Gymnasium environment")
        self._episode = LiveEpisode(self._setting, self._setting.starts[0])
        self.feature_names, self._actions = self._layout.features, self._layout.actions
        self.observation_space = spaces.Box(-FEATURE_LIMIT, FEATURE_LIMIT, (len(self.feature_names),), np.float32)
        self.action_space = spaces.Discrete(len(self._actions))
        if self._env.rules.joint:  # 0 leaves an actuator as it is
            self.action_space = spaces.MultiDiscrete([1 + len(calls) for calls in self._layout.calls.values()])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Features, dict[str, Any]]:
        """Start a random scenario, or the one that `options={"scenario": ID}` names."""
        super().reset(seed=seed)
        for key in set(options or ()) - {"scenario"}:
            raise unknown("option", key, ["scenario"])
        starts, suite = self._setting.starts, self._setting.suite
        start = suite.start(options["scenario"]) if options else starts[int(self.np_random.integers(len(starts)))]
        self._episode = LiveEpisode(self._setting, start)
        return self.encode(self.observe()), self._info()

    def step(self, action: Any) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        made, reward = self._episode.step(self.decode(action, self.observe()))
        outcome, features = self._episode.outcome, self.encode(self.observe())
        info = {**self._info(), "verified_step": copy(made.step), "applied": made.applied}
        if outcome:
            info |= {"outcome": outcome.value, "is_success": outcome is Outcome.RECOVERED}
        terminated, truncated = outcome not in (None, Outcome.OUT_OF_STEPS), outcome is Outcome.OUT_OF_STEPS
        return features, reward, terminated, truncated, info

    def render(self) -> Any:
        here = self._episode.situation
        return here.domain.describe(here.state, here.violations) if self.render_mode else None

    def observe(self) -> Observation:
        """The current state as a controller or a loaded policy takes it."""
        return Observation(self._env, self._episode.situation)

    def encode(self, observation: Observation) -> Features:
        features: Features = self._layout.encode(self._env, [observation._situation])[0]
        return features

    def decode(self, action: Any, observation: Observation) -> Call:
        """The call that an action stands for."""
        if (action := np.asarray(action)) not in self.action_space:
            raise InputError(f"the action {brief(action.tolist())} is not in {self.action_space}")
        if not self._env.rules.joint:
            return self._actions[int(action)]
        calls = [listed[place - 1] for listed, place in zip(self._layout.calls.values(), action, strict=True) if place]
        here = observation._situation
        return join_calls(calls or [here.domain.hold(here.state)])

    def action_masks(self, observation: Observation | None = None) -> NDArray[np.bool_]:
        """Which actions the state lists, in one row, as sb3-contrib's maskable learners ask for it."""
        return np.concatenate(self._masks(observation or self.observe()))

    def _masks(self, observation: Observation) -> list[NDArray[np.bool_]]:
        masks = self._layout.masks(observation._situation)
        return [np.append(True, mask) for mask in masks] if self._env.rules.joint else masks

    def _info(self) -> dict[str, Any]:
        """The mask has the form that the action space's `sample` takes."""
        masks = tuple(mask.astype(np.int8) for mask in self._masks(self.observe()))
        mask = masks if self._env.rules.joint else np.concatenate(masks)
        return {"scenario": self._episode.situation.scenario, "action_mask": mask}
