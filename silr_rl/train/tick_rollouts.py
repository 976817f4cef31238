"""The first half of a GRPO step on a timeline: a group of calls at each moment, judged by what follows from each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import torch

from silr_rl.domains.situations import Situation
from silr_rl.env.numbers import feature_table
from silr_rl.env.rows import Row, state_row
from silr_rl.env.rules import Transition
from silr_rl.operation.turns import holds
from silr_rl.rewards.arms import ERROR_REWARD
from silr_rl.rewards.upkeep import VIOLATION
from silr_rl.timelines.base import HOLD, Timeline
from silr_rl.train.batches import Batch
from silr_rl.train.credit import step_advantages
from silr_rl.train.critic import Critic, SafetyFirstCritic
from silr_rl.train.health import is_tied
from silr_rl.train.rollouts import Rollouts, Sampler
from silr_rl.verifier import Verdict, verify


class Outcome(NamedTuple):
    """`violated` is None if the tick goes on."""

    reached: Situation
    reward: float
    discount: float
    violated: bool | None


def lasting_features(situations: Sequence[Situation]) -> list[dict[str, float]]:
    timeline = situations[0].domain
    assert isinstance(timeline, Timeline)
    return timeline.lasting_features([here.state for here in situations], [here.violations for here in situations])


@dataclass(frozen=True, kw_only=True)
class TickRollouts(Rollouts):
    """`features` are the critic's. `ends` has the ticks at which the data of a training episode stops."""

    critic: Critic
    features: Sequence[str]
    ends: frozenset[float]

    @property
    def single_turn(self) -> bool:
        return True

    def __call__(self, rows: list[Row], sample: Sampler) -> Batch:
        size, starts = self.args.num_generations, self._starts(rows, 0)
        texts, samples = zip(*sample(starts), strict=True)
        # A group's samples often coincide, and are then played once.
        keys = [(id(here), text) for here, text in zip(starts, texts, strict=True)]
        distinct = dict(zip(keys, starts, strict=True))
        made = self.env.step([*distinct.values()], [text for _, text in distinct])
        outcomes, numbers = self._outcomes(made), {key: n for n, key in enumerate(distinct)}
        places = torch.tensor([numbers[key] for key in keys]).view(-1, size)
        groups = {
            "rewards": torch.tensor([outcome.reward for outcome in outcomes])[places],
            "discounts": torch.tensor([outcome.discount for outcome in outcomes])[places],
            "reached": self._features([outcome.reached for outcome in outcomes])[places],
        }
        error = self.critic.learn(self.recorder.state["steps"], moments=self._features(starts[::size]), **groups)
        scores, drawn = self.critic.scores(**groups), places.flatten().tolist()
        self.recorder.state["slots"] = [self._slot(outcomes[n]) for n in drawn[::size]]
        metrics = {
            "score": groups["rewards"].mean().item(),
            "violation_ticks": fmean([outcomes[n].violated for n in drawn if outcomes[n].violated is not None] or [0]),
            "holds": fmean(holds(made[n]) for n in drawn),
            "verdicts/error": fmean(made[n].step.verdict is Verdict.ERROR for n in drawn),
            "critic/error": error,
            "groups/tied": fmean(map(is_tied, scores.tolist())),
            "groups/distinct_completions": fmean(len({*group}) for group in places.tolist()),
        }
        return Batch(
            list(samples), step_advantages(scores, self.args).flatten().tolist(), scores.tolist(), metrics, True
        )

    def _outcomes(self, made: Sequence[Transition]) -> list[Outcome]:
        """An invalid call is charged, and uses up one of the tick's calls."""
        timeline, config = self.domain, self.config
        assert isinstance(timeline, Timeline)
        outcomes, charge = [], -VIOLATION / 2 if isinstance(self.critic, SafetyFirstCritic) else ERROR_REWARD
        for own in made:
            invalid, here = own.step.verdict is Verdict.ERROR, own.situation
            moment = timeline.apply(here.state, HOLD) if invalid else own.shadow
            reached = replace(here, state=moment, violations=own.step.after)
            outcomes.append(Outcome(reached, charge * invalid, 1.0, None))
        moments: list[Any] = [outcome.reached.state for outcome in outcomes]
        over = [
            n
            for n, own in enumerate(made)
            if holds(own) or moments[n].calls >= config.calls_per_tick or not own.step.after.complete
        ]
        if not over:
            return outcomes
        following = timeline.follow(happened := [timeline.happen(moments[n]) for n in over])
        for n, truth, moment, seen in zip(
            over, timeline.read(happened), following, timeline.read(following), strict=True
        ):
            here = made[n].situation
            reward = outcomes[n].reward + self.reward(
                verify(made[n].step.call or HOLD, here.start, here.violations, truth)
            )
            reached = Situation(here.scenario, timeline, moment, seen, seen, here.steps + 1)
            # A collapse goes on for ever.
            outcomes[n] = (
                Outcome(reached, reward, config.discount, not truth.recovered)
                if truth.complete
                else Outcome(reached, reward / (1 - config.discount), 0.0, True)
            )
        return outcomes

    def _features(self, situations: Sequence[Situation]) -> torch.Tensor:
        return torch.from_numpy(feature_table(self.features, lasting_features(situations)))

    def _slot(self, outcome: Outcome) -> Row | None:
        """A group goes on by its first sample, until the horizon or the end of its day or week."""
        here: Any = outcome.reached
        if (
            not (outcome.discount and here.violations.complete)
            or here.steps >= self.config.horizon
            or here.state.tick in self.ends
        ):
            return None
        return state_row(self.env, here, self.style)
