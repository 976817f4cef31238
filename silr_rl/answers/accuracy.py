"""A model's own greedy answers, as a run's evaluation takes them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl.answers.extraction import extract
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question
from silr_rl.answers.prompts import worked_prompt
from silr_rl.eval.proportions import wilson_interval
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.requests import Request
from silr_rl.runtime.processes import Processes
from silr_rl.store.records import FORMAT


def answer_questions(
    model: NamedModel,
    questions: Sequence[Question],
    grading: Grading,
    max_tokens: int,
    store: Path,
    processes: Processes,
) -> list[dict[str, Any]]:
    """A trace for each question. Processes take whole blocks, so their number does not change which share a batch."""
    mine = [index for index in range(len(questions)) if index // model.block_size % processes.count == processes.rank]
    store.mkdir(parents=True, exist_ok=True)
    requests = [Request(worked_prompt(questions[index]), max_tokens) for index in mine]
    replies = Journal(store / f"{processes.rank}.jsonl").ask(model, requests, "  question")
    texts = dict(processes.gather([(i, reply.text if reply else "") for i, reply in zip(mine, replies, strict=True)]))
    return [_trace(question, texts[index], grading) for index, question in enumerate(questions)]


def summarize(traces: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    correct = sum(trace["correct"] for trace in traces)
    return {
        "questions": len(traces),
        "correct": correct,
        "accuracy": correct / len(traces),
        "ci95": list(wilson_interval(correct, len(traces))),
        "f1": fmean(trace["f1"] for trace in traces),
        "without_answer": sum(trace["answer"] is None for trace in traces),
        "outcomes": {trace["id"]: "correct" if trace["correct"] else "wrong" for trace in traces},
    }


def _trace(question: Question, completion: str, grading: Grading) -> dict[str, Any]:
    answer, gold = extract(completion, question.task), question.gold
    assert gold is not None
    head = {"format": FORMAT, "id": question.id, "completion": completion, "answer": answer and answer.text}
    grades = {"correct": grading.is_correct(answer, question), "f1": grading.f1(answer, question)}
    return {**head, "gold": gold.text, **grades}
