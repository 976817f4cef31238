"""The package's verdicts and rewards, for a whole array of steps at once."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from eval.study.tables import Array, Readings
from silr_rl.rewards import arms
from silr_rl.verifier import Level
from silr_rl.verifier.verdicts import ALPHA, EPSILON


class Arm(NamedTuple):
    """`scalar` multiplies the severities of the second family by `ratio`, as a change of their unit would."""

    name: str
    stall_guard: bool
    refusal_slope: float
    ratio: float = 1.0


def is_safe(before: Array, after: Readings) -> Array:
    allowed = np.where(before > 0, np.maximum(ALPHA * before, before + EPSILON), 0)
    return np.asarray((after.severity <= allowed).all(axis=0))  # NaN compares as false


def is_recovered(readings: Readings) -> Array:
    return np.asarray((readings.severity == 0).all(axis=0))


def rewards(arm: Arm, families: Mapping[str, Array], start: Array, before: Readings, after: Readings) -> Array:
    members = np.array([*families.values()], float)
    safe, passed = is_safe(before.severity, after), is_recovered(after)
    score = np.where(after.critical, arms.FAIL_REWARDS[Level.CRITICAL], arms.FAIL_REWARDS[Level.VIOLATION])
    first, old, new = start[:, safe], before.severity[:, safe], after.severity[:, safe]
    score[safe] = _progress(arm, members, first, old, new)
    score[passed] = 1 + after.margin[passed] / 2
    if arm.name == "geometric_potential":
        score[passed] += _potential(members, start[:, passed], before.severity[:, passed])
    if arm.name == "binary":
        score = np.where(safe, 0.5, -0.5)
    charged = ~safe
    if arm.stall_guard:
        slight = (members @ new > (1 - arms.STALL_SHARE) * (members @ old)) | (members @ old == 0)
        stalled = np.flatnonzero(safe)[slight.all(axis=0) & ((new > 0) == (old > 0)).all(axis=0)]
        score[stalled], charged[stalled] = arms.STALL_REWARD, True
    shortfall = np.nan_to_num(2 * after.penalty / (before.penalty + after.penalty), nan=2)
    return np.asarray(score - arm.refusal_slope * charged * shortfall - arms.STEP_COST + arms.RECOVERY_BONUS * passed)


def _progress(arm: Arm, members: Array, start: Array, old: Array, new: Array) -> Array | float:
    if arm.name == "count":
        return np.asarray(1 - (new > 0).sum(axis=0) / (old > 0).sum(axis=0))
    if arm.name == "scalar":
        units = members[0] + arm.ratio * members[1]
        return np.asarray(1 - units @ new / (units @ old))
    if arm.name in ("verdict", "binary"):
        return 0.5
    drift = arms.DRIFT_WEIGHT * ((new / np.where(old > 0, old, 1)).max(axis=0) - 1).clip(0, 1)
    if arm.name == "geometric_potential":
        return np.asarray(_potential(members, start, old) - _potential(members, start, new) - drift)
    credit = np.where(new > 0, arms.REDUCED_WEIGHT * (old - new).clip(min=0), arms.CLEARED_WEIGHT * old)
    return np.asarray(_mean_share(members @ credit, members @ old) - drift)


def _potential(members: Array, start: Array, state: Array) -> Array:
    return arms.REDUCED_WEIGHT * _mean_share(members @ np.where(state > 0, start + state, 0), members @ start)


def _mean_share(parts: Array, wholes: Array) -> Array:
    """Over the families that are violated."""
    return np.asarray((parts / np.where(wholes > 0, wholes, np.inf)).sum(axis=0) / (wholes > 0).sum(axis=0))
