"""Scoring calls under several rewards: a file of (scenario, action) pairs, or an episode a proposal at a time."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import begin, read_scenario, require_backend, tell_of_notes
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env, Outcome, Rules
from silr_rl.errors import InputError, located
from silr_rl.rewards.arms import RewardFunction, is_stall
from silr_rl.runtime.trust import opening
from silr_rl.store.reading import fold_keys, read_objects
from silr_rl.verifier import VerifiedStep


def score_file(
    path: Path, rewards: Mapping[str, RewardFunction], backend: str | None = None, joint: bool = False
) -> list[dict[str, Any]]:
    """A result for each line. A bad scenario is an error; a bad action is a verdict."""
    scenarios, texts = [], []
    for place, record in read_objects(path):
        with located(place):
            fields = fold_keys(record)
            if not isinstance(fields.get("scenario"), dict) or "action" not in fields:
                raise InputError('needs a "scenario" object, and an "action": a call as an object or as text')
        with opening("the scenario"):
            scenarios.append(read_scenario(fields["scenario"], place, backend, path.parent))
        action = fields["action"]
        texts.append(action if isinstance(action, str) else json.dumps(action))
    if not scenarios:
        raise InputError(f"{path}: holds nothing to score")
    require_backend([scenario.domain for scenario in scenarios], backend)
    tell_of_notes(path, scenarios)
    results = []
    for scenario, made in zip(scenarios, Env(Rules(joint=joint)).step(begin(scenarios), texts), strict=True):
        with located(scenario.place):
            results.append({"id": scenario.id, **scored_step(made.step, rewards)})
    return results


def scored_step(step: VerifiedStep, rewards: Mapping[str, RewardFunction]) -> dict[str, Any]:
    return {
        "verdict": step.verdict.value,
        "reason": step.reason,
        "before": dict(step.before.severity),
        "after": dict(step.after.severity),
        "rewards": {name: reward(step) for name, reward in rewards.items()},
        "value": step.value,
    }


class Game:
    """If `briefed`, it shows briefings, since a move means nothing without one."""

    def __init__(self, env: Env, start: Situation, rewards: Mapping[str, RewardFunction], briefed: bool) -> None:
        self.env, self._situations, self._rewards, self.briefed = env, [start], rewards, briefed
        self.moves: list[dict[str, Any]] = []

    @property
    def situation(self) -> Situation:
        return self._situations[-1]

    @property
    def outcome(self) -> Outcome | None:
        return self.env.rules.outcome(self.situation)

    def describe(self) -> str:
        here = self.situation
        return (
            here.domain.briefing(here.state).text if self.briefed else here.domain.describe(here.state, here.violations)
        )

    def last_call(self) -> str:
        """In the short form, or empty if it was invalid."""
        call = self.situation.history[-1].call
        return format_call(call, self.situation.domain.shorthands) if call else ""

    def play(self, text: str) -> dict[str, Any]:
        [made] = self.env.step([self.situation], [text])
        scored = scored_step(made.step, self._rewards)
        self.moves.append({"completion": text, "applied": made.applied, "stall": is_stall(made.step), **scored})
        self._situations.append(made.next)
        return self.moves[-1]

    def undo(self) -> None:
        if self.moves:
            del self.moves[-1], self._situations[-1]
