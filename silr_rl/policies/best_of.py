"""Best of n under evidence-locked selection: the verdict is the certificate, and a preference only ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered, located
from silr_rl.policies.base import Policy
from silr_rl.rewards.advantages import lexicographic_ranks
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import get_reward
from silr_rl.verifier import VerifiedStep

MAX_DRAWS = 1_024
WITHOUT_DRAWS = "unless --best-of is 2 or more"

Preference = Callable[[Sequence[VerifiedStep]], Sequence[float]]


def get_preference(prefer: str | RewardFunction) -> tuple[str, Preference]:
    match prefer.strip().lower() if isinstance(prefer, str) else None:
        case "first":
            return "first", lambda steps: [0.0] * len(steps)
        case "majority":
            return "majority", lambda steps: [sum(other.call == step.call for other in steps) for step in steps]
    with located("prefer is first, majority or a reward"):
        reward = get_reward(prefer)
    return reward.name, lambda steps: [reward(step) for step in steps]


class BestOf(Policy):
    """Draws several calls at each state and proposes the preferred one of those with the best verdict."""

    def __init__(self, policy: Policy, draws: int, prefer: str | RewardFunction) -> None:
        if draws > MAX_DRAWS:
            raise InputError(f"best_of must be at most {MAX_DRAWS:,}")
        if not policy.samples:
            raise InputError("the best of several needs calls that differ: give a model a temperature above 0")
        self._policy, self._draws, (self._prefer, self._preference) = policy, draws, get_preference(prefer)
        self.name, self.block_size = policy.name, policy.block_size

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
        size = self._draws
        drawn = self._policy(
            env, [replace(here, draws=(*here.draws, draw)) for here in situations for draw in range(size)]
        )
        return [self._pick(env, here, drawn[n * size : (n + 1) * size]) for n, here in enumerate(situations)]

    def settings(self, env: Env) -> dict[str, Any]:
        return {**self._policy.settings(env), "best_of": self._draws, "prefer": self._prefer}

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        self._policy.check(env, starts)

    def begin_block(self, number: int) -> None:
        self._policy.begin_block(number)

    def _pick(self, env: Env, situation: Situation, drawn: Sequence[str | Unanswered]) -> str | Unanswered:
        texts = [text for text in drawn if isinstance(text, str)]
        if len(texts) < len(drawn):  # the best of fewer would be another experiment
            return next(text for text in drawn if isinstance(text, Unanswered))
        steps = [move.step for move in env.step([situation] * len(texts), texts)]
        return texts[int(lexicographic_ranks([step.verdict for step in steps], self._preference(steps)).argmax())]
