"""The few levers that bear on a state's violations, each with its reach, price and risk.

docs/assistant.md explains the words. All of it is read off the slopes of the present operating point. No move is tried,
and no two moves are combined. Trained models depend on every word and threshold here.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.briefings import LETTERS, ROWS, SIZES, Briefing, message, move
from silr_rl.domains.fields import Array, Numbers
from silr_rl.domains.power.levers import POSITION, Lever
from silr_rl.domains.power.plant import Plant
from silr_rl.domains.power.slopes import Slopes, measure_slopes, violation
from silr_rl.verifier import Call

# Each word holds up to the threshold after it.
_REACH = ("little", "some", "half", "most", "all"), (0.1, 0.3, 0.6, 0.995)
_PRICE = ("cheap", "fair", "dear", "costly", "extreme"), (1.1, 1.6, 3.3, 12)
_ROOM = ("blocked", "tight", "wide"), (0.1, 0.5)
_HARM = ("mild", "risky", "harmful"), (0.4, 1)
# As a share of a limit: where a move aims, and how far a safe one may push another element.
_AIM = 0.99
_ERROR = 0.02  # of a violation's size. A move aims that much further, since slopes do not hold over a long way.
_WORSENING = 1.03  # the verifier allows 1.05
_LEAST_REACH = 0.01
_LONGEST_NAME = 24
_RISKS = {"safe": 0.0, "blocked": 3.0, "tight": 1.5, "wide": 0.5, "mild": 0.4, "risky": 0.8, "harmful": 1.2}


class Offer(NamedTuple):
    """One row: the set-points of its full move and of its safe one, each by the places of levers, and its words."""

    moves: tuple[Mapping[int, float], Mapping[int, float]]
    words: tuple[str, ...]


Setter = Callable[[Mapping[int, float], Numbers], Call]


def write_briefing(plant: Plant, call: Setter, state: Any, texts: Sequence[str]) -> Briefing:
    """`call` is the domain's, which sets a lever. `texts` are those of the orders and notes."""
    slopes = measure_slopes(plant, state)
    rows = [*offers(slopes, plant.levers, mentioned_in(plant, texts))][: len(LETTERS)]
    return assemble(plant, call, state, texts, heading(plant, slopes.level), rows, thrifty(dict(enumerate(rows))))


def mentioned_in(plant: Plant, texts: Sequence[str]) -> set[str]:
    return {name for text in texts for names in plant.mentions(text) for name in names}


def assemble(
    plant: Plant,
    call: Setter,
    state: Any,
    texts: Sequence[str],
    head: str,
    rows: Sequence[Offer],
    choice: tuple[int, str],
) -> Briefing:
    """`choice` is `thrifty`'s: the place of a row, and a size."""
    lines, settings = [head], dict[tuple[str, str], Mapping[int, float]]()
    listed = dict(zip(LETTERS, rows, strict=False))
    devices = {key: frozenset(plant.levers[n].device.name for n in row.moves[0]) for key, row in listed.items()}
    for letter, (moves, words) in listed.items():
        # The letter comes last, since a model can tie it only to the words that it has already read.
        name = "/".join(plant.levers[n].name for n in moves[0])
        lines.append(" ".join([name[:_LONGEST_NAME], *words, letter]).lstrip())
        settings |= {(letter, size): values for size, values in zip(SIZES, moves, strict=True)}
    lines += (message(text) + _links(plant.mentions(text), devices) for text in texts)

    def nearest(reached: Any) -> Call | None:
        """Among those that take one of its levers the same way, by shares of each lever's range."""
        now, least, most = plant.reach_of(state)
        change, span, gains = plant.reach_of(reached).now - now, np.where(most > least, most - least, 1), {}
        for key, values in settings.items():
            made, offered = (change / span)[[*values]], ([*values.values()] - now[[*values]]) / span[[*values]]
            if made @ offered > 0:
                gains[key] = (made**2 - (made - offered) ** 2).sum()
        return move(*max(gains, key=gains.__getitem__)) if gains else None

    calls = {key: call(values, state.set_points) for key, values in settings.items()}
    return Briefing("\n".join(lines), calls, nearest, (LETTERS[choice[0]], choice[1]), devices)


def _links(mentions: Sequence[frozenset[str]], devices: Mapping[str, frozenset[str]]) -> str:
    """The letters of the rows that each mention stands for, as in ` (A C, none)`."""
    letters = [" ".join(letter for letter, moved in devices.items() if moved & names) for names in mentions]
    return f" ({', '.join(each or 'none' for each in letters)})" if any(letters) else ""


def thrifty(rows: Mapping[int, Offer]) -> tuple[int, str]:
    """A grade of reach is worth a grade of price, and risk is taken off. It stops short where that loses little."""

    def worth(place: int) -> float:
        reach, price, *risk = rows[place].words
        return _REACH[0].index(reach) - _PRICE[0].index(price) - math.prod(_RISKS[word] for word in risk)

    _, _, *risk = rows[place := max(rows, key=worth)].words
    return place, "safe" if risk[0] == "wide" and risk[1] != "mild" else "full"


def heading(plant: Plant, level: Array, bound: float = 1) -> str:
    """The worst of the elements above a share of their limits."""
    if not (count := np.count_nonzero(abs(level) > bound)):
        return "No violation"
    family, _, name = plant.elements[worst := int(abs(level).argmax())].partition("/")
    fault = "overloaded" if family == "loading" else "high" if level[worst] > 0 else "low"
    nearness = [] if bound == 1 else ["very nearly" if abs(level[worst]) > (1 + bound) / 2 else "nearly"]
    words = ["bus"] * (family != "loading") + [name, *nearness, fault]
    return " ".join(words) + f", {count - 1} more" * bool(count > 1)


