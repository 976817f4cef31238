"""From a candidate's text to its answer, and how answers are compared. HotpotQA's own script defines EM and F1."""

import math
import re
import string
from typing import Literal, NamedTuple

from silr_rl.answers.arithmetic import read_number, write_number
from silr_rl.models.requests import without_thoughts

Task = Literal["retrieval", "arithmetic"]

_MARK = re.compile(
    r"<answer>(?P<tag>[^<]{0,2000})</answer>|\\boxed\{(?P<box>(?:[^{}]|\{[^{}]{0,200}\}){0,500})\}|####(?P<hash>.*)"
    r"|(?:(?:(?<![^\n])|(?<=[.!?] ))[ \t*]{0,8}(?:a|(?:final )?answer)|(?<=, )answer)\*{0,2}:[\s*]{0,8}(?P<line>.*)",
    re.IGNORECASE,
)
_MAY_MARK = re.compile(r"[:#<\\]")
_FRACTION = re.compile(r"\\d?frac\{(\d+)\}\{(\d+)\}")
_MARKUP = re.compile(r"\\text|[\\{}$€£¥]")
_WITH_UNIT = re.compile(r"([-+−]?[\d.,/]*\d)\s?%?((?:[\s/]*[^\W\d]+\b){0,3})\s*\.?")
_SCALES = {"hundred": 100, "thousand": 10**3, "k": 10**3, "million": 10**6, "billion": 10**9, "dozen": 12}
_PUNCTUATION = string.punctuation.encode()
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
CLOSED = ("yes", "no", "noanswer")


class Answer(NamedTuple):
    """`text` is as it was written, and `key` the normalised form under which answers are equal."""

    text: str
    key: str


def split_marked(text: str) -> tuple[str, str | None]:
    """The reasoning, and the last marked answer if there is one."""
    text = without_thoughts(text)
    marks = list(_MARK.finditer(text)) if _MAY_MARK.search(text) else []
    if not marks:
        return text, None
    marked = marks[-1][marks[-1].lastgroup or 0]
    if inner := _MARK.search(marked):  # as in `Answer: \boxed{4}`
        marked = inner[inner.lastgroup or 0]
    return text[: marks[-1].start()], marked.strip()


def extract(text: str, task: Task) -> Answer | None:
    """None if the candidate has no answer. Text without a mark is a bare answer."""
    reasoning, marked = split_marked(text)
    return as_answer(reasoning if marked is None else marked, task)


def as_answer(text: str, task: Task) -> Answer | None:
    text = text.strip()
    if task == "retrieval":
        return Answer(text, key) if (key := normalize(text)) else None
    if (
        text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 20
    ):  # nearly all are, and fractions are slow
        return Answer(text, text)
    found = _WITH_UNIT.fullmatch(_MARKUP.sub("", _FRACTION.sub(r"\1/\2", text[:200])).replace("*", " ").strip())
    if not found or (number := read_number(found[1])) is None:
        return None
    scale = math.prod(_SCALES.get(word, 1) for word in found[2].lower().split())
    return Answer(spelled := write_number(number * scale), spelled)


def normalize(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", unpunctuated(text)).split())


def unpunctuated(text: str) -> str:
    # On bytes, which is several times as fast. In UTF-8 no other character holds an ASCII byte.
    return text.lower().encode(errors="replace").translate(None, _PUNCTUATION).decode()


def is_correct(answer: Answer | None, gold: Answer) -> bool:
    return answer is not None and answer.key == gold.key


def token_f1(answer: Answer | None, gold: Answer) -> float:
    if answer is None or answer.key == gold.key or answer.key in CLOSED or gold.key in CLOSED:
        return float(is_correct(answer, gold))
    mine, theirs = answer.key.split(), gold.key.split()
    common = sum(min(mine.count(word), theirs.count(word)) for word in set(theirs))
    return 2 * common / (len(mine) + len(theirs))
