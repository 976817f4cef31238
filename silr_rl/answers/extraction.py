"""From a candidate's text to its answer."""

import re
from typing import Literal, NamedTuple

from silr_rl.answers.arithmetic import write_number
from silr_rl.answers.normalising import normalize
from silr_rl.answers.quantities import MAX_CHARS, Quantity, plain_numbers, read_quantity
from silr_rl.models.requests import without_thoughts

Task = Literal["retrieval", "arithmetic"]

# A sentence ends before a capital, but not after an initial, a title such as "Mr." or the first half of "Sq. Ft."
SENTENCE_BREAK = re.compile(
    r"\n|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:[DMS][rst]|[Ss]q|[Cc]u|[Ff]l)\.)(?<!\b(?:Mrs|deg)\.)[ \t]+(?=[A-Z(])"
)

_BRACED = r"(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){0,500}+"
_TO_CONTENT = r"(?:[\s*]|\$\$|\\\[){0,16}"
_MARK = re.compile(
    rf"<answer>(?P<tag>[^<]{{0,2000}})</answer>|\\(?:boxed|fbox) ?\{{(?P<box>{_BRACED})\}}"
    rf"|(?<![^\n])[#* \t]{{0,12}}(?:final )?answer(?:[* \t\r]{{0,8}}\n|\*{{0,2}}:){_TO_CONTENT}(?P<headed>.*)"
    r"|####(?!#)(?P<hash>.*)"
    r"|(?:(?:(?<![^\n])|(?<=[.!?] ))[ \t*]{0,8}(?:a|(?:final )?answer)|(?<=, )(?:final )?answer)\*{0,2}:"
    rf"{_TO_CONTENT}(?P<line>.*)",
    re.IGNORECASE,
)
_PROSE = re.compile(
    rf"\b(?:the|my|our) (?:final |correct |right )?answer (?:is|would be)\b:?{_TO_CONTENT}(?P<said>.*)", re.IGNORECASE
)
_MAY_MARK = re.compile(r"[:#<\\]|answer", re.IGNORECASE)
_NEXT_QUESTION = re.compile(r"(?:\n|(?<=[.!?]) )[#* \t]{0,12}(?:q|question|problem) ?\d{0,3}\*{0,2}:", re.IGNORECASE)
_LATEX_TEXT = re.compile(r"\\(?:text\w*|math\w+|mbox) ?\{([^{}]*)\}")
_AFTERTHOUGHT = re.compile(r",? (?:because|since|as|which|so) |, | ?\(|; ")
_NUMBER_START = re.compile(r"(?<![\w.,/-])[-+]?[$€£¥]?\.?\d")
_DENIAL = re.compile(r"\b(?:not|no|than|least|most|over|under|above|below|negative|minus|root)\b|n't|[<>≤≥≠√±]|sqrt")


class Answer(NamedTuple):
    """`text` is as it was written, or for arithmetic the number. `key` is its normal form, and `unit` as written."""

    text: str
    key: str
    unit: str = ""


def split_marked(text: str) -> tuple[str, str | None]:
    """The reasoning, and the last marked answer if there is one. Text that runs on to another question is cut."""
    text = without_thoughts(text)
    if not _MAY_MARK.search(text):
        return text, None
    if (first := min(_marks(text)[:1] + _said(text)[:1], key=re.Match.start, default=None)) is None:
        return text, None
    if run_on := _NEXT_QUESTION.search(text, first.start(first.lastgroup or 0)):
        text = text[: run_on.start()]
    *_, last = _marks(text) or _said(text) or [first]
    marked = last[last.lastgroup or 0]
    if inner := _MARK.search(marked):  # as in `Answer: \boxed{4}`
        marked = inner[inner.lastgroup or 0]
    elif last.lastgroup == "said":
        marked = SENTENCE_BREAK.split(marked, maxsplit=1)[0]
    return text[: last.start()], marked.strip()


def is_marked(text: str) -> bool:
    return split_marked(text)[1] is not None


def _marks(text: str) -> list[re.Match[str]]:
    """`####` also begins a Markdown heading, which has text below it."""
    end = len(text.rstrip())
    return [
        mark
        for mark in _MARK.finditer(text)
        if mark["hash"] is None
        or mark.end() >= end
        or _NEXT_QUESTION.match(text[mark.end() : mark.end() + 40].replace("\n\n", "\n"))
        or read_quantity(mark["hash"])
    ]


def _said(text: str) -> list[re.Match[str]]:
    return [*_PROSE.finditer(text)]


def extract(text: str, task: Task) -> Answer | None:
    """None if the candidate has no answer. Text without a mark is a bare answer.

    Votes, certificates and training rewards all read an answer so. `2½`, `x = 2.5` and `She needs 2.5 cups.` are one
    marked number, while `2 or 3`, `at least 2.5`, `2,5` and anything symbolic are none.
    """
    reasoning, marked = split_marked(text)
    if marked is None:
        return as_answer(reasoning, task)
    if task == "retrieval":
        return as_answer(_PROSE.sub(r"\g<said>", marked), task)
    return as_answer(marked, task) or _number_answer(_within_sentence(marked))


def as_answer(text: str, task: Task) -> Answer | None:
    text = text.strip()
    if task == "retrieval":
        text = _LATEX_TEXT.sub(r"\1", text)
        quantity = read_quantity(text) if any(map(str.isdigit, text[:4])) else None
        return Answer(text, key, quantity.unit if quantity else "") if (key := normalize(text)) else None
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 20:  # most are, and fractions are slow
        return Answer(text, text)
    return _number_answer(read_quantity(text))


def _number_answer(quantity: Quantity | None) -> Answer | None:
    return quantity and Answer(spelled := write_number(quantity.value), spelled, quantity.unit)


def _within_sentence(marked: str) -> Quantity | None:
    """As in `x = 9` and `She keeps 9 eggs, since …`. Two numbers, or a bound such as `at least 9`, are no answer."""
    sentence = SENTENCE_BREAK.split(marked[: 10 * MAX_CHARS], maxsplit=1)[0]
    clause, *rest = _AFTERTHOUGHT.split(plain_numbers(sentence.replace("\\approx", "=")), maxsplit=1)
    clause = re.split("[=≈]", clause)[-1]
    if not (start := _NUMBER_START.search(clause)) or (rest and re.match(r"(?:or |and )?[-$]?\d+\W*$", rest[0])):
        return None
    before = clause[: start.start()].lower()
    if _DENIAL.search(before) or re.search(r"[\d+/^×-]", before):
        return None
    return read_quantity(clause[start.start() :])
