"""A dataset and a reward callback for TRL's GRPOTrainer. The simulator's state travels in the `state` column."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from silr_rl.agent.episodes import try_mixed_texts
from silr_rl.agent.prompts import Style, build_prompt
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import get_domain
from silr_rl.domains.shadow import Situation, Trial, Turn
from silr_rl.domains.suites import Suite, load_suite
from silr_rl.errors import InputError
from silr_rl.records import FORMAT, check_format, dump_violations, load_violations
from silr_rl.rewards.advantages import Floats, lexicographic_ranks, ranked_among, ranks_in_groups
from silr_rl.rewards.arms import RewardFunction, is_stall
from silr_rl.rewards.lookup import Reward, get_reward
from silr_rl.verifier import Call, Verdict, VerifiedStep

if TYPE_CHECKING:
    from datasets import Dataset

# Is shown a batch's texts, trials and rewards, and returns further metrics to log.
Observer = Callable[[list[str], list[Trial], list[float]], dict[str, float]]


def build_dataset(suite: str | Path | Suite) -> "Dataset":
    """A row for each scenario's start state, with the columns `prompt` and `state`.

    A suite named without a split gives its train split, if it has one.
    """
    from datasets import Dataset  # slow to import

    if not isinstance(suite, Suite):
        suite = load_suite(suite, default_split="train")
    return Dataset.from_list([dataset_row(suite.domain, start) for start in suite.starts()])


def reward_func(
    reward: str | RewardFunction = "geometric",
    *,
    stall_guard: bool = False,
    step_cost: float = 0.0,
    recovery_bonus: float = 0.0,
    backend: str | None = None,
    advantage: str = "reward",
    num_generations: int | None = None,
) -> Callable[..., list[float]]:
    """A callback for `GRPOTrainer(reward_funcs=...)`, to go with `build_dataset`. See `get_reward` for the options.

    With `advantage="lexicographic"` it returns each sample's rank in its group, and needs the trainer's
    `num_generations` to find the groups.
    """
    rank_among = ranked_among(advantage, num_generations)
    scorer = get_reward(reward, stall_guard=stall_guard, step_cost=step_cost, recovery_bonus=recovery_bonus)
    return make_callback(scorer, backend, rank_among=rank_among)


def make_callback(
    reward: Reward,
    backend: str | None,
    observe: Observer | None = None,
    rank_among: int | None = None,
    decode: Callable[[Any], list[str]] | None = None,
) -> Callable[..., list[float]]:
    def callback(
        completions: Sequence[Any],
        state: Sequence[str] | None = None,
        log_metric: Callable[[str, float], None] | None = None,
        completion_ids: Sequence[Sequence[int]] = (),
        **_: Any,
    ) -> list[float]:
        if state is None:
            raise InputError("the dataset has no `state` column; make it with silr_rl.build_dataset")
        if not state:
            return []
        decoded = {column: decode_situation(column, backend) for column in dict.fromkeys(state)}
        texts = decode(completion_ids) if decode else [completion_text(completion) for completion in completions]
        trials = try_mixed_texts([decoded[column] for column in state], texts)
        rewards = [reward(trial.step) for trial in trials]
        metrics = verdict_metrics([trial.step for trial in trials])
        if rank_among:
            metrics["score"] = fmean(rewards)  # TRL's own `reward` is then the mean rank, which is always a half
        if observe:
            metrics.update(observe(texts, trials, rewards))
        if log_metric:
            for name, value in metrics.items():
                log_metric(name, value)
        graded = [(trial.step.verdict, score) for trial, score in zip(trials, rewards, strict=True)]
        return ranks_in_groups(state, graded, rank_among, _verdict_ranks) if rank_among else rewards

    callback.__name__ = reward.name  # TRL names the reward's metrics after it
    return callback


def verdict_metrics(steps: Sequence[VerifiedStep]) -> dict[str, float]:
    shares = {f"verdicts/{verdict.lower()}": fmean(step.verdict is verdict for step in steps) for verdict in Verdict}
    return {**shares, "stalls": fmean(map(is_stall, steps))}


def _verdict_ranks(group: Sequence[tuple[Verdict, float]]) -> Floats:
    return lexicographic_ranks([verdict for verdict, _ in group], [reward for _, reward in group])


def dataset_row(domain: Domain[Any], situation: Situation, style: Style = "compact") -> dict[str, Any]:
    kept = replace(situation, history=()) if style == "compact" else situation  # that prompt shows none
    return {"prompt": build_prompt(domain, situation, style), "state": encode_situation(domain, kept)}


def encode_situation(domain: Domain[Any], situation: Situation) -> str:
    """JSON text, since Arrow would fill a nested column's differing keys with nulls."""
    history = [
        {**turn._asdict(), "state": domain.dump(turn.state), "call": turn.call and asdict(turn.call)}
        for turn in situation.history
    ]
    return json.dumps(
        {
            "format": FORMAT,
            "id": situation.scenario,
            "domain": domain.name,
            "steps": situation.steps,
            "state": domain.dump(situation.state),
            "start": dump_violations(situation.start),
            **({"history": history} if history else {}),
        }
    )


def decode_situation(column: str, backend: str | None = None) -> tuple[Domain[Any], Situation]:
    record = json.loads(column)
    check_format(record["format"])
    domain = get_domain(record["domain"], backend)
    state = domain.load(record["state"])
    [violations] = domain.read([state])
    history = tuple(
        Turn(domain.load(turn["state"]), turn["call"] and Call(**turn["call"]), turn["reason"], turn["applied"])
        for turn in record.get("history", ())
    )
    start = load_violations(record["start"])
    return domain, Situation(record["id"], state, start, violations, record["steps"], history=history)


def completion_text(completion: Any) -> str:
    """TRL passes plain text, or the assistant's messages, out of which it may already have parsed tool calls."""
    if isinstance(completion, str):
        return completion
    parts = []
    for message in completion:
        parts.append(str(message.get("content") or ""))
        parts += [json.dumps(call.get("function", call), default=str) for call in message.get("tool_calls") or ()]
    return "".join(parts)
