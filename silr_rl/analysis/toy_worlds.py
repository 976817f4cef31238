"""The two controlled regimes: a few large and small violations, of which each step clears one."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState

# A severity for each element, large ones first; 0 once it is cleared or lost.
Severities = tuple[float, ...]


class Transition(NamedTuple):
    step: VerifiedStep
    state: Severities
    lost: bool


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
    def elements(self) -> list[str]:
        return [f"large/{i}" for i in range(self.large)] + [f"small/{i}" for i in range(self.small)]

    def draw(self, rng: np.random.Generator) -> Severities:
        large, small = rng.uniform(*self.large_range, self.large), rng.uniform(*self.small_range, self.small)
        return (*large.tolist(), *small.tolist())

    def clear(self, start: Severities, state: Severities, index: int) -> Transition:
        """The step is taken after coupling, and before growth and loss. With no gate, it is always scored by ρ."""
        push = self.coupling if index < self.large else 0.0
        left = [0.0 if place == index else sigma for place, sigma in enumerate(state)]
        large, small = left[: self.large], [sigma and sigma + push for sigma in left[self.large :]]
        readings = (self._violations(severities) for severities in (start, state, (*large, *small)))
        step = VerifiedStep(Call("clear", {"element": self.elements[index]}), Verdict.SAFE_PROGRESS, "", *readings)
        following = (*(sigma * self.growth for sigma in large), *(s if s < self.limit else 0.0 for s in small))
        return Transition(step, following, max(small) >= self.limit)

    def _violations(self, state: Severities) -> ViolationState:
        severity = {element: sigma for element, sigma in zip(self.elements, state, strict=True) if sigma}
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
