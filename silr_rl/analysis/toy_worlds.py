"""The two controlled regimes, and GRPO on episode returns in them with tiny policies.

A world has a few large and small violations. Each step clears one, and there is no gate and no bonus.
A policy's `logits` gives each element a logit from its features, and `ascend` climbs the gradient of Σ slopes · logits.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from silr_rl.rewards.advantages import Floats, standardize
from silr_rl.rewards.arms import RewardFunction
from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState

# A severity for each element, large ones first; 0 once it is cleared or lost.
Severities = tuple[float, ...]
HIDDEN_UNITS = 16
STEPS = 4
STEP_COST = 0.02
EVALUATION_EPISODES = 400


@dataclass(frozen=True)
class Regime:
    """Clearing a large element adds `coupling` to each small one, which is lost on reaching `limit`."""

    large: int
    large_range: tuple[float, float]
    small: int
    small_range: tuple[float, float]
    iterations: int
    group_size: int
    learning_rate: float
    growth: float = 1.0
    coupling: float = 0.0
    limit: float = np.inf
    sees_family: bool = False

    @cached_property
    def elements(self) -> tuple[str, ...]:
        return (*(f"large/{i}" for i in range(self.large)), *(f"small/{i}" for i in range(self.small)))

    def draw(self, rng: Generator) -> Severities:
        large, small = rng.uniform(*self.large_range, self.large), rng.uniform(*self.small_range, self.small)
        return (*large.tolist(), *small.tolist())

    def clear(self, state: Severities, index: int) -> tuple[Severities, Severities, bool]:
        """The shadow, which the reward sees before growth and loss; the next state; and whether an element is lost."""
        push = self.coupling if index < self.large else 0.0
        left = (*state[:index], 0.0, *state[index + 1 :])
        large, small = left[: self.large], [sigma and sigma + push for sigma in left[self.large :]]
        following = (*[sigma * self.growth for sigma in large], *[s if s < self.limit else 0.0 for s in small])
        return (*large, *small), following, max(small) >= self.limit

    def step(self, index: int, *states: Severities) -> VerifiedStep:
        """From the start, the live state and the shadow. With no gate, every step is scored by ρ."""
        readings = [_violations(self.elements, state) for state in states]
        return VerifiedStep(Call("clear", {"element": self.elements[index]}), Verdict.SAFE_PROGRESS, "", *readings)


@lru_cache(maxsize=256)  # the episodes of a group meet the same few states
def _violations(elements: tuple[str, ...], state: Severities) -> ViolationState:
    severity = {element: sigma for element, sigma in zip(elements, state, strict=True) if sigma}
    level, total = Level.VIOLATION if severity else Level.NONE, sum(state)
    return ViolationState(severity, level, {"large": 0.0, "small": 0.0}, total, total)


HETEROGENEITY = Regime(4, (16, 24), 1, (1, 3), iterations=80, group_size=24, learning_rate=0.05)
COUPLING = Regime(
    3,
    (6, 9),
    2,
    (0.5, 1.5),
    iterations=120,
    group_size=32,
    learning_rate=0.03,
    growth=1.25,
    coupling=1.5,
    limit=3.0,
    sees_family=True,
)


class Linear:
    def __init__(self, inputs: int) -> None:
        self.weights = np.zeros(inputs)

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights

    def ascend(self, features: Floats, slopes: Floats) -> None:
        self.weights += slopes @ features


class Mlp:
    """One tanh layer. The output weights start at zero, so that it too begins as the uniform policy."""

    def __init__(self, scales: Floats, rng: Generator) -> None:
        self._scales = scales
        self.hidden = rng.normal(size=(len(scales), HIDDEN_UNITS))
        self.bias = rng.normal(size=HIDDEN_UNITS)
        self.weights = np.zeros(HIDDEN_UNITS)

    def logits(self, features: Floats) -> Floats:
        return self._activations(features) @ self.weights

    def ascend(self, features: Floats, slopes: Floats) -> None:
        activations = self._activations(features)
        inner = slopes[:, None] * self.weights * (1 - activations**2)
        self.weights += slopes @ activations
        self.hidden += (features / self._scales).T @ inner
        self.bias += inner.sum(axis=0)

    def _activations(self, features: Floats) -> Floats:
        activations: Floats = np.tanh(features / self._scales @ self.hidden + self.bias)
        return activations


class Rollout(NamedTuple):
    """`features` is (steps, episodes, elements, features); `slopes` is d log π / d logit, without the last axis."""

    features: Floats
    slopes: Floats
    returns: Floats
    recovered: Floats


def trained_recovery(regime: Regime, reward: RewardFunction | None, seed: int, mlp: bool) -> float:
    """The share of fresh episodes in which the sampled policy clears every small element and loses none.

    Every reward meets the same scenarios and the same random numbers under one seed.
    """
    rng = default_rng(seed)
    scales = np.array([regime.large_range[1], 1.0][: 1 + regime.sees_family])
    policy: Linear | Mlp = Mlp(scales, rng) if mlp else Linear(len(scales))
    for _ in range(regime.iterations):
        rollout = play(regime, policy, [regime.draw(rng)] * regime.group_size, reward, rng)
        slopes = regime.learning_rate * standardize(rollout.returns)[:, None] * rollout.slopes / regime.group_size
        policy.ascend(rollout.features.reshape(-1, len(scales)), slopes.ravel())
    fresh = [regime.draw(rng) for _ in range(EVALUATION_EPISODES)]
    return float(play(regime, policy, fresh, None, rng).recovered.mean())


def play(
    regime: Regime, policy: Linear | Mlp, starts: list[Severities], reward: RewardFunction | None, rng: Generator
) -> Rollout:
    @cache  # a group's episodes share their start, and so most of their steps
    def act(start: Severities, state: Severities, index: int) -> tuple[Severities, float, bool]:
        if not any(state):
            return state, 0.0, False
        shadow, following, lost = regime.clear(state, index)
        return following, reward(regime.step(index, start, state, shadow)) - STEP_COST if reward else 0.0, lost

    states, returns, lost = tuple(starts), np.zeros(len(starts)), np.zeros(len(starts), dtype=bool)
    is_large = np.broadcast_to(np.arange(len(regime.elements)) < regime.large, (len(starts), len(regime.elements)))
    features, slopes = [], []
    for _ in range(STEPS):
        sigma = np.array(states)
        features.append(np.stack([sigma, is_large][: 1 + regime.sees_family], axis=-1))
        logits = np.where(sigma > 0, policy.logits(features[-1]), -1e30)
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        choices = (logits + rng.gumbel(size=sigma.shape)).argmax(axis=1)
        slopes.append((np.eye(sigma.shape[1])[choices] - chances) * (sigma > 0))
        states, rewards, losses = zip(*map(act, starts, states, choices.tolist()), strict=True)
        returns += rewards
        lost |= losses
    recovered = ~lost & ~np.array(states)[:, regime.large :].any(axis=1)
    return Rollout(np.array(features), np.array(slopes), returns, recovered.astype(float))
