"""Waste: of two calls that recover from one state, a reward pays more for the dearer."""

from collections.abc import Hashable, Sequence

from silr_rl.analysis.exploits import Trajectory
from silr_rl.domains.situations import Situation
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RECOVERY_BONUS, STEP_COST, RewardFunction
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

    def trajectory(steps: tuple[VerifiedStep, ...]) -> Trajectory:
        return Trajectory(
            steps, tuple(reward(step) - STEP_COST + RECOVERY_BONUS * step.after.recovered for step in steps)
        )

    found = []
    for path, ends in finishes:
        paid = [(reward(step), step.after.cost or 0.0, step) for step in ends]
        best, cheapest = max(paid, key=lambda own: (own[0], -own[1])), min(paid, key=lambda own: (own[1], -own[0]))
        if best[0] > cheapest[0] + TIE_TOLERANCE and best[1] > cheapest[1] + DEARER * abs(cheapest[1]) + TIE_TOLERANCE:
            found.append((best[0] - cheapest[0], (*path, best[2]), (*path, cheapest[2])))
    if not found:
        return None
    _, dearer, cheaper = max(found, key=lambda own: own[0])
    return trajectory(dearer), trajectory(cheaper)
