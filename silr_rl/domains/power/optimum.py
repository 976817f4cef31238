"""The baseline `opf`: AC optimal power flow, as a sequence of linear programs on the plant's own power flow and cost.

Each round takes the slopes of the cost and of every limit from one batched solve, and makes the cheapest move within a
region that shrinks. A stepped lever is a whole number in those programs, so nothing is rounded afterwards. Where the
plant gives the cost's curvature and no lever has steps, the programs are quadratic, and far fewer are needed.

It aims 0.1% inside each limit, and the power flow itself judges every point. The optimum is a local one. Where it finds
no safe set-points, it gives those that violate the limits least.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import daqp
import highspy
import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import Lever
from silr_rl.domains.power.plant import Plant, Reach

_AIM = 0.999  # of each limit, so that rounding cannot cross it
_PROBE = 1e-4  # of a lever's range
_SETTLED = 1e-4  # a round that gains less than this share of the cost, or of the violation, is the last
_ROUNDS = 80
_STEPPING_ROUNDS = 10  # after these, a stepped lever may move only as far as the others, unless a limit is violated
# The price of a violation, where the dearest lever costs 1 over its range. No saving is worth one.
_PENALTY = 1e5
_RIDGE = 1e-7  # of the steepest curvature, since the solver needs some in every direction
_MAX_NODES = 1_000  # of the search among steps, which then gives the best that it has

# Further limits that are taken from a solution, on a scale on which they are ±1.
MoreLevels = Callable[[Any], Array]


class Candidate(NamedTuple):
    """The better one sorts first. `excess` is how far all levels lie beyond their limits; infinite if unsolved."""

    excess: float
    cost: float
    set_points: tuple[float, ...]

    def beats(self, other: "Candidate") -> bool:
        """By more than the solver's noise, so that a search ends."""
        if other.excess:
            return self.excess < (1 - _SETTLED) * other.excess
        return not self.excess and self.cost < other.cost - 1e-8


class _Tangent(NamedTuple):
    """A point, its levels, and the slopes of those and of its cost, by shares of each lever's range.

    The price of operating controls has a kink where they began, so `gradient` leaves it out. `operated` has their
    steps from there.
    """

    point: Candidate
    level: Array
    slopes: Array
    gradient: Array
    operated: Array
    curvature: Array | None


def optimise(plant: Plant, state: Any, guesses: Sequence[Array] = ()) -> Candidate:
    """From one start after another, until one leads to safety or two have led to a solution."""
    now, least, most = plant.reach_of(state)
    found = []
    for start in (*guesses, now, (least + most) / 2, most, least):
        found.append(descend(plant, state, start))
        if not found[-1].excess or sum(candidate.excess < np.inf for candidate in found) == 2:
            break
    return min(found)


def excess(levels: Array) -> Array:
    return np.asarray((abs(levels) - 1 - 1e-9).clip(min=0).sum(axis=-1))


def descend(
    plant: Plant, state: Any, start: Array, more_levels: MoreLevels | None = None, frozen: Sequence[int] = ()
) -> Candidate:
    """The best set-points near `start`, where the `frozen` levers stay. Moves are shares of each lever's range."""
    levers, (_, least, most) = plant.levers, plant.reach_of(state)
    now, least, most = (_nearest(levers, values, least, most) for values in (start, least, most))
    least[[*frozen]] = most[[*frozen]] = now[[*frozen]]
    span = np.where(most > least, most - least, np.inf)
    grain = np.array([lever.step for lever in levers]) / span
    best = Candidate(np.inf, np.inf, tuple(now.tolist()))
    region = np.full_like(now, 1.0 if grain.any() else 0.5)  # a step is weighed against all that the others can do
    last, move, aim = now, np.zeros_like(now), None
    for done in range(_ROUNDS):
        point, level, slopes, gradient, operated, _ = tangent = _tangent(
            plant, state, Reach(now, least, most), more_levels
        )
        if point.excess == np.inf:  # the power flow has no solution, so go half the way back
            if aim is None:
                break
            move, region, now = move / 2, region / 2, _nearest(levers, (last + now) / 2, least, most)
            continue
        best = min(best, point)
        if aim is None:  # what starts between the aim and its limit may stay there
            aim = np.where(abs(level) > 1 + 1e-9, 0, abs(level)).clip(min=_AIM)
        allowed = np.maximum(region, grain) if point.excess or done < _STEPPING_ROUNDS else region
        bounds = (np.array([least - now, most - now]) / span).clip(-allowed, allowed)
        curved = None if grain.any() else _curved_move(tangent, aim, bounds)
        before, move = move, _cheapest_move(plant, tangent, aim, bounds, grain) if curved is None else curved
        relief = point.excess - (abs(level + slopes @ move) - 1).clip(min=0).sum()
        steps = (move * (most - least))[plant.controls]
        fees = (abs(operated + steps) - abs(operated)) @ [levers[n].price for n in plant.controls]
        if abs(gradient @ move + fees) <= _SETTLED * abs(point.cost) and relief <= _SETTLED * point.excess:
            break
        # A lever that turns round has overshot. Every region shrinks in the end, so that the rounds settle.
        region = np.where(move * before < 0, region / 2, np.where(abs(move) < 0.99 * region, region, 1.2 * region))
        region = region.clip(max=0.9**done)
        last, now = now, _nearest(levers, (now + move * (most - least)).round(6).clip(least, most), least, most)
    return best


