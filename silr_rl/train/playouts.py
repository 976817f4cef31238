"""Playout credit: the calls at one state are compared by how their episodes end when a fixed policy plays the rest.

That looks as far ahead as episode credit does, and asks the model about one state only.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from silr_rl.env.episodes import Episode, Propose, run_episodes
from silr_rl.env.rules import Env, Outcome, Proposal
from silr_rl.train.credit import StepCredit, Trajectory
from silr_rl.verifier import Verdict

# An invalid call is not played out, which would reward it for the rest. It scores this much below the group's worst.
INVALID = 1.0
_MOST_EXCESS = 0.99  # of the two costs together, which is about 200 times the cheapest


class Played(NamedTuple):
    """What one proposal and the rest of its episode earn, and the cost of the recovery, if it has one with a price."""

    episode: Episode
    earned: float
    cost: float | None


@dataclass(frozen=True, kw_only=True)
class PlayoutCredit(StepCredit):
    """`cost_weight` is what a recovery is charged for each unit of `excess_costs`."""

    env: Env
    finisher: Propose
    cost_weight: float

    def rewarded(self, episodes: Sequence[Episode]) -> list[Played]:  # type: ignore[override]
        # Different texts often make one call, and its episode is played out once.
        keys = [(id(episode.proposals[0].situation), repr(episode.proposals[0].step.call)) for episode in episodes]
        valid = {key: episode for key, episode in zip(keys, episodes, strict=True) if _is_valid(episode)}
        ends = dict(zip(valid, self.played_out([*valid.values()]), strict=True))
        return [Played(episode, *ends.get(key, (0.0, None))) for key, episode in zip(keys, episodes, strict=True)]

    def played_out(self, episodes: Sequence[Episode]) -> list[tuple[float, float | None]]:
        """What each earns with its rest, and what it costs."""
        rests = run_episodes(self.env, self.finisher, [episode.end for episode in episodes])
        return [
            (self._earned([*episode.proposals, *rest.proposals]), _recovery_cost(rest))
            for episode, rest in zip(episodes, rests, strict=True)
        ]

    def compared(self, group: Sequence[Played]) -> list[Trajectory]:
        excesses = excess_costs([played.cost for played in group])
        scores = [played.earned - self.cost_weight * excess for played, excess in zip(group, excesses, strict=True)]
        pairs = [(played.episode, score) for played, score in zip(group, scores, strict=True)]
        invalid = min((score for episode, score in pairs if _is_valid(episode)), default=0.0) - INVALID
        return [Trajectory(episode, [score if _is_valid(episode) else invalid]) for episode, score in pairs]

    def _earned(self, proposals: Sequence[Proposal]) -> float:
        """Progress counts from the first state, and anew after an unsafe step, so that harm cannot be cashed in."""
        total, start = 0.0, proposals[0].step.before
        for made in proposals:
            total += self.reward.for_proposal(replace(made.step, start=start), made.applied)
            start = made.step.after if made.applied and not made.step.safe else start
        return total


def excess_costs(costs: Sequence[float | None]) -> list[float]:
    """Half the logarithm of each over the cheapest, written so that a cost may be 0 or less.

    A measure that levelled off sooner would make a needless shedding look hardly worse than some losses. A failure
    counts as the dearest recovery.
    """
    known = [cost for cost in costs if cost is not None] or [0.0]
    filled, cheapest = [max(known) if cost is None else cost for cost in costs], min(known)
    return [math.atanh(min((cost - cheapest) / (abs(cost) + abs(cheapest) or 1), _MOST_EXCESS)) for cost in filled]


def _is_valid(episode: Episode) -> bool:
    return episode.proposals[0].step.verdict is not Verdict.ERROR


def _recovery_cost(episode: Episode) -> float | None:
    return episode.end.violations.cost if episode.outcome is Outcome.RECOVERED else None
