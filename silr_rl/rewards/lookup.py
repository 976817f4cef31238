"""From an arm's name, or a user's own function, to the reward that training and analysis call."""

import math
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any, Literal

import numpy as np

from silr_rl.errors import USER_FAULTS, InputError, brief, gist, unknown
from silr_rl.rewards.arms import (
    ARMS,
    RECOVERY_BONUS,
    REFUSAL_SLOPE,
    STALL_REWARD,
    STEP_COST,
    RewardFunction,
    is_stall,
    shortfall,
    thrift,
    without_margin,
)
from silr_rl.runtime.imports import import_named
from silr_rl.verifier.verdicts import PASS, VerifiedStep

# The trainer squares rewards in float32, which would overflow a little above this.
MAX_REWARD = 1e18
_NUMBER = (Real, np.bool_)

# `auto` ranks by cost wherever the domain has one. True also refuses a domain that has none.
CostRanking = bool | Literal["auto"]
# What every way of training adds to an arm by default.
TRAINING_TERMS: Mapping[str, Any] = {
    "stall_guard": True,
    "step_cost": STEP_COST,
    "recovery_bonus": RECOVERY_BONUS,
    "refusal_slope": REFUSAL_SLOPE,
    "rank_by_cost": "auto",
}


@dataclass(frozen=True)
class Reward:
    """A reward function with the optional terms of training. Call it on a verified step."""

    name: str
    function: RewardFunction
    stall_guard: bool = False
    step_cost: float = 0.0
    recovery_bonus: float = 0.0
    refusal_slope: float = 0.0
    rank_by_cost: CostRanking = False

    def __post_init__(self) -> None:
        for term in ("step_cost", "recovery_bonus", "refusal_slope"):
            if not isinstance(value := getattr(self, term), Real) or not math.isfinite(value):
                raise InputError(f"{term} must be a finite number, not {brief(value)}")
        if self.refusal_slope < 0:
            raise InputError("refusal_slope must be at least 0")
        if self.rank_by_cost not in (True, False, "auto"):
            raise InputError(f"rank_by_cost must be True, False or 'auto', not {brief(self.rank_by_cost)}")

    def __call__(self, step: VerifiedStep) -> float:
        stalled = self.stall_guard and is_stall(step)
        if self.rank_by_cost is True and step.before.cost is None and step.before.complete:
            raise InputError("rank_by_cost has no effect on a domain without prices; give `measure` a cost")
        if self.rank_by_cost and step.verdict is PASS and step.after.cost is not None:
            score = self._checked(without_margin(step)) + thrift(step.after.cost)
        else:
            score = STALL_REWARD if stalled else self._checked(step)
        if self.refusal_slope and (stalled or not step.safe):
            score -= self.refusal_slope * shortfall(step)
        return score - self.step_cost + (self.recovery_bonus if step.verdict is PASS else 0.0)

    def for_proposal(self, step: VerifiedStep, applied: bool) -> float:
        """Where rewards add up. A strict gate refuses some safe calls, and repeating one must not pay."""
        return self(step) if applied else min(self(step), -self.step_cost)

    def _checked(self, step: VerifiedStep) -> float:
        try:
            score = self.function(step if self.function in ARMS.values() else copy(step))
        except USER_FAULTS as error:
            raise self._failure(f"raised {gist(error)}", step) from error
        if type(score) is float and abs(score) <= MAX_REWARD:
            return score
        if not isinstance(score, _NUMBER) or not abs(score) < math.inf:
            raise self._failure(f"returned {brief(score)}, not a finite number", step)
        if abs(score) > MAX_REWARD:
            raise self._failure(f"returned {brief(score)}, beyond the limit of ±{MAX_REWARD:g}", step)
        return float(score)

    def _failure(self, what: str, step: VerifiedStep) -> InputError:
        return InputError(
            f"the reward {self.name!r} {what}, on a step with the verdict {step.verdict}"
            f" and the call {brief(step.call, 200)}, from {dict(step.before.severity)} to {dict(step.after.severity)}"
        )


def get_reward(
    reward: str | RewardFunction,
    *,
    stall_guard: bool = False,
    step_cost: float = 0.0,
    recovery_bonus: float = 0.0,
    refusal_slope: float = 0.0,
    rank_by_cost: CostRanking = False,
) -> Reward:
    """Build a reward from an arm's name, a function of a `VerifiedStep`, `file.py:function` or `module:function`.

    Args:
        stall_guard: score −1 for a SAFE_PROGRESS step that achieves next to nothing.
        step_cost: taken off every step.
        recovery_bonus: added to a PASS.
        refusal_slope: charge an unsafe, invalid or stalled call by how far it is from a recovery.
        rank_by_cost: pay a PASS for a low cost, in place of its margin.
    """
    if callable(reward):
        name, function = getattr(reward, "__name__", None) or getattr(reward, "name", type(reward).__name__), reward
    elif ":" in reward:
        source, _, name = reward.strip().rpartition(":")
        function = import_named("a reward", source, name, "function", callable)
    elif (name := reward.strip().lower().replace("-", "_")) in ARMS:
        function = ARMS[name]
    elif name.endswith(".py"):
        raise InputError(f"name the function in the file too, as in {reward}:my_reward")
    else:
        raise unknown("reward", name, ARMS)
    return Reward(str(name), function, stall_guard, step_cost, recovery_bonus, refusal_slope, rank_by_cost)


def training_reward(reward: str | RewardFunction, **terms: Any) -> Reward:
    """With the terms of `silr train`, except those given. What `get_reward` has built already has its own."""
    given = {term: value for term, value in terms.items() if value is not None}
    return get_reward(reward, **(given if isinstance(reward, Reward) else {**TRAINING_TERMS, **given}))


def get_rewards(
    rewards: Iterable[str | RewardFunction] | None, default: Iterable[str] = ARMS, **terms: bool
) -> dict[str, Reward]:
    """Several rewards by name, with the same terms. A text may list them with commas."""
    given = [rewards] if isinstance(rewards, str) or callable(rewards) else list(rewards or default)
    chosen = [get_reward(reward, **terms) for reward in split_names(given)]
    by_name = {reward.name: reward for reward in chosen}
    if twins := [reward.name for reward in chosen if by_name[reward.name] is not reward]:
        raise InputError(f"two rewards have the same name, {brief(twins[0])}; rename one, or set its __name__")
    return by_name


def split_names(rewards: Iterable[str | RewardFunction]) -> list[str | RewardFunction]:
    split: list[str | RewardFunction] = []
    for reward in rewards:
        if callable(reward) or _is_one_function(reward):
            split.append(reward)
        else:
            split += [name.strip() for name in reward.split(",") if name.strip()]
    if not split:
        raise InputError(f"name at least one reward: {', '.join(ARMS)}, or file.py:function")
    return split


def _is_one_function(text: str) -> bool:
    source, _, name = text.rpartition(":")
    return "," not in name and Path(source).is_file()  # a file's name may hold a comma
