"""The selectors, as pure functions of a pool. EL-DGR is equations 3 and 4 of Zhang et al. (arXiv 2608.07813)."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from silr_rl.answers.arithmetic import checked_result, write_number
from silr_rl.answers.extraction import Answer, extract
from silr_rl.answers.grading import CLOSED, Votes
from silr_rl.answers.normalising import normalize, unpunctuated
from silr_rl.answers.pools import Question
from silr_rl.answers.quantities import read_quantity

Certificate = Callable[[Answer | None, Sequence[str]], bool]

_unpunctuated = lru_cache(maxsize=256)(unpunctuated)  # up to three answers are sought in each passage


def occurs_as_words(answer: Answer | None, evidence: Sequence[str]) -> bool:
    """Within one passage, after normalisation and on word boundaries, so that "no" is not found in "north".

    Normalisation drops punctuation, so neither is "Doha" found in "Doha's".
    """
    if answer is None:
        return False
    longest = max(answer.key.split(), key=len)  # most passages lack it, and need not be normalised in full
    return any(longest in _unpunctuated(p) and f" {answer.key} " in f" {normalize(p)} " for p in evidence)


def occurs_verbatim(answer: Answer | None, evidence: Sequence[str]) -> bool:
    return answer is not None and any(answer.text in passage for passage in evidence)


CERTIFICATES: Mapping[str, Certificate] = {"words": occurs_as_words, "substring": occurs_verbatim}


class Selected(NamedTuple):
    """`source` is `first`, `majority`, `judge` or `repair`."""

    answer: Answer | None
    source: str


@dataclass(frozen=True, slots=True)
class Ballot:
    """A question's candidates as answers. `judged` and `repair` are None where the stored result is unusable."""

    question: Question
    answers: Sequence[Answer | None]
    votes: Votes
    majority: Answer | None
    judged: Answer | None
    repair: Answer | None


def read_ballot(question: Question) -> Ballot:
    answers = [extract(candidate, question.task) for candidate in question.candidates]
    votes = Votes(answers)
    choice = read_index(question.stored.get("judge_choice"))
    judged = answers[choice] if choice is not None and choice < len(answers) else None
    return Ballot(question, answers, votes, votes.majority(), judged, _checked_repair(question))


def read_index(value: Any) -> int | None:
    text = "" if isinstance(value, dict | list) else str(value).strip().removesuffix(".0")
    return int(text) if re.fullmatch(r"\d{1,9}", text, re.ASCII) else None


def first(ballot: Ballot, _: Certificate) -> Selected:
    return Selected(ballot.answers[0] if ballot.answers else None, "first")


def majority(ballot: Ballot, _: Certificate) -> Selected:
    return Selected(ballot.majority, "majority")


def judge(ballot: Ballot, certified: Certificate) -> Selected:
    return Selected(ballot.judged, "judge") if ballot.judged else majority(ballot, certified)


def el_dgr(ballot: Ballot, certified: Certificate) -> Selected:
    """The majority stands unless it lacks a certificate and the judge's choice, or else the repair, has one."""
    evidence = ballot.question.evidence
    if ballot.question.task == "arithmetic":
        return Selected(ballot.repair, "repair") if ballot.repair else majority(ballot, certified)
    if not certified(ballot.majority, evidence):
        for answer, source in ((ballot.judged, "judge"), (ballot.repair, "repair")):
            if certified(answer, evidence):
                return Selected(answer, source)
    return majority(ballot, certified)


def el_dgr_safe(ballot: Ballot, certified: Certificate) -> Selected:
    """Ours: EL-DGR, wherever a certificate is real evidence against the majority."""
    paper, standing = el_dgr(ballot, certified), ballot.majority
    if standing is None or paper.answer is None:
        return paper
    if ballot.question.task == "arithmetic":  # a sum that checks may be the wrong sum, so models only break a tie
        offered = (Selected(ballot.repair, "repair"), Selected(ballot.judged, "judge"))
        tied = (each for each in offered if each.answer and ballot.votes[each.answer] == ballot.votes[standing])
        return next(tied, majority(ballot, certified))
    stands = (
        len(ballot.votes) == 1 < ballot.votes[standing]
        or _is_yes_or_no(paper.answer)  # "no" in a passage supports nothing
        or _is_yes_or_no(standing)  # this and a number can be worked out, and need not occur
        or read_quantity(standing.text) is not None
        or any(_is_mentioned(standing, passage) for passage in ballot.question.evidence)
    )
    return majority(ballot, certified) if stands else paper


SELECTORS = {selector.__name__: selector for selector in (first, majority, judge, el_dgr, el_dgr_safe)}


def _is_yes_or_no(answer: Answer) -> bool:
    return answer.key.split()[0] in (*CLOSED, "true", "false", "both", "neither")


def _is_mentioned(answer: Answer, passage: str) -> bool:
    """Looser than a certificate: "Doha" is in "Doha's", and "Ed Wood" in "Ed D. Wood"."""
    words = {*_unpunctuated(passage).split(), *_unpunctuated(re.sub(r"\W", " ", passage)).split()}
    return words.issuperset(answer.key.split())


def _checked_repair(question: Question) -> Answer | None:
    repair = question.stored.get("repair")
    if question.task == "retrieval":
        return extract(str(repair), "retrieval") if type(repair) in (str, int, float) else None
    if isinstance(repair, dict):
        repair = f"{repair.get('expression')} = {repair.get('result')}"
    result = checked_result(repair) if isinstance(repair, str) else None
    return None if result is None else Answer(spelled := write_number(result), spelled)
