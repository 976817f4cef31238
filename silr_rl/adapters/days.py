"""`silr_rl/Operation-v0`: a user's network over days, which `Shield` can wrap. docs/operating.md describes it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from silr_rl.env.numbers import FEATURE_LIMIT, feature_table
from silr_rl.env.rules import apply_call
from silr_rl.errors import InputError, brief
from silr_rl.timelines.loading import load_timeline
from silr_rl.timelines.power import PowerTimeline
from silr_rl.verifier import Call

Features = NDArray[np.float32]


class OperationEnv(gymnasium.Env[Features, Any]):
    """One `step` is one tick. An action has the set-point of every lever but the switches."""

    def __init__(self, timeline: str) -> None:
        split = load_timeline(timeline)
        self._stretches = split.stretches()
        if not isinstance(split.timeline, PowerTimeline) or split.timeline.seeded or self._stretches[0].own:
            raise InputError(
                f"{split.name}: this environment takes one pandapower or generated network, without orders"
            )
        self.timeline, self.moment, self._end = split.timeline, self._stretches[0].start, 0
        self.timeline.inner.hold(self.moment.state)  # which refuses a network without levers
        self.lever_names, self.feature_names = [lever.name for lever in self.timeline.set_levers], [*self._features()]
        self.action_space = spaces.Box(*self.timeline.action_range, dtype=np.float64)
        self.observation_space = spaces.Box(-FEATURE_LIMIT, FEATURE_LIMIT, (len(self.feature_names),), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Features, dict[str, Any]]:
        super().reset(seed=seed)
        stretch = self._stretches[int(self.np_random.integers(len(self._stretches)))]
        self.moment, self._end = stretch.start, stretch.start.tick + stretch.ticks
        return self._observe(), {"episode": stretch.id}

    def step(self, action: Any) -> tuple[Features, float, bool, bool, dict[str, Any]]:
        if self.terminated:
            raise InputError("the episode is over, or has not begun; call reset")
        called: Any = apply_call(self.timeline, self.moment, self.decode(action))
        [reading] = self.timeline.read([happened := self.timeline.happen(called)])
        [self.moment] = self.timeline.follow([happened])
        info = {"violated": not reading.recovered, "severity": dict(reading.severity), "cost": reading.cost}
        if reading.penalty is None:
            self._end = self.moment.tick
            return self._observe(), -FEATURE_LIMIT, True, False, info
        return self._observe(), -(reading.cost or 0.0) - reading.penalty, False, self.terminated, info

    @property
    def terminated(self) -> bool:
        return self.moment.tick >= self._end

    def decode(self, action: Any) -> Call:
        points = np.asarray(action, float)
        if points.shape != self.action_space.shape or np.isnan(points).any():
            raise InputError(f"an action is {len(self.lever_names)} numbers, not {brief(points.tolist())}")
        return self.timeline.call(points)

    def _features(self) -> dict[str, float]:
        return self.timeline.features([self.moment], self.timeline.read([self.moment]))[0]

    def _observe(self) -> Features:
        return np.asarray(feature_table(self.feature_names, [self._features()])[0])
