"""One episode, stepped through by hand under the rules of evaluation."""

from collections.abc import Mapping
from typing import Any

from silr_rl.agent.episodes import MAX_PROPOSALS, Outcome, advance, outcome_of, try_texts
from silr_rl.domains.search import MAX_STEPS
from silr_rl.domains.suites import Suite, begin
from silr_rl.errors import InputError, brief
from silr_rl.eval.baselines import planner_policy
from silr_rl.eval.scoring import scored_step
from silr_rl.rewards.arms import RewardFunction
from silr_rl.verifier import Gate


class Game:
    """`scenario` is an id from any split of the suite. None is the first that has something to recover from."""

    def __init__(self, suite: Suite, scenario: str | None, gate: Gate, rewards: Mapping[str, RewardFunction]) -> None:
        self.domain, self._gate, self._rewards = suite.domain, gate, rewards
        [self.situation, *_] = suite.starts() if scenario is None else begin([suite.find(scenario)])
        if self.situation.violations.recovered:
            raise InputError(f"{brief(scenario)} starts with no violation, so there is nothing to recover")
        self._earlier = [self.situation]
        self.moves: list[dict[str, Any]] = []

    @property
    def outcome(self) -> Outcome | None:
        return outcome_of(self.situation, MAX_STEPS)

    def describe(self) -> str:
        return self.domain.describe(self.situation.state, self.situation.violations)

    def play(self, text: str) -> dict[str, Any]:
        [trial] = try_texts(self.domain, [self.situation], [text])
        applied = self._gate.admits(trial.step)
        self.moves.append({"completion": text, "applied": applied, **scored_step(trial.step, self._rewards)})
        self.situation = advance(self.situation, trial, applied, MAX_PROPOSALS)
        self._earlier.append(self.situation)
        return self.moves[-1]

    def undo(self) -> None:
        if self.moves:
            del self.moves[-1], self._earlier[-1]
            self.situation = self._earlier[-1]

    def hint(self) -> str:
        return str(planner_policy(0)(self.domain, [self.situation])[0])
