"""A user's domain with an `advance` method as a timeline."""

import random
from collections.abc import Sequence

from silr_rl.domains.suites import Suite
from silr_rl.timelines.base import Moment, Stretch, Timeline

TICKS = 96


class AdvancingTimeline(Timeline):
    """Each scenario starts an episode. A tick is judged once time has moved on or, with foresight, before."""

    ticks_per_day = TICKS

    def __init__(self, suite: Suite, foresight: bool) -> None:
        super().__init__(suite.sole_domain("a timeline"), foresight)
        self._suite, self.held_out = suite, len({scenario.split for scenario in suite.everything}) > 1

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        scenarios = (self._suite.view(split) if split else self._suite).scenarios[:count]
        return [Stretch(scenario.id, Moment(0, 0, scenario.state), TICKS) for scenario in scenarios]

    def happen(self, moment: Moment) -> Moment:
        return moment if self.foresight else moment._replace(state=self.inner.advance(moment.state))

    def follow(self, happened: Sequence[Moment]) -> list[Moment]:
        states = (self.inner.advance(moment.state) if self.foresight else moment.state for moment in happened)
        return [Moment(0, moment.tick + 1, state) for moment, state in zip(happened, states, strict=True)]

    def anywhere(self, stretch: Stretch, rng: random.Random) -> Moment:
        moment = stretch.start
        for _ in range(rng.randrange(stretch.ticks)):
            [moment] = self.follow([self.happen(moment)])
        return moment
