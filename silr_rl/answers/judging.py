"""The judge's and the repair's calls, and storing what they gave in the pool. Both begin by solving the question."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from silr_rl.answers.arithmetic import derived_result, equations_in
from silr_rl.answers.extraction import extract, is_marked, split_marked
from silr_rl.answers.pools import Question
from silr_rl.answers.prompts import JUDGE, worked_prompt
from silr_rl.answers.selection import CERTIFICATES, Ballot, read_ballot
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.judging import Choice, choose, in_blocks
from silr_rl.models.requests import Request
from silr_rl.models.solving import solve

REASONING_TOKENS = 256
OPTION_CHARS = 120
KEYS = {"judge": "judge_choice", "repair": "repair"}

# What to store for each question, and the record of its call. None where a reply did not come.
Results = Iterator[tuple[Any, dict[str, Any]] | None]


def needs_judge(ballot: Ballot) -> bool:
    return len(ballot.votes) > 1


def needs_repair(ballot: Ballot) -> bool:
    """Not for one distinct answer; nor where the majority is certified, since no rule would then use the repair."""
    if len(ballot.votes) == 1 or ballot.question.task == "arithmetic":
        return len(ballot.votes) != 1
    evidence = ballot.question.evidence
    return bool(evidence) and not all(certified(ballot.majority, evidence) for certified in CERTIFICATES.values())


NEEDS = {"judge": needs_judge, "repair": needs_repair}


def consult(questions: Sequence[Question], models: Mapping[str, NamedModel], journal: Journal) -> list[Question]:
    """The questions with the `judge` and `repair` results that they lack, or that came from another model."""

    def lacks(ballot: Ballot, role: str) -> bool:
        call, name = stored_call(ballot.question, role), models[role].name
        has = KEYS[role] in ballot.question.stored and call.get("model", name) == name and "failed" not in call
        return NEEDS[role](ballot) and not has

    ballots = [ballot for ballot in map(read_ballot, questions) if any(lacks(ballot, role) for role in models)]
    stored = {question.id: dict(question.stored) for question in questions}
    for block in in_blocks(models["repair"], [worked_prompt(ballot.question) for ballot in ballots], "question"):
        for role, model in models.items():
            asked, ask = [b for b in ballots[block] if lacks(b, role)], _judged if role == "judge" else _repaired
            for ballot, found in zip(asked, ask(asked, model, journal), strict=True):
                result, call = found or (None, {"failed" if journal.outages else "too_long": True})
                kept = stored[ballot.question.id]
                kept |= {KEYS[role]: result, "calls": {**kept.get("calls", {}), role: {"model": model.name, **call}}}
    return [replace(question, stored=stored[question.id]) for question in questions]


def stored_call(question: Question, role: str) -> dict[str, Any]:
    call = question.stored.get("calls", {}).get(role)
    return call if isinstance(call, dict) else {}


def _reasoning(ballot: Ballot) -> Request:
    return Request(worked_prompt(ballot.question), REASONING_TOKENS)


def _options(ballot: Ballot) -> dict[str, int]:
    """Each answer once, so that the judge does not count votes, with the first candidate that gives it."""
    options: dict[str, int] = {}
    for index, answer in enumerate(ballot.answers):
        if answer:
            text, key, unit = ballot.votes.camp_of(answer)[0]
            label = f"{key} {unit}" if ballot.question.task == "arithmetic" else text
            options.setdefault(" ".join(label.encode(errors="replace").decode().split())[:OPTION_CHARS], index)
    return options


def _judged(ballots: Sequence[Ballot], model: NamedModel, journal: Journal) -> Results:
    options = [_options(ballot) for ballot in ballots]
    choices = [Choice(_reasoning(ballot), JUDGE, list(shown)) for ballot, shown in zip(ballots, options, strict=True)]
    for pick, shown in zip(choose(model, journal, choices), options, strict=True):
        yield pick and (shown[pick.leaders[0]] if len(pick.leaders) == 1 else None, pick._asdict())


def _repaired(ballots: Sequence[Ballot], model: NamedModel, journal: Journal) -> Results:
    for ballot, reply in zip(ballots, solve(model, journal, [*map(_reasoning, ballots)], is_marked), strict=True):
        yield reply and (_repair(reply.text, ballot.question), {"reply": reply.text, "seconds": reply.seconds})


def _repair(solution: str, question: Question) -> str | None:
    """On arithmetic it is the last sum, if that gives the answer and all before it hold."""
    answer, working = extract(solution, question.task), split_marked(solution)[0]
    if answer is None or question.task == "retrieval":
        return answer and answer.text
    return equations_in(working)[-1].strip() if derived_result(working) == Fraction(answer.key) else None
