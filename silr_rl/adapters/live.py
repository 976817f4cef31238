"""One episode at a time, for trainers that expect an environment to hold its state."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.env.rules import MAX_PROPOSALS, MAX_STEPS, Env, Outcome, Proposal, Rules
from silr_rl.errors import InputError
from silr_rl.rewards.arms import SUMMABLE, RewardFunction
from silr_rl.rewards.lookup import Reward, training_reward
from silr_rl.verifier import Call, get_gate


@dataclass(frozen=True)
class Setting:
    """What any number of live episodes share."""

    env: Env
    suite: Suite
    starts: Sequence[Situation]
    reward: Reward


def load_setting(
    suite: SuiteSpec | Suite = "anm",
    reward: str | RewardFunction = SUMMABLE,
    gate: str = "structured",
    *,
    max_steps: int = MAX_STEPS,
    max_proposals: int = MAX_PROPOSALS,
    joint: bool = False,
    **terms: Any,
) -> Setting:
    """The options of every adapter, as for `evaluate` and `reward_func`. A suite gives its train split by default."""
    rules = Rules(get_gate(gate), max_steps, max_proposals, joint)
    scorer = training_reward(reward, **terms)
    suite = as_suite(suite, default_split="train")
    return Setting(Env(rules, suite), suite, suite.starts(), scorer)


class LiveEpisode:
    def __init__(self, setting: Setting, start: Situation) -> None:
        self.setting, self.situation = setting, start

    @property
    def outcome(self) -> Outcome | None:
        return self.setting.env.rules.outcome(self.situation)

    def step(self, proposal: str | Call) -> tuple[Proposal, float]:
        if self.outcome:
            raise InputError("the episode is over; call reset")
        [made] = self.setting.env.step([self.situation], [proposal])
        self.situation = made.next
        return made, self.setting.reward.for_proposal(made.step, made.applied)
