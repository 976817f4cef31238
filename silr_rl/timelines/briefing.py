"""The briefing of a grid over days. It relieves a limit before it is reached, and offers back what was taken.

docs/assistant.md explains the words. Trained models depend on every word and threshold here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from silr_rl.domains.briefings import LETTERS, ROWS, Briefing
from silr_rl.domains.fields import Numbers
from silr_rl.domains.power import briefing
from silr_rl.domains.power.briefing import Offer
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import RENEWABLE
from silr_rl.domains.power.slopes import Slopes, measure_slopes
from silr_rl.timelines.base import HOLD
from silr_rl.verifier import Call

# Shares of an element's limit: above which it is relieved, and up to which a move gives back.
GUARD, HEADROOM = 0.87, 0.85
# A battery rests at this share of its range, give or take the slack, and returns there within about these hours.
RESTING_CHARGE, _SLACK, _HOURS = 0.5, 0.1, 2.0
_LEAST_MOVE = 0.05  # of a lever's range
_NOT_YET = ("little", "extreme")  # `thrifty` takes such a row only against a violation
_HOLDING = Offer(({}, {}), ("hold",))


def write_day_briefing(domain: PowerDomain, state: Any, texts: Sequence[str]) -> Briefing:
    slopes = measure_slopes(domain, state)
    pressed, violated = (bool(abs(slopes.level).max() > bound) for bound in (GUARD, 1))
    mentioned = briefing.mentioned_in(domain, texts)
    relief = [*briefing.offers(slopes.against(GUARD), domain.levers, mentioned, not violated)] if pressed else []
    relief = [row for row in relief if domain.restriction.locked.isdisjoint(row.moves[0])]
    back = [] if violated else sorted(_giving_back(domain, state, slopes), key=lambda pair: -pair[0])
    rows = [*relief, *(offer for _, offer in back[: 1 if pressed else ROWS])][: len(LETTERS) - 1]

    def call(moves: Mapping[int, float], set_points: Numbers) -> Call:
        return domain.call(moves, set_points) if moves else HOLD

    heading = briefing.heading(domain, slopes.level, 1 if violated else GUARD)
    useful = {n: row for n, row in enumerate(rows[: len(relief)]) if violated or {*row.words}.isdisjoint(_NOT_YET)}
    thrifty = briefing.thrifty(useful) if useful else (min(len(relief), len(rows)), "safe")
    return briefing.assemble(domain, call, state, texts, heading, [*rows, _HOLDING], thrifty)


def still_taken(domain: PowerDomain, state: Any) -> tuple[int, float]:
    """How many levers are not at rest, and by what summed share of their ranges the batteries miss their charge."""
    stored = domain.stored(state)
    missing = sum(abs(mwh / whole - RESTING_CHARGE) for mwh, whole in stored.values() if whole)
    return len(_resting_places(domain, state).keys() - stored.keys()), missing


def _giving_back(domain: PowerDomain, state: Any, slopes: Slopes) -> Iterator[tuple[float, Offer]]:
    """For each lever that is not where it would rest, and has room to go there: what that saves, and its row."""
    now, least, most = slopes.reach
    harmless = briefing.harmless_moves(slopes.against(HEADROOM))
    for n, (verb, resting) in _resting_places(domain, state).items():
        lever, change = domain.levers[n], float(np.clip(resting, least[n], most[n]) - now[n])
        row = n if change > 0 else n + len(now)
        way = min(abs(change), harmless[row])
        moves, share = {n: resting}, 1.0
        if way < abs(change):
            moves, share = {**briefing.setting(slopes, domain.levers, row, way, overshoot=False)}, way / abs(change)
        # A set-point goes home however short the way, even if it has no effect at present, as a cap at night.
        is_home = share == 1 and verb not in ("recharge", "discharge")
        if is_home or abs(np.clip(moves[n], least[n], most[n]) - now[n]) > _LEAST_MOVE * (lever.high - lever.low):
            yield -slopes.price[row] * way, Offer((moves, moves), (verb, briefing.share_word(share), "safe"))


def _resting_places(domain: PowerDomain, state: Any) -> dict[int, tuple[str, float]]:
    """By the place of each lever that stands elsewhere, a verb and a set-point. A control costs nothing to leave."""
    places = {}
    for n, resting in enumerate(domain.scheduled(state).set_points):
        kind = domain.levers[n].device.kind if domain.levers[n].quantity == "p_mw" else ""
        places[n] = "lift" if kind in RENEWABLE else "restore" if kind == "shed" else "reset", resting
    for n, (mwh, whole_mwh) in domain.stored(state).items():
        lever, surplus = domain.levers[n], mwh - RESTING_CHARGE * whole_mwh
        power = surplus / _HOURS if abs(surplus) > _SLACK * whole_mwh else 0.0
        power = lever.nearest(float(f"{np.clip(power, 0.99 * lever.low, 0.99 * lever.high):.3g}"))
        places[n] = "recharge" if power < 0 else "discharge" if power else "reset", power
    locked = domain.restriction.locked
    return {n: place for n, place in places.items() if abs(place[1] - state.set_points[n]) > 1e-9 and n not in locked}
