"""Tiny policies for the controlled regimes.

`logits` gives each element a logit from its features, and `ascend` climbs the gradient of Σ slopes · logits.
"""

import numpy as np

from silr_rl.rewards.advantages import Floats

HIDDEN_UNITS = 16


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
