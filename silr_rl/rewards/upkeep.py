"""The reward for a tick of a timeline. Cost ranks ticks within a verdict, and never across verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from silr_rl.verifier import VerifiedStep, ViolationState

NAME = "upkeep"


@dataclass(frozen=True)
class Upkeep:
    """From 0 to 1 for a tick without a violation, and below 0 for one with."""

    cheapest: float
    dearest: float
    usual_penalty: float
    name: str = NAME

    def __call__(self, step: VerifiedStep) -> float:
        after = step.after
        if after.penalty is None:
            return -2.0
        spent = min(max(((after.cost or 0.0) - self.cheapest) / (self.dearest - self.cheapest), 0.0), 1.0)
        return -spent - after.penalty / (after.penalty + self.usual_penalty) - 1e-9 if after.severity else 1 - spent


def upkeep_for(seen: Sequence[ViolationState], cost_weight: float = 1.0) -> Upkeep:
    """Scaled to a sample of a timeline's states. Linear in cost, since ticks add up."""
    costs = [0.0, *(state.cost or 0.0 for state in seen)]
    penalties = [state.penalty for state in seen if state.penalty and state.severity]
    reach = 1.5 / cost_weight
    return Upkeep(reach * min(costs), reach * max(costs) or 1.0, median(penalties or [1.0]))
