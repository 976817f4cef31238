"""From a candidate's text to its answer, and how answers are compared. HotpotQA's own script defines EM and F1."""

import re
import string
from typing import Literal, NamedTuple

from silr_rl.agent.speakers import without_thoughts
from silr_rl.answers.arithmetic import read_number, write_number

Task = Literal["retrieval", "arithmetic"]

_MARK = re.compile(
    r"<answer>(?P<tag>[^<]{0,2000})</answer>|\\boxed\{(?P<box>(?:[^{}]|\{[^{}]{0,200}\}){0,500})\}|####(?P<hash>.*)"
    r"|(?:(?<![^\n])|(?<=[.!?] ))[ \t*]{0,8}(?:a|(?:final )?answer):\*{0,2}(?P<line>.*)",
    re.IGNORECASE,
)
_MAY_MARK = re.compile(r"[:#<\\]")
_WITH_UNIT = re.compile(r"(\S+?)\s?%?(?:\s+[^\W\d]+){0,3}\.?")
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
    number = (found := _WITH_UNIT.fullmatch(text[:200])) and read_number(found[1])
    return None if number is None else Answer(spelled := write_number(number), spelled)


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