def offers(slopes: Slopes, levers: Sequence[Lever], mentioned: Set[str], optional: bool = False) -> Iterator[Offer]:
    """The strongest first. There is always one of a device that is not `mentioned`, even if it relieves nothing.

    A price is beside the cheapest lever's or, if a move is `optional`, beside that of making none.
    """
    size = abs(slopes.level)
    full, harmless = _clearing_moves(slopes), harmless_moves(slopes)
    # A control or a switching moves in whole steps, which are long enough to change its words.
    stepped = [lever.quantity == POSITION for lever in levers] * 2 + [True] * len(slopes.switchings)
    full = np.where(stepped, np.ceil(full.round(6)), full)
    safe = np.minimum(full, np.where(stepped, np.floor(harmless.round(6)), harmless))
    whole = max(float(violation(size)), 1e-12)
    reach, safe_reach = (1 - violation(np.minimum(slopes.sizes(x), size)) / whole for x in (full, safe))
    harm = reach - (1 - violation(slopes.sizes(full)) / whole)
    ranked = np.argsort(-reach.round(3), kind="stable")
    moved = [[n] for n in range(len(levers))] * 2 + [*map(list, slopes.switchings)]
    is_free = np.array([mentioned.isdisjoint(levers[n].device.name for n in places) for places in moved])
    useful = [
        strongest[: max(1, np.count_nonzero(reach[strongest] > _LEAST_REACH))]
        for strongest in (ranked[:ROWS], ranked[is_free[ranked]][:ROWS])
    ]
    listed = ranked[np.isin(ranked, np.concatenate(useful))]
    reach = reach.clip(min=1e-6)
    # What the state would cost if all of the violation could be cleared at this lever's rate.
    costs = max(slopes.cost, 1e-9) + (slopes.price * full / reach).clip(min=0)
    cheapest = max(slopes.cost, 1e-9) if optional else costs[listed].min()
    for row in listed.tolist():
        words = [share_word(reach[row]), _word(_PRICE, costs[row] / cheapest)]
        far = setting(slopes, levers, row, full[row], overshoot=True)
        near, n = setting(slopes, levers, row, safe[row], overshoot=False), next(iter(far))
        near_way, far_way = (abs(setting[n] - slopes.reach.now[n]) for setting in (near, far))
        if far_way <= harmless[row] * (1 + 1e-4):
            yield Offer((far, far), (*words, "safe"))
            continue
        room = near_way / far_way if levers[n].step else safe_reach[row] / reach[row]
        yield Offer((far, near), (*words, _word(_ROOM, room), _word(_HARM, harm[row] / reach[row])))


def setting(slopes: Slopes, levers: Sequence[Lever], row: int, way: float, *, overshoot: bool) -> Mapping[int, float]:
    """Where a move of this length takes the levers of one row of the slopes."""
    if row >= 2 * len(levers):
        switching = slopes.switchings[row - 2 * len(levers)]
        return switching if way else {n: 1 - value for n, value in switching.items()}
    n, sign = row % len(levers), 1 if row < len(levers) else -1
    now, least, most = (float(table[n]) for table in slopes.reach)
    return {n: _set_point(levers[n], now, sign * way, least, most, overshoot=overshoot)}


def _clearing_moves(slopes: Slopes) -> Array:
    """Far enough for the violation that it relieves most, and for every other that it can clear."""
    size, excess = abs(slopes.level), (abs(slopes.level) - 1).clip(min=0)
    wanted = slopes.within(_AIM - _ERROR * excess.clip(max=3))[0].clip(0, slopes.room[:, None])
    moves = np.where((excess > 0) & (slopes.linear < 0), wanted, 0)
    reached = np.sqrt(np.maximum(size**2 + (slopes.linear + slopes.square * moves) * moves, 1))
    relief = np.where(excess > 0, size - reached, 0)
    main = moves[np.arange(len(moves)), relief.argmax(axis=1)]
    return np.asarray(np.maximum(main, np.where(reached <= 1, moves, 0).max(axis=1)))


def harmless_moves(slopes: Slopes) -> Array:
    """How far each can go before it violates a limit that is met, or worsens one that is not."""
    size = abs(slopes.level)
    allowed = np.where(size > 1, 1 + (size - 1) * _WORSENING, np.maximum(size + 1e-4, _AIM))
    return np.asarray(slopes.within(allowed)[1].min(axis=1).clip(min=0))


def _set_point(lever: Lever, now: float, change: float, least: float, most: float, *, overshoot: bool) -> float:
    """With five digits of the lever's range. A stepped lever goes to the step beyond, or to the one before."""
    if lever.step:
        whole = np.ceil if (change > 0) == overshoot else np.floor
        return (
            lever.nearest(float(whole(round((now + change) / lever.step, 6))) * lever.step)
            if change
            else lever.nearest(now)
        )
    digits = 5 - int(np.ceil(np.log10(max(most - least, 1e-9))))
    return min(max(round(float(now + change), digits), least), most) + 0.0


def share_word(share: float) -> str:
    return _word(_REACH, share)


def _word(scale: tuple[tuple[str, ...], tuple[float, ...]], value: float) -> str:
    words, thresholds = scale
    return words[bisect(thresholds, value)]
