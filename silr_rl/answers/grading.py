"""When two answers are the same: against the gold, and in a vote."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from silr_rl.answers.extraction import Answer
from silr_rl.answers.normalising import hotpotqa_form
from silr_rl.answers.pools import Question
from silr_rl.answers.quantities import Quantity, converted, read_quantity, read_unit
from silr_rl.errors import InputError, one_of

NORMALISATIONS = ("default", "hotpotqa")
CLOSED = ("yes", "no", "noanswer")


@dataclass(frozen=True)
class Grading:
    """What counts as correct. An answer in another unit is converted to the gold's, so `6000 Wh` is `6 kWh`.

    None of this applies to votes, in which those two are different answers. `tolerance` is a share of the gold.
    Under `hotpotqa`, retrieval is scored as by that benchmark's own script, to which 3.5 equals 35.
    """

    normalisation: str = "default"
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "normalisation", one_of("normalisation", self.normalisation, NORMALISATIONS))
        if not (math.isfinite(self.tolerance) and 0 <= self.tolerance < 1):
            raise InputError(f"the tolerance is a share of the gold, from 0 to below 1, not {self.tolerance}")

    def is_correct(self, answer: Answer | None, question: Question) -> bool:
        if answer is None or (gold := question.gold) is None:
            return False
        if question.task == "arithmetic":
            if _alike_units(answer, gold):
                return answer.key == gold.key or self._close(Fraction(answer.key), Fraction(gold.key))
            return self._close(converted(Quantity(Fraction(answer.key), answer.unit), gold.unit), Fraction(gold.key))
        if self.normalisation == "hotpotqa":
            return hotpotqa_form(answer.text) == hotpotqa_form(gold.text)
        return same_answer(answer, gold) or self._same_measure(answer.text, gold.text)

    def f1(self, answer: Answer | None, question: Question) -> float:
        """Over words. As in HotpotQA, a yes or no earns all or nothing."""
        if (correct := self.is_correct(answer, question)) or not answer or not (gold := question.gold):
            return float(correct)
        mine, theirs = (hotpotqa_form(a.text) if self.normalisation == "hotpotqa" else a.key for a in (answer, gold))
        if question.task == "arithmetic" or mine == theirs or mine in CLOSED or theirs in CLOSED:
            return 0.0
        common = Counter(mine.split()) & Counter(theirs.split())
        return 2 * common.total() / (len(mine.split()) + len(theirs.split()))

    def _close(self, mine: Fraction | None, gold: Fraction) -> bool:
        return mine is not None and abs(mine - gold) <= Fraction(str(self.tolerance)) * abs(gold)

    def _same_measure(self, answer: str, gold: str) -> bool:
        """`202.70 kilowatts` is `202.7 kW`. In `3 Idiots` the word is no unit, so it counts as text."""
        if not any(map(str.isdigit, gold)) or not (theirs := read_quantity(gold)):
            return False
        if not (mine := read_quantity(answer)):
            return False
        value = mine.value if mine.unit == theirs.unit else converted(mine, theirs.unit, whole=True)
        return self._close(value, theirs.value)


def same_answer(one: Answer, other: Answer) -> bool:
    return one.key == other.key and _alike_units(one, other)


def _alike_units(one: Answer, other: Answer) -> bool:
    """A bare number goes with any unit."""
    return one.unit == other.unit or not (one.unit and other.unit) or read_unit(one.unit) == read_unit(other.unit)


class Votes:
    """Equal answers form a camp. A bare number joins the largest camp with that number."""

    def __init__(self, answers: Iterable[Answer | None]) -> None:
        by_key = defaultdict[str, list[Answer]](list)
        self._cast = [answer for answer in answers if answer]
        for answer in self._cast:
            by_key[answer.key].append(answer)
        self._camps = {key: _camps(cast) for key, cast in by_key.items()}

    def __len__(self) -> int:
        return sum(map(len, self._camps.values()))

    def __getitem__(self, answer: Answer) -> int:
        return len(self.camp_of(answer))

    def camp_of(self, answer: Answer) -> list[Answer]:
        return next((camp for camp in self._camps.get(answer.key, ()) if _alike_units(camp[0], answer)), [])

    def majority(self) -> Answer | None:
        """Ties go to the earliest."""
        return max(self._cast, key=self.__getitem__, default=None)


def _camps(answers: list[Answer]) -> list[list[Answer]]:
    """The largest first. Each begins with an answer that has a unit, if any does."""
    camps: list[list[Answer]] = []
    for answer in (answer for answer in answers if answer.unit):
        if camp := next((camp for camp in camps if _alike_units(camp[0], answer)), None):
            camp.append(answer)
        else:
            camps.append([answer])
    largest, *others = sorted(camps, key=len, reverse=True) or [[]]
    return [[*largest, *(answer for answer in answers if not answer.unit)], *others]
