"""What a tick's set-points lead to under a forecast: in that tick, and in the hours that the fallback then plays."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from silr_rl.domains.fields import Array
from silr_rl.timelines.base import Moment
from silr_rl.verifier import ORDER, ViolationState, by_family

# The hours ahead are cut into about so many spans, in each of which the fallback acts once.
_SAMPLES = 8
# A violation may be this much worse than another, and count as no worse. The verifier allows as much.
_SLACK = 1.05


class Sample(NamedTuple):
    """A moment under the forecast, which stands for this many `ticks`."""

    moment: Moment
    reading: ViolationState
    ticks: int = 1


class Harm(NamedTuple):
    """Some samples' ticks with a violation, their summed penalty, how far they break orders, and the first."""

    ticks: int = 0
    penalty: float = 0.0
    disobedience: float = 0.0
    first: Sample | None = None

    def plus(self, sample: Sample) -> "Harm":
        if sample.reading.recovered:
            return self
        penalty = math.inf if sample.reading.penalty is None else sample.reading.penalty
        disobedience = self.disobedience + sum(by_family(sample.reading.severity).get(ORDER, {}).values())
        return Harm(
            self.ticks + sample.ticks, self.penalty + sample.ticks * penalty, disobedience, self.first or sample
        )

    def exceeds(self, other: "Harm") -> bool:
        """No relief makes up for a broken order."""
        return (
            self.ticks > other.ticks or self.penalty > _SLACK * other.penalty or self.disobedience > other.disobedience
        )


@dataclass(frozen=True)
class Outlook:
    """
    Attributes:
        rows: the forecast, from this tick on.
        guesses: rows for this tick: the forecast's, and those at its margins.
        fallback: from a moment to the one that the fallback's calls leave.
        may_hold: whether to try first if the set-points can simply stay, which is quick where they can.
    """

    timeline: Any
    rows: Array
    guesses: Sequence[Array]
    fallback: Callable[[Moment], Moment]
    may_hold: bool = True

    def now(self, moments: Sequence[Moment]) -> list[Harm]:
        """Each under every guess, in one batch."""
        guessed = [self.timeline.under_row(moment, row) for row in self.guesses for moment in moments]
        harms = [Harm()] * len(moments)
        for place, sample in enumerate(map(Sample, guessed, self.timeline.read(guessed))):
            harms[place % len(moments)] = harms[place % len(moments)].plus(sample)
        return harms

    def later(self, moment: Moment) -> Harm:
        """The fallback plays on from the next tick, unless no further call is needed at all."""
        for act in (lambda moment: moment, self.fallback) if self.may_hold else (self.fallback,):
            harm, played = Harm(), dict(self._samples(moment, act))
            for sample in map(Sample, played, self.timeline.read([*played]) if played else (), played.values()):
                harm = harm.plus(sample)
            if not harm.ticks:
                break
        return harm

    def _samples(self, moment: Moment, act: Callable[[Moment], Moment]) -> Iterator[tuple[Moment, int]]:
        """Each stands for a span of ticks, under the forecast of its middle. Spans keep their places as time moves.

        One ends early where a battery runs empty or full, since the fallback has to answer that.
        """
        timeline, first, stride = self.timeline, moment.tick, math.ceil((len(self.rows) - 1) / _SAMPLES)
        moment = timeline.held(timeline.under_row(moment, self.rows[0]), 1)
        while (left := first + len(self.rows) - moment.tick) > 0:
            span = min(stride - moment.tick % stride, left)
            sample = act(timeline.under_row(moment, self.rows[moment.tick - first + span // 2]))
            moment = timeline.held(sample, span)
            yield sample, moment.tick - sample.tick
