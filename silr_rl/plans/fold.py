"""The staged score, and what deleting a transition does to it (Proposition 1 of arXiv 2607.12986)."""

from dataclasses import dataclass, replace

import numpy as np

from silr_rl.plans.routes import Route, Transition


def continuations(route: Route) -> list[float]:
    """R₀ to Rₙ: Rₙ is the terminal value, and Rᵢ = −cᵢ + pᵢ·Rᵢ₊₁."""
    values = [route.terminal_value]
    for transition in reversed(route.transitions):
        values.append(transition.p * values[-1] - transition.cost)
    return values[::-1]


def fold(route: Route) -> float:
    return continuations(route)[0]


def interior(route: Route) -> range:
    """The transitions that may be deleted."""
    return range(1, len(route.transitions) - 1)


def retargeted(route: Route, k: int) -> Transition:
    return replace(route.transitions[k - 1], target=route.transitions[k].target)


def splice(route: Route, k: int) -> Route:
    """Without transition k. Its predecessor keeps its own numbers and work, and points at k's target."""
    return replace(route, transitions=(*route.transitions[: k - 1], retargeted(route, k), *route.transitions[k + 1 :]))


@dataclass(frozen=True)
class Prediction:
    """The change is positive when `continuation`, Rₖ₊₁, exceeds the `threshold`. That is None if it cannot decide."""

    removed_cost: float
    retained_value: float
    continuation: float
    threshold: float | None

    @property
    def change(self) -> float:
        return self.removed_cost + self.retained_value


def predictions(route: Route) -> dict[int, Prediction]:
    """For each interior k, in one pass each way."""
    later, found = continuations(route), {}
    reach, reachable = 1.0, True  # apart, since a long product underflows to 0
    for k in interior(route):
        previous, here = route.transitions[k - 1 : k + 1]
        reach, reachable = reach * previous.p, reachable and previous.p > 0
        threshold = -here.cost / (1 - here.p) + 0.0 if reachable and here.p < 1 else None
        found[k] = Prediction(reach * here.cost, reach * (1 - here.p) * later[k + 1], later[k + 1], threshold)
    return found


def observations(route: Route) -> dict[int, float]:
    """For each interior k, the spliced route folded anew, less the score. All the folds advance together."""
    values = np.full(len(route.transitions), route.terminal_value)
    for k, transition in reversed(list(enumerate(route.transitions))):
        without = values[k]
        values *= transition.p
        values -= transition.cost
        values[k] = without
    score = fold(route)
    return {k: float(values[k]) - score for k in interior(route)}


def sign(change: float, route: Route) -> int:
    """A change within the rounding of a fold has none."""
    rounding = 1e-12 * abs(route.terminal_value) + 1e-12 * route.transitions[0].cost
    return int(np.sign(change)) if abs(change) > rounding else 0
