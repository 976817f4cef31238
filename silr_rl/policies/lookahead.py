"""The shield's look ahead. A tick's calls stand if the fallback could keep the next hours within limits after them, or
do no worse than without them. Otherwise the nearest set-points that would stand take their place.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import MAX_STEPS, Proposal, apply_call
from silr_rl.policies.outlook import Harm, Outlook, Sample
from silr_rl.timelines.base import Moment, Profiled
from silr_rl.timelines.forecasts import FORECASTS, Profile, profile_of, recent_error
from silr_rl.timelines.ordered import bare, base_of
from silr_rl.timelines.ticks import situate
from silr_rl.verifier import ORDER, Call, InvalidCall

# The defaults, chosen on dev splits.
HOURS, FORECAST, MARGIN = 12.0, "yesterday", 1.0
MAX_HOURS, MAX_MARGIN = 24, 100
# How far a lever is tried on its way from the policy's set-point to the fallback's.
_SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)
_TRIES = 2  # of those that get through this tick, so many are played on


class Refusal(NamedTuple):
    """Either the `nearest` call or the fallback's proposals lead to `end`."""

    reason: str
    end: Moment
    nearest: Call | None = None
    fallback: Sequence[Proposal] = ()


def _own_profile(here: Situation) -> Profile:
    return profile_of(base_of(here.domain), here.state.track)


@dataclass(frozen=True)
class Lookahead:
    """
    Attributes:
        margin: a multiple of the forecast's recent error, by which this tick may differ from it either way.
        by_rule: whether the fallback is `rule`, which a timeline can play faster than through the gate.
    """

    hours: float = HOURS
    forecast: str = FORECAST
    margin: float = MARGIN
    by_rule: bool = False
    profile: Callable[[Situation], Profile] = _own_profile

    def review(
        self, start: Situation, proposed: Moment | None, play: Callable[[Situation], Episode], refusal: str = ""
    ) -> Refusal | None:
        """
        Args:
            proposed: where the policy's calls lead, if it had a say.
            play: the fallback, through one tick.
            refusal: why the gate has refused those calls already, if it has.
        """
        timeline: Any = start.domain

        def fallback(moment: Moment, made: list[Proposal] | None = None) -> Moment:
            if self.by_rule and made is None:
                return timeline.after_rule(moment._replace(calls=0), MAX_STEPS)  # type: ignore[no-any-return]
            played = play(*situate([timeline], [start.scenario], [moment._replace(calls=0)]))
            if made is not None:
                made += played.proposals
            return played.end.state  # type: ignore[no-any-return]

        outlook, allowed = Outlook(timeline, *self._rows(start), fallback), Harm()
        now, later = outlook.now([proposed])[0] if proposed else None, None
        if proposed and not refusal and now == allowed and (later := outlook.later(proposed)) == allowed:
            return None

        outlook, made = replace(outlook, may_hold=later is None), list[Proposal]()
        anchor = fallback(timeline.under_row(start.state, outlook.guesses[0]), made)
        for row in outlook.guesses[1:]:
            if not timeline.read([guessed := timeline.under_row(anchor, row)])[0].recovered:
                anchor = fallback(guessed, made)
        if not proposed or not now:
            return Refusal("", anchor, fallback=made)

        [allowed_now], allowed = outlook.now([anchor]), outlook.later(anchor)
        if not now.exceeds(allowed_now) and not refusal:
            later = later or outlook.later(proposed)
            if not later.exceeds(allowed):
                return None
        worse = now if now.exceeds(allowed_now) or not later else later
        reason = (
            _reason(base_of(timeline), bare(start.state), worse.first, outlook.guesses[0]) if worse.first else refusal
        )
        found = _nearest(outlook, start.state, proposed, anchor, (allowed_now, allowed), failed_later=worse is later)
        return Refusal(reason, *found) if found else Refusal(reason, anchor, fallback=made)

    def _rows(self, start: Situation) -> tuple[Array, list[Array]]:
        """The forecast of this tick and the hours after it, and the guesses at this tick."""
        timeline, profile, tick = base_of(start.domain), self.profile(start), start.state.tick
        count = 1 + int(min(max(1, round(self.hours * profile.ticks_per_day / 24)), timeline.last_row - tick))
        count, forecast = min(count, profile.ticks_per_day + timeline.foresight), FORECASTS[self.forecast]
        if timeline.foresight:
            return np.vstack([row := profile.row(tick), *forecast(profile, tick + 1, count - 1)]), [row]
        rows, off = forecast(profile, tick, count), self.margin * recent_error(forecast, profile, tick)
        off = off * timeline.injects
        return rows, [rows[0], rows[0] + off, rows[0] - off] if abs(off).max() > 1e-9 else [rows[0]]


