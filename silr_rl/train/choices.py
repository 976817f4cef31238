"""Where training with a briefing begins on a timeline: the moments of some days at which there is a choice."""

import random
from collections.abc import Sequence

from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import Propose, run_episodes
from silr_rl.env.moves import write_move
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError
from silr_rl.policies.baselines import random_call
from silr_rl.runtime.progress import with_progress
from silr_rl.timelines.loading import Moments, TimelineSplit
from silr_rl.timelines.ticks import pass_ticks, situate

# Few moments of a day are kept, or a day that nothing can mend would crowd out the others.
MOST_EPISODES, MOMENTS_A_DAY = 200, 14
# The shares of moves, and of any calls, that are drawn at random. They leave something to give back, or to mend.
_SLIPS, _BLUNDERS = 0.2, 0.02


def moments_of_choice(source: TimelineSplit, env: Env, baseline: Propose) -> Moments:
    """The first day of each episode is played by a baseline that slips at times."""
    rng, found, kept = random.Random(0), list[Situation](), list[Situation]()

    def slipping(env: Env, situations: Sequence[Situation]) -> list[str]:
        texts = []
        for here, text in zip(situations, baseline(env, situations), strict=True):
            briefing = here.domain.briefing(here.state)
            found.extend([here] * any(briefing.devices.values()))
            if rng.random() < _BLUNDERS:
                text = format_call(random_call(here, rng), here.domain.shorthands)
            texts.append(write_move(rng.choice(briefing.moves)) if rng.random() < _SLIPS else str(text))
        return texts

    stretches = source.stretches()
    for stretch in with_progress("days played to train from:", rng.sample(stretches, len(stretches))[:MOST_EPISODES]):
        timeline, moment = stretch.own or source.timeline, stretch.start
        for _ in range(min(stretch.ticks, timeline.ticks_per_day)):
            [played] = run_episodes(env, slipping, situate([timeline], [stretch.id], [moment]))
            if not (tick := pass_ticks([played.end])[0]).reading.complete:
                break
            moment = tick.following
        kept += rng.sample(found, min(len(found), MOMENTS_A_DAY))
        found.clear()
    if not kept:
        raise InputError(f"{source.name}: no limit is ever near, so there is nothing to learn")
    return Moments.of(source.name, [(here.domain, here.state) for here in kept])
