"""`verified_mean`: the verifier's channels, weighed within a step and averaged over the steps.

A step without a sum passes every check, so this reward pays for leaving sums out. Prefer `verified`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import compress
from statistics import fmean

from silr_rl.answers.arithmetic import equations_in, evaluate, read_number
from silr_rl.answers.channels import MAX_STEPS, StepTrace
from silr_rl.answers.extraction import extract, split_marked
from silr_rl.answers.pools import Question
from silr_rl.answers.wording import split_steps
from silr_rl.answers.working import COMMON, LARGEST, RATIO, Sum, forms_of, lead_to, numbers_in, stated_numbers

NAME = "verified_mean"
WEIGHTS = {"arithmetic": 0.10, "traced": 0.10, "used": 0.10, "coverage": 0.40, "plausible": 0.25, "economy": 0.05}
_GATING = ("arithmetic", "traced")
_MOST_SUMS = 16  # in one step


def score_working(weights: Mapping[str, float], question: Question, completion: str) -> list[StepTrace]:
    steps, reasoning = split_steps(completion)[:MAX_STEPS], split_marked(completion)[0]
    sums = [each for place, step in enumerate(steps) for each in _sums(place, reasoning[step.start : step.end])]
    answer = read_number(found.key) if (found := extract(completion, question.task)) else None
    given = Counter(stated_numbers(question.question))
    leading = list(compress(sums, lead_to(None if answer is None else _rounded(answer), sums)))
    feeding, taken = (Counter(number for each in some for number in each.operands) for some in (leading, sums))
    covered = [min(1, sum(feeding[form] for form in forms_of(n)) / times) for n, times in given.items() if n != 1]
    at_hand = given + Counter(each.result for each in sums)
    whole = {
        "coverage": fmean(covered or [1]) ** 3 if leading else 0.0,
        "plausible": answer is not None and answer > 0 and answer.denominator == 1,
        "economy": 0.7 ** sum(max(0, taken[number] - times) for number, times in at_hand.items()),
    }
    known = {*COMMON, *(form for number in given for form in forms_of(number))}
    known |= {round(int(top) / int(bottom), 6) for top, bottom in RATIO.findall(question.question)}
    traces = []
    for place, step in enumerate(steps):
        within, untraced = [each for each in sums if each.step == place], []
        for each in within:
            untraced += [f"{number:.15g}" for number in each.operands if number not in known]
            known |= forms_of(each.result)
        holds, used = all(each.holds for each in within), all(each in leading for each in within)
        values = {"arithmetic": holds, "traced": not untraced, "used": used, **whole}
        channels = {name: float(values[name]) for name in weights}
        mean = sum(weights[name] * value for name, value in channels.items()) / sum(weights.values())
        failing = [name for name in _GATING if not channels.get(name, 1)]
        reward = 0.0 if failing else mean
        traces.append(StepTrace(step.text, channels, mean, failing, reward, unsupported_claims=untraced))
    return traces


def _sums(place: int, step: str) -> Iterator[Sum]:
    """Unlike `verified`, it keeps a result's sign, and lets even a small one be off by 0.01."""
    for expression, _, stated in (equation.partition("=") for equation in equations_in(step)[:_MOST_SUMS]):
        value, result = evaluate(expression), evaluate(stated)
        if value is not None and result is not None and len(operands := numbers_in(expression)) > 1:
            yield Sum(place, operands, _rounded(result), abs(value - result) <= Fraction(1, 100))


def _rounded(number: Fraction) -> float:
    return round(float(max(-LARGEST, min(number, LARGEST))), 6)