def _nearest(
    outlook: Outlook, start: Moment, proposed: Moment, anchor: Moment, allowed: tuple[Harm, Harm], *, failed_later: bool
) -> tuple[Moment, Call] | None:
    """The first that stands among the set-points between the policy's and the fallback's."""
    timeline, base = outlook.timeline, base_of(outlook.timeline)
    calls, moments = list[Call](), list[Any]()
    for points in _between(base, *(base.under_row(bare(each), outlook.rows[0]) for each in (proposed, anchor))):
        try:
            moments.append(apply_call(timeline, start, call := base.call_to(bare(start), points)))
            calls.append(call)
        except InvalidCall:  # what is legal under the forecast may not be so yet
            continue
    if not moments:
        return None
    going = [n for n, harm in enumerate(outlook.now(moments)) if not harm.exceeds(allowed[0])]
    aged = base.aged([base.under_row(bare(each), outlook.rows[0]) for each in (anchor, proposed, *moments)])
    charges = np.array([[*base.charge(each.state).values()] for each in aged])
    failed, *gaps = abs(charges[1:] - charges[0]).sum(axis=1)
    bound = failed if failed_later else np.inf
    for _ in range(_TRIES):
        # Only the charge lasts. After a failure in a later tick, it has to come at least half the way.
        if (n := next((n for n in going if gaps[n] < 0.51 * bound), None)) is None:
            break
        if not outlook.later(moments[n]).exceeds(allowed[1]):
            return moments[n], calls[n]
        bound = gaps[n]
    return None


def _between(timeline: Profiled, proposed: Moment, anchor: Moment) -> Iterator[tuple[float, ...]]:
    """With one lever moved, or all that differ; the nearest first, by shares of the levers' ranges."""
    own, goal = (np.array(timeline.set_points(each)) for each in (proposed, anchor))
    given, spans = timeline.effective(proposed)
    differing = np.flatnonzero((abs(goal - own) > 1e-9) & (spans > 0)).tolist()
    tried = {}
    for moved in [*([n] for n in differing), differing]:
        for share in _SHARES:
            points = own.copy()
            points[moved] = goal[moved] if share == 1 else (given + share * (goal - given))[moved].round(4)
            tried[timeline.legal(points)] = share * (abs(goal - given)[moved] / spans[moved]).sum()
    yield from sorted(tried, key=tried.__getitem__)


def _reason(timeline: Profiled, start: Moment, sample: Sample, expected: Array) -> str:
    """As in: the battery would be empty at 18:15, and line 2-5 at 112.0%."""
    moment, reading = bare(sample.moment), sample.reading
    when = timeline.clock(start, moment.tick - start.tick)
    if not reading.complete:
        return f"the simulator would find no solution {when}"
    element = max(reading.severity, key=reading.severity.__getitem__)
    if element.startswith(f"{ORDER}/"):
        return f"{element.replace('/', ' ')} would be broken {when}"
    name, state = timeline.breach(moment, element, reading.severity[element])
    spent = timeline.spent(timeline.aged([moment])[0].state) if moment.tick > start.tick else {}
    if len({*spent.values()}) != 1:
        unsure = moment.tick == start.tick and moment != timeline.under_row(moment, expected)
        return f"{name} {'could' if unsure else 'would'} be {state} {when}"
    batteries = (
        "the batteries" if len(spent) > 1 else "the battery" if len(timeline.charge(moment.state)) == 1 else min(spent)
    )
    return f"{batteries} would be {min(spent.values())} {when}, and {name} {state}"
