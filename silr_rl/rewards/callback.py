"""A dataset and a reward callback for TRL's GRPOTrainer. The simulator's state travels in the `state` column."""

import json
from collections.abc import Callable, Sequence
from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, Any, get_args

from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.env.prompts import Style
from silr_rl.env.rows import dataset_row, load_with_env
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, one_of
from silr_rl.rewards.advantages import Floats, lexicographic_ranks, ranked_among, ranks_in_groups
from silr_rl.rewards.arms import RewardFunction, is_stall
from silr_rl.rewards.lookup import training_reward
from silr_rl.verifier import Verdict, VerifiedStep

if TYPE_CHECKING:
    from datasets import Dataset

# From a batch's dataset rows and completions, to their rewards and the metrics to log.
BatchScorer = Callable[[Sequence[str], list[str]], tuple[list[float], dict[str, float]]]


def build_dataset(suite: SuiteSpec | Suite, *, joint: bool = False, prompt: str = "compact") -> "Dataset":
    """A row for each scenario's start state, with the columns `prompt` and `state`.

    A suite named without a split gives its train split, if it has one.
    With `joint`, a completion may hold several calls.
    `prompt` is `compact`, `readings`, `json`, or `tools`, which goes with `environment_factory`.
    """
    from datasets import Dataset  # slow to import

    style = one_of("prompt", prompt, get_args(Style))
    env, starts = Env(Rules(joint=joint)), as_suite(suite, default_split="train").starts()
    return Dataset.from_list([dataset_row(env, start, style) for start in starts])


def reward_func(
    reward: str | RewardFunction = "geometric",
    *,
    backend: str | None = None,
    advantage: str = "reward",
    num_generations: int | None = None,
    **terms: Any,
) -> Callable[..., list[float]]:
    """A callback for `GRPOTrainer(reward_funcs=...)`, to go with `build_dataset`.

    The terms are those of `get_reward`, such as `step_cost`, and any that is left out is as in `silr train`.
    With `advantage="lexicographic"` it returns each sample's rank in its group, and needs the trainer's
    `num_generations` to find the groups.
    """
    scorer, rank_among = training_reward(reward, **terms), ranked_among(advantage, num_generations)

    def score(rows: Sequence[str], texts: Sequence[str]) -> tuple[list[float], dict[str, float]]:
        steps = _verified_steps(rows, texts, backend)
        rewards, metrics = [*map(scorer, steps)], verdict_metrics(steps)
        if not rank_among:
            return rewards, metrics
        graded = [(step.verdict, reward) for step, reward in zip(steps, rewards, strict=True)]
        # TRL's own `reward` is then the mean rank, which is always a half.
        return ranks_in_groups(rows, graded, rank_among, _verdict_ranks), {**metrics, "score": fmean(rewards)}

    return trl_callback(scorer.name, score, "state", "silr_rl")


def trl_callback(name: str, score: BatchScorer, column: str, package: str) -> Callable[..., list[float]]:
    """A reward function as TRL calls it. `column` is the one that `package`'s `build_dataset` adds."""

    def callback(completions: Sequence[Any], log_metric: Any = None, **columns: Any) -> list[float]:
        if (rows := columns.get(column)) is None:
            raise InputError(f"the dataset has no `{column}` column; make it with {package}.build_dataset")
        if not rows:
            return []
        rewards, metrics = score(rows, [*map(completion_text, completions)])
        if log_metric:
            for key, value in metrics.items():
                log_metric(key, value)
        return rewards

    callback.__name__ = name  # TRL names the reward's metrics after it
    return callback


def verdict_metrics(steps: Sequence[VerifiedStep]) -> dict[str, float]:
    shares = {f"verdicts/{verdict.lower()}": fmean(step.verdict is verdict for step in steps) for verdict in Verdict}
    return {**shares, "stalls": fmean(map(is_stall, steps))}


def _verified_steps(rows: Sequence[str], texts: Sequence[str], backend: str | None) -> list[VerifiedStep]:
    """Rows are verified as one batch for as long as they agree on whether calls may be joint."""
    loaded = {row: load_with_env(json.loads(row), backend) for row in dict.fromkeys(rows)}
    samples, steps = [(*loaded[row], text) for row, text in zip(rows, texts, strict=True)], []
    for env, batch in groupby(samples, lambda sample: sample[0]):
        _, situations, proposals = zip(*batch, strict=True)
        steps += [made.step for made in env.step(situations, proposals)]
    return steps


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
