"""A step reward whose gate is a verifier: each step's sums are checked, and its numbers traced to their source.

Credit flows from the question's numbers through the sums. A fault lets less of it through and a missing sum none, so
leaving a sum out never pays. Keep every channel so: it may rise when a sum is added, and never fall.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from math import prod
from statistics import fmean
from typing import NamedTuple

from silr_rl.answers.arithmetic import equations_in, evaluate, read_number
from silr_rl.answers.channels import StepTrace
from silr_rl.answers.extraction import Answer, extract, split_marked
from silr_rl.answers.pools import Question
from silr_rl.answers.wording import split_steps

# The share of a step's reward that it loses when the channel is 0.
WEIGHTS: Mapping[str, float] = {"arithmetic": 1.0, "traced": 0.5, "used": 0.75, "coverage": 1.0, "plausible": 0.75}
# The share of its operands' credit that a sum passes on when it fails this channel.
_PASSED_ON = {"arithmetic": 0.5, "traced": 0.8}

_NUMBER = re.compile(r"\d{1,3}(?:[, ]\d{3}(?!\d)){1,9}(?:\.\d{1,30})?|\d{0,30}\.\d{1,30}|\d{1,30}", re.ASCII)
RATIO = re.compile(r"(\d{1,9})/([1-9]\d{0,8})", re.ASCII)
_COUNTS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_WORDS = {
    **{word: number for number, word in enumerate(_COUNTS.split(), 1)},
    **{"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "hundred": 100, "thousand": 1000},
    **{"twice": 2, "double": 2, "half": 2, "thrice": 3, "triple": 3, "third": 3, "quarter": 4, "dozen": 12},
}
_WORD = re.compile(rf"\b({'|'.join(_WORDS)})[sd]?\b")
# What a solution may know without being told: halves, percentages, the calendar and the clock.
COMMON = (0, 1, 2, 4, 5, 7, 12, 24, 30, 52, 60, 100, 365, 1000, 0.01)
LARGEST = Fraction(10**30)


class Sum(NamedTuple):
    step: int
    operands: list[float]
    result: float
    holds: bool


class _Credit(NamedTuple):
    """How often each of the question's numbers has entered a value, and how soundly at best, from 0 to 1."""

    uses: Counter[float]
    soundness: Counter[float]


_NO_CREDIT = _Credit(Counter(), Counter())


def score_working(weights: Mapping[str, float], question: Question, completion: str) -> list[StepTrace]:
    """A step earns what its best sum does, and nothing without one."""
    steps, reasoning = split_steps(completion), split_marked(completion)[0]
    sums = [each for place, step in enumerate(steps) for each in _sums(place, reasoning[step.start : step.end])]
    answer = extract(completion, question.task)
    value = read_number(answer.key) if answer else None
    leading = lead_to(None if value is None else _size(value), sums)
    plausible = _is_count(answer) or not _is_count(question.gold)  # all that is read of the gold
    found = [[_trace(step.text, dict.fromkeys(weights, 0.0), weights, ())] for step in steps]
    for each, used, (coverage, untraced) in zip(sums, leading, _follow(question.question, sums, weights), strict=True):
        values = dict(zip(WEIGHTS, (each.holds, not untraced, used, coverage, plausible), strict=True))
        channels = {name: float(values[name]) for name in weights}
        found[each.step].append(_trace(steps[each.step].text, channels, weights, untraced))
    return [max(summed or [bare], key=lambda trace: trace.reward) for bare, *summed in found]


def _trace(
    text: str, channels: Mapping[str, float], weights: Mapping[str, float], untraced: Sequence[str]
) -> StepTrace:
    kept = {name: 1 - weights[name] * (1 - value) for name, value in channels.items()}
    ungated = prod(share for name, share in kept.items() if name != "arithmetic")
    gated_by = [] if kept.get("arithmetic", 1) else ["arithmetic"]
    return StepTrace(text, channels, ungated, gated_by, prod(kept.values()), unsupported_claims=untraced)


def _follow(question: str, sums: Sequence[Sum], weights: Mapping[str, float]) -> Iterator[tuple[float, list[str]]]:
    """Each sum's coverage, and its operands that come from nowhere."""
    given = Counter(number for number in stated_numbers(question) if number not in (0, 1))
    credits = dict.fromkeys(COMMON, _NO_CREDIT)

    def learn(value: float, uses: Mapping[float, int], soundness: Mapping[float, float]) -> None:
        for form in forms_of(value):
            known = credits.get(form, _NO_CREDIT)
            credits[form] = _Credit(known.uses | Counter(uses), known.soundness | Counter(soundness))

    for number in given:
        learn(number, {number: 1}, {number: 1})
    for top, bottom in (map(int, ratio) for ratio in RATIO.findall(question)):
        learn(top / bottom, {top: 1, bottom: 1}, {top: 1, bottom: 1})
    for each in sums:
        untraced = [f"{number:.15g}" for number in each.operands if number not in credits]
        feeding = [credits.get(number, _NO_CREDIT) for number in each.operands]
        uses = given & sum((credit.uses for credit in feeding), Counter())
        soundness = {number: max(credit.soundness[number] for credit in feeding) for number in uses}
        failed = {"arithmetic": not each.holds, "traced": untraced}
        share = prod(_PASSED_ON[name] for name in _PASSED_ON if failed[name] and name in weights)
        learn(each.result, uses, {number: share * value for number, value in soundness.items()})
        covered = [soundness.get(number, 0) * uses[number] / times for number, times in given.items()]
        yield fmean(covered or [1]) ** 3, untraced


def lead_to(answer: float | None, sums: Sequence[Sum]) -> list[bool]:
    """True for the sum that gives the answer, for those that give its operands, and so on back."""
    wanted, leading = {answer}, []
    for each in reversed(sums):
        leading.append(not wanted.isdisjoint(forms_of(each.result)))
        wanted.update(each.operands if leading[-1] else ())
    return leading[::-1]


def _is_count(answer: Answer | None) -> bool:
    return answer is not None and answer.key.isdigit()


def _sums(place: int, step: str) -> Iterator[Sum]:
    """What cannot be read as arithmetic, such as algebra, is passed over."""
    for expression, _, stated in (equation.partition("=") for equation in equations_in(step)):
        value, result = evaluate(expression), evaluate(stated)
        if value is not None and result is not None and len(operands := numbers_in(expression)) > 1:
            yield Sum(place, operands, _size(result), abs(value - result) <= min(Fraction(1), abs(value)) / 100)


def _size(number: Fraction) -> float:
    """As `numbers_in` would read it in a later sum."""
    return round(float(min(abs(number), LARGEST)), 6)


def stated_numbers(question: str) -> list[float]:
    return [*numbers_in(question), *(_WORDS[word] for word in _WORD.findall(question.lower()))]


def numbers_in(text: str) -> list[float]:
    return [round(float(re.sub("[, ]", "", number)), 6) for number in _NUMBER.findall(text)]


def forms_of(n: float) -> set[float]:
    """A number may come back as a share, as in 0.2, 0.8 or 1.2 for 20%, or as its inverse."""
    return {round(form, 6) for form in (n, n / 100, 1 - n / 100, 1 + n / 100, 1 / n if n else n)}
