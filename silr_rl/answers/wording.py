"""The parts of RA-MSD that read a step's words and need no model."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from silr_rl.answers.extraction import SENTENCE_BREAK, split_marked
from silr_rl.answers.normalising import hotpotqa_form

_CALCULATOR = re.compile(r"<<[^<>]*>>")
_NUMBERING = re.compile(r"\s*(?:(?:step \d{1,3}[.:)]|\(?\d{1,3}[.)]|[-*•])(?:\s+|$))?", re.IGNORECASE)
_CLAUSE = re.compile(r"; |,? (?:and|but|while|because|which) ")
_AUXILIARY = re.compile(r"\b(is|are|was|were|has been|have been|can|will|does|did)\b( not\b)?")
_NUMBER = re.compile(r"\d{1,15}")


class Step(NamedTuple):
    """`start` and `end` are its place in the completion's reasoning."""

    text: str
    start: int
    end: int


def split_steps(completion: str) -> list[Step]:
    """The sentences before the marked answer, without list numbers and GSM8K's calculator notes."""
    reasoning, steps, start = split_marked(completion)[0], [], 0
    breaks = [found.span() for found in SENTENCE_BREAK.finditer(reasoning)]
    for end, following in [*breaks, (len(reasoning), 0)]:
        text = plain(_NUMBERING.sub("", reasoning[start:end], count=1))
        if any(char.isalnum() for char in text):
            steps.append(Step(text, start, end))
        start = following
    return steps


def plain(text: str) -> str:
    return " ".join(_CALCULATOR.sub("", text).encode(errors="replace").decode().split())


def novelty(text: str, earlier: Iterable[str]) -> float:
    """The share of the text's distinct words that no earlier text has."""
    words = set(hotpotqa_form(text).split())
    return len(words.difference(*(hotpotqa_form(other).split() for other in earlier))) / len(words) if words else 0.0


def claims(step: str) -> list[str]:
    """Its clauses, if each has three words or more; otherwise the step is one claim."""
    clauses = _CLAUSE.split(step)
    return clauses if all(len(clause.split()) >= 3 for clause in clauses) else [step]


def counterfactual(step: str) -> str:
    """The step with its last number changed, or else negated: nearly the same words, and another meaning."""
    if numbers := list(_NUMBER.finditer(step)):
        last = numbers[-1]
        return f"{step[: last.start()]}{int(last[0]) + 7}{step[last.end() :]}"
    if _AUXILIARY.search(step):
        return _AUXILIARY.sub(lambda found: found[1] if found[2] else f"{found[1]} not", step, count=1)
    return f"It is not true that {step}"
