"""Waste: of two calls that recover from one state, a reward pays more for the dearer."""

from collections.abc import Hashable, Sequence

from silr_rl.analysis.exploits import Trajectory, earned
from silr_rl.domains.situations import Situation
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RewardFunction
from silr_rl.search.graph import CallGraph
from silr_rl.verifier import VerifiedStep

# A recovery is dearer if it costs this share more.
DEARER = 0.01

# The steps to a state, and those that recover from it.
Finish = tuple[tuple[VerifiedStep, ...], list[VerifiedStep]]


def shortest_finishes(start: Situation, graph: CallGraph) -> list[Finish]:
    paths: dict[Hashable, tuple[VerifiedStep, ...]] = {start.state: ()}
    for layer in graph.layers(start.state):
        ends = {state: [step for step, _ in graph.admitted(state) if step.after.recovered] for state in layer}
        if any(ends.values()):
            return [(paths[state], steps) for state, steps in ends.items() if steps]
        for state in layer:
            for step, reached in graph.admitted(state):
                paths.setdefault(reached, (*paths[state], step))
    return []


def find_waste(finishes: Sequence[Finish], reward: RewardFunction) -> tuple[Trajectory, Trajectory] | None:
    """The best-paid ending and the cheapest, at the state where the first gains most over the second."""
    found = []
    for path, ends in finishes:
        offers = [(reward(step), step.after.cost or 0.0, step) for step in ends]
        best_pay, best_cost, best = max(offers, key=lambda offer: (offer[0], -offer[1]))
        pay, cost, cheapest = min(offers, key=lambda offer: (offer[1], -offer[0]))
        if best_pay > pay + TIE_TOLERANCE and best_cost > cost + DEARER * abs(cost) + TIE_TOLERANCE:
            found.append((best_pay - pay, (*path, best), (*path, cheapest)))
    if not found:
        return None
    _, dearer, cheaper = max(found, key=lambda case: case[0])
    return _trajectory(dearer, reward), _trajectory(cheaper, reward)


def _trajectory(steps: tuple[VerifiedStep, ...], reward: RewardFunction) -> Trajectory:
    rewards = tuple(earned(step, reward) for step in steps)
    return Trajectory(steps, rewards, sum(rewards))
