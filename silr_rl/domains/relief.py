"""An engineer's rule for any grid. It reads meters and a table of sensitivities, and simulates no call."""

from typing import NamedTuple

import numpy as np

from silr_rl.domains.fields import Array

# Shares of an element's limit: where the relieved one is aimed, and how far another may be pushed. Tuned on dev.
AIM = 0.9
GUARD = 0.95
# How far an element may be pushed by a move that nothing calls for.
HEADROOM = 0.7
_LEAST_EFFECT = 0.02
# An effect below this is the solver's noise.
NOISE = 1e-5
# A lever with less than this share of its range left is at its end.
_USED_UP = 1e-3


class Meters(NamedTuple):
    """A lever is a set-point. The last three have an entry for each.

    Attributes:
        level: each element on a scale on which its limits are ±1.
        slope: how far a unit of each lever moves that, with a row for each element.
    """

    level: Array
    slope: Array
    now: Array
    least: Array
    most: Array


def relieve(meters: Meters, digits: int = 3) -> tuple[int, float] | None:
    """A lever and its set-point: the move that most relieves the worst violation, and harms nothing else."""
    level, _, now, least, most = meters
    slope, harmless = _harmless_moves(meters, GUARD)
    worst_first = np.argsort(-np.abs(level))[: max(1, np.count_nonzero(np.abs(level) > 1))]
    # Where every move is blocked, one device has to overstep so that another can follow.
    for bounds in (harmless, (least - now, most - now)):
        for element in worst_first:
            move = np.nan_to_num((np.sign(level[element]) * AIM - level[element]) / slope[element]).clip(*bounds)
            relief = np.nan_to_num(np.abs(move * slope[element]))
            if relief[lever := int(relief.argmax())] > _LEAST_EFFECT:
                return _set_point(meters, lever, move, digits)
    return _small_relief(meters, harmless, digits)


def _small_relief(meters: Meters, bounds: tuple[Array, Array], digits: int) -> tuple[int, float] | None:
    """Where only small levers are left, such as a town's loads: the one whose move most lessens all the excess."""
    level, slope = meters.level, np.nan_to_num(meters.slope)
    for element in np.argsort(-np.abs(level))[: np.count_nonzero(np.abs(level) > 1)]:
        with np.errstate(divide="ignore"):
            wanted = (np.sign(level[element]) * AIM - level[element]) / slope[element]
        move = np.where(slope[element], wanted, 0).clip(*bounds).round(digits)
        gain = (np.abs(level) - 1).clip(min=0).sum() - (np.abs(level[:, None] + slope * move) - 1).clip(min=0).sum(0)
        if gain[lever := int(gain.argmax())] > NOISE:
            return _set_point(meters, lever, move, digits)
    return None


def _set_point(meters: Meters, lever: int, move: Array, digits: int) -> tuple[int, float]:
    value = round(meters.now[lever] + move[lever], digits)
    return lever, float(np.clip(value, meters.least[lever], meters.most[lever]))


def reach(meters: Meters) -> Array:
    """How far each lever can still move each element towards the middle of its limits."""
    level, slope, now, least, most = meters
    room = np.where(level[:, None] * slope < 0, most - now, now - least)
    return np.asarray(np.nan_to_num(np.abs(slope) * np.where(room > _USED_UP * (most - least), room, 0)))


def tend(meters: Meters, preferred: Array, digits: int = 3) -> tuple[int, float] | None:
    """Over a day: relieve what nears its limit, and otherwise move a lever back towards where it is `preferred`."""
    level, _, now, least, most = meters
    if abs(level).max() > GUARD:
        return relieve(meters, digits)
    move = (preferred - now).clip(*_harmless_moves(meters, HEADROOM)[1])
    share = abs(move) / np.maximum(most - least, 1e-9)
    if share[lever := int(share.argmax())] < _LEAST_EFFECT:
        return None
    return _set_point(meters, lever, move, digits)


def _harmless_moves(meters: Meters, guard: float) -> tuple[Array, tuple[Array, Array]]:
    """The slopes that count, and how far down and up each lever can go before it pushes an element past the guard."""
    level, slope, now, least, most = meters
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(np.abs(slope) * (most - least) < _LEAST_EFFECT, np.nan, slope)
        moves = (np.stack([np.minimum(level, -guard), np.maximum(level, guard)]) - level)[:, :, None] / slope
    down = np.fmax(np.fmax.reduce(moves.min(axis=0)), least - now)
    return slope, (down, np.fmin(np.fmin.reduce(moves.max(axis=0)), most - now))
