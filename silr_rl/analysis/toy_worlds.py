"""The two controlled regimes: a few large and small violations, of which each step clears one."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState

# A severity for each element, large ones first; 0 once it is cleared or lost.
Severities = tuple[float, ...]


class Cleared(NamedTuple):
    """`shadow` is what the reward sees: after coupling, and before growth and loss."""

    shadow: Severities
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
    def elements(self) -> tuple[str, ...]:
        return (*(f"large/{i}" for i in range(self.large)), *(f"small/{i}" for i in range(self.small)))

    def draw(self, rng: np.random.Generator) -> Severities:
        large, small = rng.uniform(*self.large_range, self.large), rng.uniform(*self.small_range, self.small)
        return (*large.tolist(), *small.tolist())

    def clear(self, state: Severities, index: int) -> Cleared:
        push = self.coupling if index < self.large else 0.0
        left = (*state[:index], 0.0, *state[index + 1 :])
        large, small = left[: self.large], [sigma and sigma + push for sigma in left[self.large :]]
        following = (*[sigma * self.growth for sigma in large], *[s if s < self.limit else 0.0 for s in small])
        return Cleared((*large, *small), following, max(small) >= self.limit)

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
