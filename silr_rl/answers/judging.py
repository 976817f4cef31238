"""The judge's and the repair's calls, and storing what they gave in the pool."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from silr_rl.answers.extraction import Answer
from silr_rl.answers.pools import Question
from silr_rl.answers.prompts import judge_prompt, repair_prompt
from silr_rl.answers.selection import CERTIFICATES, Group, read_group, read_index
from silr_rl.models.journal import Journal, NamedModel, Reply
from silr_rl.models.requests import Field, Request, read_object

REPAIR_TOKENS = 48
KEYS = {"judge": "judge_choice", "repair": "repair"}


def needs_judge(group: Group) -> bool:
    return len(group.votes) > 1


def needs_repair(group: Group) -> bool:
    """Not for one distinct answer; nor where the majority is certified, since no rule would then use the repair."""
    if len(group.votes) == 1 or group.question.task == "arithmetic":
        return len(group.votes) != 1
    evidence = group.question.evidence
    return bool(evidence) and not all(certified(group.majority, evidence) for certified in CERTIFICATES.values())


NEEDS = {"judge": needs_judge, "repair": needs_repair}


def consult(questions: Sequence[Question], role: str, model: NamedModel, journal: Journal) -> list[Question]:
    """The questions with the `judge` or `repair` results that they lack, or that came from another model."""
    asked = {
        index: group
        for index, group in enumerate(map(read_group, questions))
        if NEEDS[role](group) and not _has_result(group.question, role, model)
    }
    ask, read = (_judge_request, _judge_result) if role == "judge" else (_repair_request, _repair_result)
    replies = journal.ask(model, [ask(group) for group in asked.values()], f"{role}, question")
    updated = list(questions)
    for (index, group), reply in zip(asked.items(), replies, strict=True):
        result = read(group, read_object(reply.text)) if reply else None
        updated[index] = _with_result(group.question, role, _call(model, reply, journal), result)
    return updated


def stored_call(question: Question, role: str) -> dict[str, Any]:
    call = question.stored.get("calls", {}).get(role)
    return call if isinstance(call, dict) else {}


def _has_result(question: Question, role: str, model: NamedModel) -> bool:
    call = stored_call(question, role)
    return KEYS[role] in question.stored and call.get("model", model.name) == model.name and "failed" not in call


def _call(model: NamedModel, reply: Reply | None, journal: Journal) -> dict[str, Any]:
    if reply:
        return {"model": model.name, "reply": reply.text, "seconds": reply.seconds}
    return {"model": model.name, "failed" if journal.outages else "too_long": True}  # only an outage is asked again


def _with_result(question: Question, role: str, call: dict[str, Any], result: Any) -> Question:
    calls = {**question.stored.get("calls", {}), role: call}
    return replace(question, stored={**question.stored, KEYS[role]: result, "calls": calls})


def _options(group: Group) -> list[int]:
    """The first candidate with each answer. Repeats are left out, so that the judge does not count votes."""
    firsts: dict[Answer, int] = {}
    for index, answer in enumerate(group.answers):
        if answer:
            firsts.setdefault(group.votes.camp_of(answer)[0], index)
    return list(firsts.values())


def _judge_request(group: Group) -> Request:
    texts = [group.question.candidates[index] for index in _options(group)]
    return Request(judge_prompt(group.question, texts), 16, (Field("choice", tuple(range(1, len(texts) + 1))),))


def _judge_result(group: Group, reply: dict[str, Any]) -> int | None:
    options, number = _options(group), read_index(reply.get("choice"))
    return options[number - 1] if number and number <= len(options) else None


def _repair_fields(group: Group) -> tuple[Field, ...]:
    return (Field("answer"),) if group.question.task == "retrieval" else (Field("expression"), Field("result"))


def _repair_request(group: Group) -> Request:
    return Request(repair_prompt(group.question), REPAIR_TOKENS, _repair_fields(group))


def _repair_result(group: Group, reply: dict[str, Any]) -> str | None:
    values = [reply.get(field.name) for field in _repair_fields(group)]
    return " = ".join(map(str, values)) if all(type(value) in (str, int, float) for value in values) else None
