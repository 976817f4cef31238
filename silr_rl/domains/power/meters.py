"""A plant's solution, read against its limits: as violations, as levels, and with the slopes of those."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import Lever
from silr_rl.domains.power.plant import Plant, Reach, Solution
from silr_rl.verifier import ViolationState, measure

CRITICAL_LOADING_PERCENT = 20.0
CRITICAL_VOLTAGE_PU = 0.05
_PROBE = 1e-3


class Meters(NamedTuple):
    """One state as an operator sees it. The last four have an entry for each lever, as in `Reach`.

    Attributes:
        level: each element on a scale on which its limits are ±1.
        slope: how far a unit of each lever moves that, with a row for each element.
    """

    level: Array
    slope: Array
    now: Array
    least: Array
    most: Array
    levers: Sequence[Lever]


def read_violations(plant: Plant, states: Sequence[Any]) -> list[ViolationState]:
    solution, (low, high), branches = plant.solve(states), plant.limits_of(states), len(plant.wiring.limits)
    values = np.concatenate([abs(solution.loading_percent), solution.voltage_pu], axis=1)
    is_branch = np.arange(values.shape[1]) < branches
    low = np.where(is_branch, -np.inf, low)
    excess = np.maximum(values - high, low - values).clip(min=0)
    return measure(
        plant.elements,
        values,
        low=low,
        high=high,
        critical=np.where(is_branch, CRITICAL_LOADING_PERCENT, CRITICAL_VOLTAGE_PU),
        penalty=solution.penalty(excess[:, :branches].sum(axis=1), excess[:, branches:].sum(axis=1)),
        cost=solution.cost if plant.cost_digits is None else solution.cost.round(plant.cost_digits),
    )


def read_levels(plant: Plant, states: Sequence[Any], solution: Solution) -> Array:
    """Each element on a scale on which its limits are ±1, with a row for each state."""
    low, high = plant.limits_of(states)
    values = np.hstack([solution.loading_percent, solution.voltage_pu])
    return np.asarray((2 * values - low - high) / np.maximum(high - low, 1e-9))


def reach_of(plant: Plant, state: Any) -> Reach:
    return Reach(*(table[0] for table in plant.reach([state])))


def probed(plant: Plant, state: Any, reach: Reach, share: float) -> tuple[list[Any], Array]:
    """The state at `reach.now`, and then with each lever in turn moved a little; and the sizes of those moves.

    A lever moves by a whole step or by a share of its range, and inwards, since devices clip.
    """
    now, least, most = reach
    steps = np.array([lever.step for lever in plant.levers])
    moves = np.where(now > (least + most) / 2, -1, 1) * np.where(steps, steps, share * (most - least))
    return [state._replace(set_points=tuple(row)) for row in np.vstack([now, now + np.diag(moves)]).tolist()], moves


def read_meters(plant: Plant, state: Any) -> Meters:
    """With the slopes of the present operating point, as a control room's state estimator gives them."""
    states, moves = probed(plant, state, reach := reach_of(plant, state), _PROBE)
    levels, branches = read_levels(plant, states, plant.solve(states)), len(plant.wiring.limits)
    levels[:, :branches] = np.copysign(levels[:, :branches], levels[0, :branches])
    return Meters(levels[0], (levels[1:] - levels[0]).T / np.where(moves, moves, np.inf), *reach, plant.levers)
