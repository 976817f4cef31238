"""The reward for a tick of a timeline. Cost ranks the ticks without a violation, and severity ranks the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from silr_rl.verifier import VerifiedStep, ViolationState

NAME = "upkeep"
# The mildest violation takes away all that this many ticks can save, which is more than a year of hours.
VIOLATION = 10_000.0
# A collapse counts as this many of the mildest violations, and every other violation as fewer.
COLLAPSE = 20.0


@dataclass(frozen=True)
class Upkeep:
    """From 0 to 1 for a tick without a violation, and `-VIOLATION` or less for one with.

    Without `safety_first` a violation gets from -2 to 0 by its penalty and its cost, so that savings can outweigh it.
    """

    cheapest: float
    dearest: float
    usual_penalty: float
    safety_first: bool = True
    name: str = NAME

    def __call__(self, step: VerifiedStep) -> float:
        after = step.after
        if after.penalty is None:
            return -VIOLATION * COLLAPSE if self.safety_first else -2.0
        spent = min(max(((after.cost or 0.0) - self.cheapest) / (self.dearest - self.cheapest), 0.0), 1.0)
        if not after.severity:
            return 1 - spent
        if not self.safety_first:
            return -spent - after.penalty / (after.penalty + self.usual_penalty) - 1e-9
        # It grows with the square at first, so that a few mild violations are not traded for one large one.
        mildness = self.usual_penalty / (max(after.penalty, 0.0) + self.usual_penalty)
        return -VIOLATION * COLLAPSE / (1 + (COLLAPSE - 1) * mildness**2)


def upkeep_for(seen: Sequence[ViolationState], cost_weight: float = 1.0, safety_first: bool = True) -> Upkeep:
    """Scaled to a sample of a timeline's states. Linear in cost, since ticks add up."""
    costs = [0.0, *(state.cost or 0.0 for state in seen)]
    penalties = [state.penalty for state in seen if state.penalty and state.severity]
    reach = 1.5 / cost_weight
    return Upkeep(reach * min(costs), reach * max(costs) or 1.0, median(penalties or [1.0]), safety_first)
