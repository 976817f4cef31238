"""The AC optimal power flow, as a sequence of linear programs on the domain's own power flow and cost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from silr_rl.domains.fields import Array

_MARGIN = 1e-3  # of each limit, so that rounding cannot cross it
_PROBE = 1e-4  # of a lever's range
_ROUNDS = 80
_SETTLED = 1e-4  # a round that gains less than this share of the cost, or of the violation, is the last
# The price of a violation, where the dearest lever costs 1 over its range. No saving is worth one.
_PENALTY = 1e5


class Candidate(NamedTuple):
    """The better one sorts first. `excess` is how far all levels lie beyond their limits."""

    excess: float
    cost: float
    set_points: tuple[float, ...]


def cheapest(simulate: Callable[[Array], tuple[Array, Array]], start: Array, least: Array, most: Array) -> Candidate:
    """The cheapest safe set-points near `start`, or else the least unsafe. With no solution, the excess is infinite.

    `simulate` takes a row of set-points for each point. It gives the points' costs, and a column of levels for each, on
    a scale on which the limits are ±1.
    """
    span, best = most - least, Candidate(np.inf, np.inf, tuple(start.tolist()))
    now, step, reach, aim = start, np.zeros_like(start), np.full_like(start, 0.5), None
    for done in range(_ROUNDS):
        probes = np.where(now > least + span / 2, -_PROBE, _PROBE)  # inwards, since devices clip
        costs, levels = simulate(np.vstack([now, now + np.diag(probes * span)]))
        if not np.isfinite(costs).all():  # the power flow has no solution, so go half the way back
            if aim is None:
                break
            step, reach = step / 2, reach / 2
            now = now - step * span
            continue
        level, slopes, gradient = (
            levels[:, 0],
            (levels[:, 1:] - levels[:, :1]) / probes,
            (costs[1:] - costs[0]) / probes,
        )
        excess = float((abs(level) - 1 - 1e-9).clip(min=0).sum())
        best = min(best, Candidate(excess, float(costs[0]), tuple(now.tolist())))
        if aim is None:  # what starts within the margin may stay there
            aim = np.where(abs(level) > 1 + 1e-9, 0, abs(level)).clip(min=1 - _MARGIN)
        room = np.array([least - now, most - now]) / np.where(span, span, np.inf)
        last, step = step, _linear_step(gradient, slopes, level, aim, room.clip(-reach, reach))
        relief = excess - (abs(level + slopes @ step) - 1).clip(min=0).sum()
        if abs(gradient @ step) <= _SETTLED * abs(costs[0]) and relief <= _SETTLED * excess:
            break
        # A lever that turns round has overshot. Every reach shrinks in the end, so that the rounds settle.
        reach = np.where(step * last < 0, reach / 2, np.where(abs(step) < 0.99 * reach, reach, 1.2 * reach))
        reach = reach.clip(max=0.9**done)
        now = (now + step * span).round(6).clip(least, most)
    return best


def _linear_step(gradient: Array, slopes: Array, level: Array, aim: Array, bounds: Array) -> Array:
    """The cheapest move, in shares of each range. Each limit within reach gets a variable for how far it is passed."""
    slopes, room = np.vstack([slopes, -slopes]), np.concatenate([aim - level, aim + level])
    near = np.maximum(slopes * bounds[0], slopes * bounds[1]).sum(axis=1) > room
    count = np.count_nonzero(near)
    found = linprog(
        np.concatenate([gradient / (abs(gradient).max() or 1), np.full(count, _PENALTY)]),
        sparse.hstack([sparse.csr_array(slopes[near]), -sparse.eye_array(count)]),
        room[near],
        bounds=[*bounds.T, *[(0, None)] * count],
    )
    if not found.success:
        raise RuntimeError(f"the optimal power flow failed: {found.message}")
    return np.asarray(found.x[: len(gradient)])
