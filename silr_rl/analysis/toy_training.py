"""GRPO on episode returns in a controlled regime, with tiny policies.

A policy's `logits` gives each element a logit from its features, and `ascend` climbs the gradient of Σ slopes · logits.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng

from silr_rl.analysis.toy_worlds import Regime, Severities
from silr_rl.rewards.advantages import Floats, standardize
from silr_rl.rewards.arms import RewardFunction

HIDDEN_UNITS = 16
STEPS = 4
STEP_COST = 0.02
EVALUATION_EPISODES = 400


class Linear:
    def __init__(self, inputs: int) -> None:
        self.weights = np.zeros(inputs)

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights

    def ascend(self, features: Floats, slopes: Floats) -> None:
        self.weights += slopes @ features


class Mlp:
    """One tanh layer. The output weights start at zero, so that it too begins as the uniform policy."""

    def __init__(self, scales: Floats, rng: np.random.Generator) -> None:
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
    """Every reward meets the same scenarios and the same random numbers under one seed."""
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
