"""A dataset and a reward callback for TRL's GRPOTrainer. The simulator's state travels in the `state` column."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, get_args

from silr_rl.domains.suites import Suite, load_suite
from silr_rl.env.prompts import Style
from silr_rl.env.rows import dataset_row, load_with_env
from silr_rl.env.rules import Env, Rules, step_each
from silr_rl.errors import InputError, one_of
from silr_rl.rewards.advantages import Floats, lexicographic_ranks, ranked_among, ranks_in_groups
from silr_rl.rewards.arms import RewardFunction, is_stall
from silr_rl.rewards.lookup import training_reward
from silr_rl.verifier import Verdict, VerifiedStep

if TYPE_CHECKING:
    from datasets import Dataset


def build_dataset(suite: str | Path | Suite, *, joint: bool = False, prompt: str = "compact") -> "Dataset":
    """A row for each scenario's start state, with the columns `prompt` and `state`.

    A suite named without a split gives its train split, if it has one.
    With `joint`, a completion may hold several calls.
    `prompt` is `compact`, `readings`, `json`, or `tools`, which goes with `environment_factory`.
    """
    from datasets import Dataset  # slow to import

    style = one_of("prompt", prompt, get_args(Style))
    if not isinstance(suite, Suite):
        suite = load_suite(suite, default_split="train")
    env = Env(Rules(joint=joint))
    return Dataset.from_list([dataset_row(env, start, style) for start in suite.starts()])


def reward_func(
    reward: str | RewardFunction = "geometric",
    *,
    stall_guard: bool | None = None,
    step_cost: float | None = None,
    recovery_bonus: float | None = None,
    refusal_slope: float | None = None,
    rank_by_cost: bool | None = None,
    backend: str | None = None,
    advantage: str = "reward",
    num_generations: int | None = None,
) -> Callable[..., list[float]]:
    """A callback for `GRPOTrainer(reward_funcs=...)`, to go with `build_dataset`.

    The terms are those of `get_reward`, and any that is left out is as in `silr train`.
    With `advantage="lexicographic"` it returns each sample's rank in its group, and needs the trainer's
    `num_generations` to find the groups.
    """
    rank_among = ranked_among(advantage, num_generations)
    scorer = training_reward(
        reward,
        stall_guard=stall_guard,
        step_cost=step_cost,
        recovery_bonus=recovery_bonus,
        refusal_slope=refusal_slope,
        rank_by_cost=rank_by_cost,
    )

    def callback(
        completions: Sequence[Any],
        state: Sequence[str] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        **_: Any,
    ) -> list[float]:
        if state is None:
            raise InputError("the dataset has no `state` column; make it with silr_rl.build_dataset")
        if not state:
            return []
        placed = {column: load_with_env(json.loads(column), backend) for column in dict.fromkeys(state)}
        steps = [t.step for t in step_each([placed[column] for column in state], [*map(completion_text, completions)])]
        rewards, metrics = [*map(scorer, steps)], verdict_metrics(steps)
        if rank_among:
            metrics["score"] = fmean(rewards)  # TRL's own `reward` is then the mean rank, which is always a half
        if log_metric:
            for name, value in metrics.items():
                log_metric(name, value)
        graded = [(step.verdict, score) for step, score in zip(steps, rewards, strict=True)]
        return ranks_in_groups(state, graded, rank_among, _verdict_ranks) if rank_among else rewards

    callback.__name__ = scorer.name  # TRL names the reward's metrics after it
    return callback


def verdict_metrics(steps: Sequence[VerifiedStep]) -> dict[str, float]:
    shares = {f"verdicts/{verdict.lower()}": fmean(step.verdict is verdict for step in steps) for verdict in Verdict}
    return {**shares, "stalls": fmean(map(is_stall, steps))}


def _verdict_ranks(group: Sequence[tuple[Verdict, float]]) -> Floats:
    return lexicographic_ranks([verdict for verdict, _ in group], [reward for _, reward in group])


def completion_text(completion: Any) -> str:
    """TRL passes plain text, or the assistant's messages, out of which it may already have parsed tool calls."""
    if isinstance(completion, str):
        return completion
    parts = []
    for message in completion:
        parts.append(str(message.get("content") or ""))
        parts += [json.dumps(call.get("function", call), default=str) for call in message.get("tool_calls") or ()]
    return "".join(parts)
