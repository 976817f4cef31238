"""Playout credit on a grid's timeline: the calls at one moment are compared by the ticks that a baseline then plays.

It needs no critic, and its scores have no unit, so one run can train on many networks. docs/operating.md has them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.domains.situations import per_domain
from silr_rl.env.episodes import Episode, Propose, run_episodes
from silr_rl.env.rules import Env, Rules
from silr_rl.rewards.advantages import is_tied
from silr_rl.rewards.arms import SUMMABLE
from silr_rl.rewards.lookup import training_reward
from silr_rl.timelines.base import Moment, Timeline
from silr_rl.timelines.briefing import GUARD, still_taken
from silr_rl.timelines.ticks import pass_ticks, situate
from silr_rl.train.credit import Credited, Group, Trajectory
from silr_rl.train.playouts import Played, PlayoutCredit
from silr_rl.verifier import get_gate

# What a tick is charged: at a limit, for passing it, for a collapse, for each lever that is not back at rest, and for
# each full range of charge by which the batteries miss theirs.
AT_LIMIT, VIOLATION, COLLAPSE, TAKEN, CHARGE = 3.0, 4.0, 20.0, 0.15, 2.5
_LEAST_SPREAD = 0.2


@dataclass(frozen=True, kw_only=True)
class DayCredit(PlayoutCredit):
    """`ticks` counts the call's own. A frozen scenario in the same batch gets the credit `rehearsal`."""

    ticks: int
    rehearsal: PlayoutCredit

    def rewarded(self, episodes: Sequence[Episode]) -> list[Played]:  # type: ignore[override]
        timed = [isinstance(episode.end.domain, Timeline) for episode in episodes]
        days = iter(super().rewarded([episode for episode, has in zip(episodes, timed, strict=True) if has]))
        frozen = [episode for episode, has in zip(episodes, timed, strict=True) if not has]
        rehearsed = iter(self.rehearsal.rewarded(frozen))
        return [next(days if has else rehearsed) for has in timed]

    def compared(self, group: Sequence[Played]) -> list[Trajectory]:
        """On a timeline a group is scaled to its spread, or the few violations would drown all that is given back."""
        trajectories = super().compared(group)
        if not isinstance(group[0].episode.end.domain, Timeline):
            return trajectories
        scores = np.array([rewards[0] for _, rewards in trajectories])
        scores = (scores - scores.max()) / (scores.std() + _LEAST_SPREAD)
        return [Trajectory(played.episode, [score]) for played, score in zip(group, scores.tolist(), strict=True)]

    def assign(self, groups: Sequence[Group], args: Any, step: int) -> Credited:
        """Its `regret` is how far the mean sample falls short of the best in its group."""
        credited = super().assign(groups, args, step)
        regret = np.mean(np.max(credited.scores, axis=1, keepdims=True) - credited.scores)
        return credited._replace(metrics={"regret": float(regret), "groups/tied": fmean(map(is_tied, credited.scores))})

    def next_start(self, group: Group) -> None:
        return None

    def played_out(self, episodes: Sequence[Episode]) -> list[tuple[float, float | None]]:
        charges, costs = np.zeros((2, len(episodes)))
        going = {n: episode.end for n, episode in enumerate(episodes)}
        for left in range(self.ticks, 0, -1):
            ends = [played.end for played in run_episodes(self.env, self.finisher, [*going.values()])]
            passed, timelines = pass_ticks(ends), [end.domain for end in ends]
            charged, following = per_domain(timelines, [tick.happened for tick in passed], _charges), {}
            for n, timeline, tick, charge in zip(going, timelines, passed, charged, strict=True):
                charges[n] += charge if tick.reading.complete else left * COLLAPSE
                costs[n] += tick.reading.cost if tick.reading.complete else np.nan
                if tick.reading.complete:
                    following[n] = timeline, "", tick.following
            if left == 1 or not following:
                break
            going = dict(zip(following, situate(*zip(*following.values(), strict=True)), strict=True))
        return [(-charge, None if np.isnan(cost) else cost) for charge, cost in np.c_[charges, costs].tolist()]


def rehearsal(finisher: Propose, cost_weight: float) -> PlayoutCredit:
    """Frozen scenarios are scored as configs/assistant.yaml has it."""
    reward, env = training_reward(SUMMABLE, step_cost=0.1, refusal_slope=0), Env(Rules(get_gate("none"), max_steps=8))
    return PlayoutCredit(reward, env=env, finisher=finisher, cost_weight=cost_weight)


def _charges(timeline: Any, happened: list[Moment]) -> Iterator[float]:
    """Nearness to a limit counts too, since a violation itself is too rare to learn from."""
    plant, states = timeline.inner, [moment.state for moment in happened]
    for state, level in zip(states, abs(plant.levels(states, plant.solve(states))).max(axis=1), strict=True):
        levers, charge = still_taken(plant, state)
        danger = AT_LIMIT * np.clip((level - GUARD) / (1 - GUARD), 0, 1) + VIOLATION * (level > 1) * min(level, 2)
        yield danger + TAKEN * levers + CHARGE * charge
