"""The judge's and the repair's calls, and storing what they gave in the pool."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from silr_rl.answers.extraction import Answer
from silr_rl.answers.pools import Question
from silr_rl.answers.prompts import judge_prompt, repair_prompt
from silr_rl.answers.selection import CERTIFICATES, Ballot, read_ballot, read_index
from silr_rl.models.journal import Journal, NamedModel, Reply
from silr_rl.models.requests import Field, Request, read_object

REPAIR_TOKENS = 48
KEYS = {"judge": "judge_choice", "repair": "repair"}
_REPAIR_KEYS = {"retrieval": ("answer",), "arithmetic": ("expression", "result")}


def needs_judge(ballot: Ballot) -> bool:
    return len(ballot.votes) > 1


def needs_repair(ballot: Ballot) -> bool:
    """Not for one distinct answer; nor where the majority is certified, since no rule would then use the repair."""
    if len(ballot.votes) == 1 or ballot.question.task == "arithmetic":
        return len(ballot.votes) != 1
    evidence = ballot.question.evidence
    return bool(evidence) and not all(certified(ballot.majority, evidence) for certified in CERTIFICATES.values())


NEEDS = {"judge": needs_judge, "repair": needs_repair}


def consult(questions: Sequence[Question], role: str, model: NamedModel, journal: Journal) -> list[Question]:
    """The questions with the `judge` or `repair` results that they lack, or that came from another model."""
    asked = {
        index: ballot
        for index, ballot in enumerate(map(read_ballot, questions))
        if NEEDS[role](ballot) and not _has_result(ballot.question, role, model)
    }
    ask, read = (_judge_request, _judge_result) if role == "judge" else (_repair_request, _repair_result)
    replies = journal.ask(model, [ask(ballot) for ballot in asked.values()], f"{role}, question")
    updated = list(questions)
    for (index, ballot), reply in zip(asked.items(), replies, strict=True):
        result = read(ballot, read_object(reply.text)) if reply else None
        stored = ballot.question.stored
        calls = {**stored.get("calls", {}), role: _call(model, reply, journal)}
        updated[index] = replace(ballot.question, stored={**stored, KEYS[role]: result, "calls": calls})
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


def _options(ballot: Ballot) -> list[int]:
    """The first candidate with each answer. Repeats are left out, so that the judge does not count votes."""
    firsts: dict[Answer, int] = {}
    for index, answer in enumerate(ballot.answers):
        if answer:
            firsts.setdefault(ballot.votes.camp_of(answer)[0], index)
    return list(firsts.values())


def _judge_request(ballot: Ballot) -> Request:
    texts = [ballot.question.candidates[index] for index in _options(ballot)]
    return Request(judge_prompt(ballot.question, texts), 16, (Field("choice", tuple(range(1, len(texts) + 1))),))


def _judge_result(ballot: Ballot, reply: dict[str, Any]) -> int | None:
    options, number = _options(ballot), read_index(reply.get("choice"))
    return options[number - 1] if number and number <= len(options) else None


def _repair_request(ballot: Ballot) -> Request:
    """For a local model the package writes the keys, so it has no room to reason before its answer."""
    fields = tuple(map(Field, _REPAIR_KEYS[ballot.question.task]))
    return Request(repair_prompt(ballot.question), REPAIR_TOKENS, fields)


def _repair_result(ballot: Ballot, reply: dict[str, Any]) -> str | None:
    values = [reply.get(key) for key in _REPAIR_KEYS[ballot.question.task]]
    return " = ".join(map(str, values)) if all(type(value) in (str, int, float) for value in values) else None
