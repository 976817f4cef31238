"""Settings that a reward or a file of questions would ignore, each with the words after "has no effect"."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from inspect import signature
from typing import Any

from silr_rl.answers.channels import retrieves
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import Question
from silr_rl.answers.quantities import read_quantity
from silr_rl.answers.rewards import Arm
from silr_rl.errors import refuse_idle


def idle_in_reward(arm: Arm, questions: Sequence[Question] = ()) -> Iterator[tuple[str, str]]:
    reason = f"on the reward {arm.name}; it is for the reward ra_msd"
    if not arm.readings.keys() - {"information"}:
        yield from (("nli", reason), ("nli_score", reason))
    if "calibration" not in arm.readings:
        yield "policy", reason
    if not retrieves(arm.readings):
        yield from (("corpus", reason), ("eta", reason), ("delta", reason))
    elif questions and all(question.evidence or arm.verifies(question) for question in questions):
        yield "corpus", "where every question has its own evidence"


def idle_in_grading(grading: Grading, questions: Sequence[Question]) -> Iterator[tuple[str, str]]:
    golds = [(question.task, question.gold.text) for question in questions if question.gold]
    if not any(task == "retrieval" for task, _ in golds):
        yield "normalisation", "without a retrieval question that has a gold"
    if not any(task == "arithmetic" for task, _ in golds):
        if grading.normalisation == "hotpotqa":
            yield "tolerance", "on retrieval under the hotpotqa normalisation"
        elif not any(read_quantity(text) for _, text in golds):
            yield "tolerance", "without a gold that is a number"


def refuse_changed(idle: Iterable[tuple[str, str]], function: Callable[..., Any], **given: Any) -> None:
    """Refuse an idle argument of the function that is not at its default."""
    for name, reason in idle:
        if name in given and given[name] != signature(function).parameters[name].default:
            refuse_idle([name], reason)
