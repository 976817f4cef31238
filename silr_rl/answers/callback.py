"""A dataset and a reward callback for TRL's GRPOTrainer. The question travels in the `record` column."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from silr_rl.answers.grading import Grading, Votes
from silr_rl.answers.idle import idle_in_reward, refuse_changed
from silr_rl.answers.pools import Question, read_pool, read_question
from silr_rl.answers.prompts import worked_prompt
from silr_rl.answers.retrieval import read_corpus
from silr_rl.answers.rewards import AUTO, CompletionScorer, Scored, get_arm
from silr_rl.errors import InputError, brief
from silr_rl.rewards.advantages import Floats, ranked_among, ranks_in_groups, tiered_ranks
from silr_rl.rewards.callback import trl_callback

if TYPE_CHECKING:
    from datasets import Dataset

# Is shown a batch's questions, texts and scores, and returns further metrics to log.
Observer = Callable[[list[Question], list[str], list[Scored]], dict[str, float]]


def build_dataset(source: str | Path, limit: int | None = None) -> "Dataset":
    """A row for each question, with the columns `prompt` and `record`."""
    from datasets import Dataset  # slow to import

    return Dataset.from_list([dataset_row(question) for question in read_graded(source, limit)])


def reward_func(
    reward: str = AUTO,
    *,
    model: Any = None,
    tokenizer: Any = None,
    corpus: str | Path | None = None,
    nli: str | None = None,
    nli_score: str = "label",
    advantage: str = "reward",
    num_generations: int | None = None,
    normalisation: str = "default",
    tolerance: float = 0.0,
) -> Callable[..., list[float]]:
    """A callback for `GRPOTrainer(reward_funcs=...)`, to go with `build_dataset`.

    Args:
        reward: `verified`, `ra_msd`, `plain`, `outcome` or `process`. Drop channels as in `ra_msd-logic-fact`. `auto`
            is `verified` on arithmetic and on retrieval `ra_msd` for the steps that draw on the evidence.
        model, tokenizer: the policy being trained, whose confidence the calibration channel reads. Without them
            `auto` drops that channel.
        corpus: passages or worked solutions, for questions that have no evidence.
        advantage: `lexicographic` returns each sample's rank in its group, by certificate first and then by reward.
            It needs the trainer's `num_generations`.
        normalisation, tolerance: as for `select_answers`.
    """
    arm, rank_among = get_arm(reward), ranked_among(advantage, num_generations)
    refuse_changed(idle_in_reward(arm), reward_func, corpus=corpus, nli=nli, nli_score=nli_score)
    confidence = None
    if arm.checks and arm.readings and model is None:
        arm = get_arm(f"{arm.name}-calibration")
    if "calibration" in arm.weights:
        if model is None or tokenizer is None:
            raise InputError(
                "the calibration channel needs the policy's model and tokenizer; or use ra_msd-calibration"
            )
        from silr_rl.answers.confidence import step_confidences  # torch is imported only where a model is needed
        from silr_rl.models.local import LocalModel

        confidence = partial(step_confidences, LocalModel(model, tokenizer))
    passages, grading = read_corpus(corpus) if corpus else (), Grading(normalisation, tolerance)
    return make_callback(CompletionScorer(arm, grading, passages, confidence, nli, nli_score), rank_among)


def make_callback(
    scorer: CompletionScorer, rank_among: int | None = None, observe: Observer | None = None
) -> Callable[..., list[float]]:
    def score(rows: Sequence[str], texts: Sequence[str]) -> tuple[list[float], dict[str, float]]:
        questions = [read_question(json.loads(row), "") for row in rows]
        scores = scorer(questions, texts)
        metrics = _metrics(scores, scorer.arm.weights) | (observe(questions, [*texts], scores) if observe else {})
        if not rank_among:
            return [each.reward for each in scores], metrics
        return ranks_in_groups(rows, [replace(s, steps=()) for s in scores], rank_among, certificate_ranks), metrics

    return trl_callback(scorer.arm.name, score, "record", "silr_rl.answers")


def certificate_ranks(group: Sequence[Scored]) -> Floats:
    """Certified above uncertified; among the certified, the consensus first; and the reward only within those tiers.

    The paper proposes this rank and does not test it. A certified wrong answer outranks an uncertified right one.
    """
    votes = Votes(score.answer for score in group)
    most = max((votes[s.answer] for s in group if s.answer), default=0)  # ties all count, so that order does not
    tiers = [1 + (votes[score.answer] == most) if score.certified and score.answer else 0 for score in group]
    return tiered_ranks(tiers, [score.reward for score in group])


def read_graded(source: str | Path, limit: int | None = None) -> list[Question]:
    """Questions to train or evaluate on. Candidates play no part in that."""
    questions = read_pool(source, limit)
    if lacking := [question.id for question in questions if question.gold is None]:
        raise InputError(f"{source}: the question {brief(lacking[0])} has no gold, which the outcome reward needs")
    return [replace(question, candidates=(), stored={}) for question in questions]


def dataset_row(question: Question) -> dict[str, Any]:
    return {"prompt": worked_prompt(question), "record": json.dumps(question.record())}


def _metrics(scores: Sequence[Scored], weights: Mapping[str, float]) -> dict[str, float]:
    """The keys do not depend on the batch, since every process must log the same ones."""
    steps = [step for score in scores for step in score.steps]
    metrics = {
        "answers/correct": fmean(score.correct for score in scores),
        "answers/formatted": fmean(score.formatted for score in scores),
        "answers/certified": fmean(score.certified for score in scores),
        "score": fmean(score.reward for score in scores),
    }
    if weights:
        metrics["steps/reward"] = fmean(score.step_reward for score in scores)
        metrics["steps/gated"] = sum(bool(step.gated_by) for step in steps) / max(1, len(steps))
    values = {name: [step.channels[name] for step in steps if name in step.channels] for name in weights}
    return metrics | {f"channels/{name}": fmean(found or [0]) for name, found in values.items()}
