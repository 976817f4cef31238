"""The baseline `rule`: an engineer's controller for any grid. It reads meters and their slopes, and tries no call.

It takes the worst violation, and aims it at 90% of its limit with the lever that relieves it most. The move keeps every
other element within 95% of its limit, or where it is; if that blocks every move, the others are ignored. A stepped
lever goes to the first step that reaches the aim, or else as far as it may. Of levers that relieve alike, it takes a
tap or a capacitor before any other.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.power.levers import POSITION, Lever
from silr_rl.domains.power.switching import Switching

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

# How far down and how far up each lever may move.
Bounds = tuple[Array, Array]


class Meters(NamedTuple):
    """One state as an operator sees it. `now`, `least` and `most` have an entry for each lever, as in `Reach`.

    Attributes:
        level: each element on a scale on which its limits are ±1.
        slope: how far a unit of each lever moves that, with a row for each element.
        switchings: what the last of the levers stand for. Each of those goes from 0 to 1.
    """

    level: Array
    slope: Array
    now: Array
    least: Array
    most: Array
    levers: Sequence[Lever]
    switchings: Sequence[Switching] = ()

    def switching(self, n: int) -> Switching | None:
        return self.switchings[n - len(self.levers)] if n >= len(self.levers) - len(self.switchings) else None


def relieve(meters: Meters, digits: int) -> dict[int, float]:
    """One lever's new set-point, if any helps: the move that most relieves the worst violation, and harms nothing."""
    level, _, now, least, most, *_ = meters
    favour = [1.01 if lever.quantity == POSITION else 1 for lever in meters.levers]
    slope, harmless = _harmless_moves(meters, GUARD)
    worst_first = np.argsort(-np.abs(level))[: max(1, np.count_nonzero(np.abs(level) > 1))]
    # Where every move is blocked, one device has to overstep so that another can follow.
    for bounds in (harmless, (least - now, most - now)):
        for element in worst_first:
            wanted = np.nan_to_num((np.sign(level[element]) * AIM - level[element]) / slope[element])
            move = _within(meters, wanted, bounds)
            # A step that overshoots the aim is worth no more than one that meets it.
            relief = np.nan_to_num(np.minimum(abs(move), abs(wanted.clip(*bounds))) * abs(slope[element]))
            if relief[n := int((relief * favour).argmax())] > _LEAST_EFFECT:
                return _set_point(meters, n, move, digits)
    return _small_relief(meters, harmless, digits)


def tend(meters: Meters, preferred: Array, digits: int) -> dict[int, float]:
    """Over a day: relieve what nears its limit, and otherwise move a lever back towards where it is `preferred`."""
    level, _, now, least, most, *_ = meters
    if abs(level).max() > GUARD:
        return relieve(meters, digits)
    preferred = np.append(preferred, np.zeros(len(meters.switchings)))
    move = _within(meters, preferred - now, _harmless_moves(meters, HEADROOM)[1])
    share = abs(move) / np.maximum(most - least, 1e-9)
    return {} if share[n := int(share.argmax())] < _LEAST_EFFECT else _set_point(meters, n, move, digits)


def leverage(meters: Meters) -> Array:
    """How far each lever can still move each element towards the middle of its limits."""
    level, slope, now, least, most, *_ = meters
    room = np.where(level[:, None] * slope < 0, most - now, now - least)
    return np.asarray(np.nan_to_num(np.abs(slope) * np.where(room > _USED_UP * (most - least), room, 0)))


def _small_relief(meters: Meters, bounds: Bounds, digits: int) -> dict[int, float]:
    """Where only small levers are left, such as a town's loads: the one whose move most lessens all the excess."""
    level, slope = meters.level, np.nan_to_num(meters.slope)
    for element in np.argsort(-np.abs(level))[: np.count_nonzero(np.abs(level) > 1)]:
        with np.errstate(divide="ignore"):
            wanted = (np.sign(level[element]) * AIM - level[element]) / slope[element]
        move = _within(meters, np.where(slope[element], wanted, 0), bounds).round(digits)
        gain = (np.abs(level) - 1).clip(min=0).sum() - (np.abs(level[:, None] + slope * move) - 1).clip(min=0).sum(0)
        if gain[n := int(gain.argmax())] > NOISE:
            return _set_point(meters, n, move, digits)
    return {}


def _within(meters: Meters, wanted: Array, bounds: Bounds) -> Array:
    """The moves that come closest to those wanted. A stepped lever overshoots rather than falls short."""
    moves = wanted.clip(*bounds)
    for n in (n for n, lever in enumerate(meters.levers) if lever.step and moves[n]):
        possible = np.clip(meters.levers[n].listed, meters.least[n], meters.most[n]) - meters.now[n]
        possible = possible[(possible >= bounds[0][n]) & (possible <= bounds[1][n])]
        sizes = possible * np.sign(moves[n])
        moves[n] = np.sign(moves[n]) * sizes[sizes >= abs(moves[n]) - 1e-9].min(initial=sizes.max(initial=0))
    return moves


def _set_point(meters: Meters, n: int, move: Array, digits: int) -> dict[int, float]:
    if switching := meters.switching(n):
        return dict(switching)
    least, most = meters.least[n], meters.most[n]
    value = float(np.clip(round(meters.now[n] + move[n], digits), least, most))
    return {n: meters.levers[n].nearest(value, least, most)}


def _harmless_moves(meters: Meters, guard: float) -> tuple[Array, Bounds]:
    """The slopes that count, and how far each lever can go before it pushes an element past the guard."""
    level, slope, now, least, most, *_ = meters
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(np.abs(slope) * (most - least) < _LEAST_EFFECT, np.nan, slope)
        moves = (np.stack([np.minimum(level, -guard), np.maximum(level, guard)]) - level)[:, :, None] / slope
    down = np.fmax(np.fmax.reduce(moves.min(axis=0)), least - now)
    return slope, (down, np.fmin(np.fmin.reduce(moves.max(axis=0)), most - now))