def _tangent(plant: Plant, state: Any, reach: Reach, more_levels: MoreLevels | None) -> _Tangent:
    (now, least, most), branches = reach, len(plant.wiring.limits)
    states, rows, probes = plant.probed(state, reach, _PROBE)
    levels = plant.levels(states, solution := plant.solve(states))
    levels[:, :branches] = abs(levels[:, :branches])
    levels = (np.hstack([levels, more_levels(solution)]) if more_levels else levels)[rows]
    costs = (solution.cost - plant.operating_cost(states))[rows]
    if np.isfinite(costs[0]):  # a control's whole step may have no solution, and is then no guide
        lost = [1 + n for n in plant.controls if np.isnan(costs[1 + n])]
        levels[lost], costs[lost] = levels[0], costs[0]
    shares = np.divide(probes, most - least, out=np.full_like(now, np.inf), where=most > least)
    beyond = float(excess(levels[0])) if np.isfinite(costs).all() else np.inf
    point, operated = Candidate(beyond, float(solution.cost[0]), tuple(now.tolist())), plant.operated(states)[0]
    curvature = (
        solution.curvature()[np.ix_(rows[1:], rows[1:])] / np.outer(shares, shares) if solution.curvature else None
    )
    slopes, gradient = (levels[1:] - levels[0]).T / shares, (costs[1:] - costs[0]) / shares
    return _Tangent(point, levels[0], slopes, gradient, operated, curvature)


def _nearest(levers: Sequence[Lever], values: Array, least: Array, most: Array) -> Array:
    return np.array([*map(Lever.nearest, levers, values.tolist(), least.tolist(), most.tolist())])


def _curved_move(tangent: _Tangent, aim: Array, bounds: Array) -> Array | None:
    """By a quadratic program. None without a curvature, or if no move within the bounds meets every limit."""
    _, level, slopes, gradient, _, curvature = tangent
    if curvature is None or not (scale := curvature.diagonal().max()) > 0:
        return None
    near = abs(level) + abs(slopes) @ abs(bounds).max(axis=0) > aim
    low, high = np.hstack([bounds, np.array([-aim - level, aim - level])[:, near]])
    bend = curvature / scale + _RIDGE * np.eye(len(gradient))
    move, _, status, _ = daqp.solve(bend, gradient / scale, np.ascontiguousarray(slopes[near]), high, low)
    return np.asarray(move.clip(*bounds)) if status == 1 else None


def _cheapest_move(plant: Plant, tangent: _Tangent, aim: Array, bounds: Array, grain: Array) -> Array:
    """Each limit within reach gets a variable for how far it is passed. A stepped lever's variable counts steps."""
    _, level, slopes, gradient, operated, _ = tangent
    slopes, room = np.vstack([slopes, -slopes]), np.concatenate([aim - level, aim + level])
    near = np.maximum(slopes * bounds[0], slopes * bounds[1]).sum(axis=1) > room
    # Where a control began counts as two more limits, which it passes at its price for each step.
    prices, counting = [plant.levers[n].price for n in plant.controls], np.eye(len(gradient))[plant.controls]
    unit, scale = np.where(grain, grain, 1), max([abs(gradient).max(), *prices]) or 1
    rows = np.vstack([slopes[near] * unit, counting, -counting])
    room, count = np.concatenate([room[near], -operated, operated]), len(rows)
    fines = np.concatenate([np.full(np.count_nonzero(near), _PENALTY), np.array(prices * 2) / scale])
    low, high = np.where(grain, np.trunc((bounds / unit).round(6)), bounds)
    program, solver = highspy.HighsLp(), highspy.Highs()  # SciPy's build of it prints to standard output
    program.num_row_, program.num_col_ = count, len(gradient) + count
    program.col_cost_ = np.concatenate([gradient * unit / scale, fines])
    program.col_lower_, program.col_upper_ = np.append(low, np.zeros(count)), np.append(high, np.full(count, np.inf))
    program.row_lower_, program.row_upper_ = np.full(count, -np.inf), room
    matrix = program.a_matrix_
    columns, places = rows.T.nonzero()  # by column; SciPy's matrices would take longer than the solver
    matrix.start_ = np.append(columns.searchsorted(np.arange(len(gradient))), len(columns) + np.arange(count + 1))
    matrix.index_, matrix.value_ = (
        np.append(places, np.arange(count)),
        np.append(rows[places, columns], -np.ones(count)),
    )
    program.integrality_ = [highspy.HighsVarType(int(step > 0)) for step in (*grain, *np.zeros(count))]
    solver.silent()
    solver.setOptionValue("mip_max_nodes", _MAX_NODES)
    solver.passModel(program)
    solver.run()
    if not (found := solver.getSolution()).value_valid:
        raise RuntimeError(f"the optimal power flow failed: {solver.modelStatusToString(solver.getModelStatus())}")
    return np.asarray(found.col_value[: len(gradient)] * unit)
