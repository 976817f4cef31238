"""Time on a timeline: when the calls of a tick are over, and what happens as the tick passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from silr_rl.domains.situations import Situation, per_domain, read_states
from silr_rl.env.rules import Outcome, Rules
from silr_rl.timelines.base import HOLD, Moment, Timeline
from silr_rl.verifier import ViolationState


@dataclass(frozen=True)
class TickRules(Rules):
    """An episode is the calls of one tick, of which there are at most `max_steps`. A healthy state does not end it."""

    def outcome(self, situation: Situation) -> Outcome | None:
        """A refused or invalid call is tried again, until `max_proposals` in a row have failed."""
        if not situation.violations.complete:
            return Outcome.COLLAPSED
        if not situation.history:
            return None
        last = situation.history[-1]
        if last.call == HOLD:
            return Outcome.HELD
        if last.applied:
            return Outcome.OUT_OF_STEPS if situation.steps >= self.max_steps else None
        return None if situation.refusals else Outcome.REFUSED

    def afresh(self, situation: Situation) -> Situation:
        return super().afresh(replace(situation, state=situation.state._replace(calls=0)))


class PassedTick(NamedTuple):
    """
    Attributes:
        happened: the set-points in force, under the tick's true conditions.
        reading: of that moment. The tick is judged by it.
        following: the next tick, as the controller finds it.
    """

    happened: Moment
    reading: ViolationState
    following: Moment


def pass_ticks(ends: Sequence[Situation]) -> list[PassedTick]:
    """Let each tick pass, under the set-points that its calls have left."""

    def passing(timeline: Any, moments: list[Moment]) -> list[PassedTick]:
        happened = [timeline.happen(moment) for moment in moments]
        return list(map(PassedTick, happened, timeline.read(happened), timeline.follow(happened)))

    return per_domain([end.domain for end in ends], [end.state for end in ends], passing)


def situate(timelines: Sequence[Timeline], names: Sequence[str], moments: Sequence[Moment]) -> list[Situation]:
    """The situations before the first call of each moment's tick."""
    readings = zip(timelines, names, moments, read_states(timelines, moments), strict=True)
    return [Situation(f"{name} tick {moment.tick}", on, moment, found, found) for on, name, moment, found in readings]
