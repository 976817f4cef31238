"""One episode, stepped through a proposal at a time."""

from collections.abc import Mapping
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env, Outcome
from silr_rl.eval.scoring import scored_step
from silr_rl.rewards.arms import RewardFunction, is_stall


class Game:
    def __init__(self, env: Env, start: Situation, rewards: Mapping[str, RewardFunction]) -> None:
        self.env, self._situations, self._rewards = env, [start], rewards
        self.moves: list[dict[str, Any]] = []

    @property
    def situation(self) -> Situation:
        return self._situations[-1]

    @property
    def outcome(self) -> Outcome | None:
        return self.env.rules.outcome(self.situation)

    def describe(self) -> str:
        return self.situation.domain.describe(self.situation.state, self.situation.violations)

    def play(self, text: str) -> dict[str, Any]:
        [made] = self.env.step([self.situation], [text])
        scored = scored_step(made.step, self._rewards)
        self.moves.append({"completion": text, "applied": made.applied, "stall": is_stall(made.step), **scored})
        self._situations.append(made.next)
        return self.moves[-1]

    def undo(self) -> None:
        if self.moves:
            del self.moves[-1], self._situations[-1]
