"""The reward arms. docs/method.md gives the formulas; the method is SiLR (arXiv 2609.04629)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean

from silr_rl.verifier import Level, VerifiedStep, ViolationState, by_family
from silr_rl.verifier.verdicts import FAIL, PASS, SAFE_PROGRESS

RewardFunction = Callable[[VerifiedStep], float]

CLEARED_WEIGHT = 0.6
REDUCED_WEIGHT = 0.3
DRIFT_WEIGHT = 0.3
FAIL_REWARDS = {Level.WARNING: -0.3, Level.VIOLATION: -0.6, Level.CRITICAL: -1.0}
ERROR_REWARD = -1.0
STALL_REWARD = -1.0
STALL_SHARE = 0.02
# What training adds by default.
STEP_COST = 0.05
RECOVERY_BONUS = 1.0
REFUSAL_SLOPE = 1.0
# The default wherever an episode's rewards are added up, since `geometric` then pays for dawdling.
SUMMABLE = "geometric_potential"


def scaffold(step: VerifiedStep, progress: RewardFunction) -> float:
    """The reward that the arms share. `progress` is ρ, and is asked only about a SAFE_PROGRESS step."""
    if step.verdict is PASS:
        return 1 + math.fsum(step.after.margins.values()) / len(step.after.margins) / 2
    if step.verdict is SAFE_PROGRESS:
        return progress(step)
    return FAIL_REWARDS[step.after.level] if step.verdict is FAIL else ERROR_REWARD


def geometric(step: VerifiedStep) -> float:
    """Severity cleared and severity reduced, each as a share of its own family, less the drift term."""
    return scaffold(step, lambda step: _family_shares(step) - drift(step))


def geometric_potential(step: VerifiedStep) -> float:
    """The fall of a potential that is fixed at the episode's start, so that a path's steps telescope."""
    if step.verdict is PASS:
        return geometric(step) + potential(step.start, step.before)
    return scaffold(step, lambda s: potential(s.start, s.before) - potential(s.start, s.after) - drift(s))


def count(step: VerifiedStep) -> float:
    """The share of violated elements that the step clears."""
    return scaffold(step, _share_cleared)


def count_drift(step: VerifiedStep) -> float:
    return scaffold(step, lambda step: _share_cleared(step) - drift(step))


def scalar(step: VerifiedStep) -> float:
    """The share by which the plain sum of severities falls, whatever their units."""
    return scaffold(step, lambda step: 1 - sum(step.after.severity.values()) / sum(step.before.severity.values()))


def verdict(step: VerifiedStep) -> float:
    return scaffold(step, lambda _: 0.5)


def binary(step: VerifiedStep) -> float:
    return 0.5 if step.safe else -0.5


ARMS: Mapping[str, RewardFunction] = {
    arm.__name__: arm for arm in (geometric, geometric_potential, count, count_drift, scalar, verdict, binary)
}


def drift(step: VerifiedStep) -> float:
    """The charge for the element whose severity grew most, relative to itself."""
    before, after = step.before.severity, step.after.severity
    growth = max((after[element] / sigma - 1 for element, sigma in before.items() if element in after), default=0.0)
    return DRIFT_WEIGHT * min(1.0, max(0.0, growth))


def potential(start: ViolationState, state: ViolationState) -> float:
    """Ψ: 0.6 at the start, 0 once recovered."""
    remaining = by_family(state.severity)
    shares = [
        sum(initial.get(element, 0.0) + sigma for element, sigma in remaining.get(family, {}).items())
        / sum(initial.values())
        for family, initial in by_family(start.severity).items()
    ]
    return REDUCED_WEIGHT * fmean(shares) if shares else 0.0


def is_stall(step: VerifiedStep) -> bool:
    """A SAFE_PROGRESS step that clears no element and takes under 2% off every family's severity."""
    after = step.after.severity
    if step.verdict is not SAFE_PROGRESS or len(after) < len(step.before.severity):
        return False
    return all(
        sum(after[element] for element in family) > (1 - STALL_SHARE) * sum(family.values())
        for family in by_family(step.before.severity).values()
    )


def shortfall(step: VerifiedStep) -> float:
    """2·P̂/(P + P̂): near 0 for a call that all but recovers, 1 for no change, and 2 for one with no solution."""
    if step.value is None:
        return 2.0
    before, after = abs(step.before.penalty or 0.0), abs(step.after.penalty or 0.0)
    return 2 * after / (before + after) if before + after else 1.0


def thrift(cost: float) -> float:
    """In place of the margin bonus, and like it between 0 and ½. It falls with the cost, whatever the unit."""
    return 0.25 - math.atan(math.asinh(cost)) / math.tau


def without_margin(step: VerifiedStep) -> VerifiedStep:
    return replace(step, after=replace(step.after, margins=dict.fromkeys(step.after.margins, 0.0)))


def _family_shares(step: VerifiedStep) -> float:
    after = step.after.severity

    def credit(element: str, sigma: float) -> float:
        return REDUCED_WEIGHT * max(0.0, sigma - after[element]) if element in after else CLEARED_WEIGHT * sigma

    families = by_family(step.before.severity).values()
    return fmean([sum(map(credit, family, family.values())) / sum(family.values()) for family in families])


def _share_cleared(step: VerifiedStep) -> float:
    return 1 - len(step.after.severity) / len(step.before.severity)
