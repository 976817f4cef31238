"""A step reward whose gate is a verifier: each step's sums are checked, and its numbers traced to their source."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from statistics import fmean
from typing import NamedTuple

from silr_rl.answers.arithmetic import equations_in, evaluate, read_number, write_number
from silr_rl.answers.channels import MAX_STEPS, StepTrace, gate
from silr_rl.answers.extraction import extract, split_marked
from silr_rl.answers.pools import Question
from silr_rl.answers.wording import split_steps

WEIGHTS: Mapping[str, float] = {
    "arithmetic": 0.10,
    "traced": 0.10,
    "used": 0.10,
    "coverage": 0.40,
    "plausible": 0.25,
    "economy": 0.05,
}
GATING = ("arithmetic", "traced")
_MOST_SUMS = 16  # in one step

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3}){1,9}(?:\.\d{1,30})?|\d{0,30}\.\d{1,30}|\d{1,30}", re.ASCII)
_RATIO = re.compile(r"(\d{1,9})/([1-9]\d{0,8})", re.ASCII)
_COUNTS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {
    **{word: number for number, word in enumerate(_COUNTS.split(), 1)},
    **{"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "hundred": 100, "thousand": 1000},
    **{"twice": 2, "double": 2, "half": 2, "thrice": 3, "triple": 3, "third": 3, "quarter": 4, "dozen": 12},
}
_WORD = re.compile(rf"\b({'|'.join(_WORDS)})[sd]?\b")
# What a solution may know without being told: halves, percentages, the calendar and the clock.
_COMMON = {Fraction(number) for number in (0, 1, 2, 4, 5, 7, 12, 24, 30, 52, 60, 100, 365, 1000, "0.01")}


class _Sum(NamedTuple):
    operands: list[Fraction]
    result: Fraction
    holds: bool


def score_working(
    weights: Mapping[str, float], questions: Sequence[Question], completions: Sequence[str]
) -> list[list[StepTrace]]:
    return [_trace(weights, *sample) for sample in zip(questions, completions, strict=True)]


def _trace(weights: Mapping[str, float], question: Question, completion: str) -> list[StepTrace]:
    steps, reasoning = split_steps(completion)[:MAX_STEPS], split_marked(completion)[0]
    sums = [_sums(reasoning[step.start : step.end]) for step in steps]
    answer = read_number(found.key) if (found := extract(completion, question.task)) else None
    given = _numbers(question.question) + [Fraction(_WORDS[word]) for word in _WORD.findall(question.question.lower())]
    every = [each for own in sums for each in own]
    leading = _leading_to(answer, every)
    whole = _judge_whole(Counter(given), every, leading, answer)
    known = _forms(given) | _COMMON | {Fraction(int(a), int(b)) for a, b in _RATIO.findall(question.question)}
    traces = []
    for step, own in zip(steps, sums, strict=True):
        untraced = []
        for each in own:
            untraced += [write_number(number) for number in each.operands if number not in known]
            known |= _forms([each.result])
        values = {
            "arithmetic": float(all(each.holds for each in own)),
            "traced": float(not untraced),
            "used": float(all(each in leading for each in own)),
            **whole,
        }
        channels = {name: values[name] for name in weights}
        traces.append(StepTrace(step.text, channels, *gate(channels, weights, GATING), None, (), None, untraced, None))
    return traces


def _leading_to(answer: Fraction | None, sums: Sequence[_Sum]) -> list[_Sum]:
    """The sum that gives the answer, those that give its operands, and so on back."""
    wanted, leading = {answer}, []
    for each in reversed(sums):
        if _forms([each.result]) & wanted:
            wanted |= set(each.operands)
            leading.append(each)
    return leading


def _judge_whole(
    given: Counter[Fraction], sums: Sequence[_Sum], leading: Sequence[_Sum], answer: Fraction | None
) -> dict[str, float]:
    """The channels that every step of a solution shares."""
    feeding, taken = (Counter(number for each in some for number in each.operands) for some in (leading, sums))
    covered = [min(1, sum(feeding[form] for form in _forms([n])) / times) for n, times in given.items() if n != 1]
    at_hand = given + Counter(each.result for each in sums)
    return {
        "coverage": fmean(covered or [1]) ** 3 if leading else 0.0,
        "plausible": float(answer is not None and answer > 0 and answer.denominator == 1),
        "economy": 0.7 ** sum(max(0, taken[number] - times) for number, times in at_hand.items()),
    }


def _sums(step: str) -> list[_Sum]:
    """What cannot be read as arithmetic, such as algebra, is passed over."""
    found = []
    for expression, _, stated in (equation.partition("=") for equation in equations_in(step)[:_MOST_SUMS]):
        value, result = evaluate(expression), evaluate(stated)
        if value is not None and result is not None and len(operands := _numbers(expression)) > 1:
            found.append(_Sum(operands, round(result, 6), abs(value - result) <= Fraction(1, 100)))
    return found


def _numbers(text: str) -> list[Fraction]:
    return [Fraction(number.replace(",", "")) for number in _NUMBER.findall(text)]


def _forms(numbers: Iterable[Fraction]) -> set[Fraction]:
    """A number may come back as a share, as in 0.2, 0.8 or 1.2 for 20%, or as its inverse."""
    return {form for n in numbers for form in (n, n / 100, 1 - n / 100, 1 + n / 100, 1 / n if n else n)}
