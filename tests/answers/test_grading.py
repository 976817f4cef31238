# ruff: noqa: RUF001
import json
import random
from fractions import Fraction

import pytest

from silr_rl import InputError
from silr_rl.answers import reward_func, select_answers
from silr_rl.answers.extraction import extract
from silr_rl.answers.grading import Grading, Votes
from silr_rl.answers.normalising import hotpotqa_form
from silr_rl.answers.pools import read_question
from silr_rl.answers.quantities import read_quantity
from silr_rl.answers.selection import occurs_as_words
from tests.support import write_lines


def asked(task, gold):
    """By way of our own record, as in training."""
    return read_question(read_question({"task": task, "question": "q", "gold": gold}, "1").record(), "1")


def graded(task, candidate, gold, **options):
    return Grading(**options).is_correct(extract(candidate, task), asked(task, gold))


RIGHT_NUMBERS = {
    "2.5": ["Answer: 2 1/2", "A: 2½ cups", r"\boxed{2\frac{1}{2}}", "A: 2 and 1/2", r"A: $\dfrac{5}{2}$", "A: ２．５"],
    "-0.5": [r"\boxed{-\frac12}", r"\boxed{\tfrac{-1}{2}}", "A: −.5", "A: –1/2", "A: -$0.50", "A: $-0.50"],
    "45": ["Answer: 45°", r"\boxed{45^\circ}", r"\boxed{45^{\circ}}", "A: 45 °C", r"\boxed{45\%}", "A: 45 m²"],
    "1e-05": ["Answer: 0.00001", "A: 1E-5", r"\boxed{1 \times 10^{-5}}", "A: 1×10⁻⁵", "A: 10^-5"],
    "12000": [r"\boxed{12{,}000}", r"\boxed{12\,000}", "A: 12 000", "A: 12k", "A: twelve thousand"],
    "0.95": ["Answer: 0.95 p.u.", "A: 0.95pu", r"\boxed{0.95 \text{ p.u.}}"],
    "31": [
        "#### Step 1\nAdd them.\n### Final Answer\n31",
        "#### Step 1: add\nSo.\n#### Final Answer:\n\n**31**",
        "**Final Answer**\n$$\n31\n$$",
        "## Answer: 31",
        "She keeps 31 of them. The answer is 31.",
        "So the final answer is: $31. I hope that it is right.",
        "The answer is 31, because 30 + 1 = 31.",
        "Answer: She keeps 31 eggs.",
        "Answer: x = 31",
        "A: 31 (30 and 1 more)",
        "A: 31\nThe answer is correct.",
        "30 plus 1 is 31.\nA: 31\n\nQ: Tom has 3 pens and buys 2.\nA: 5",
        "Q: What is it?\nA: 31\nQuestion 2: And now?\n#### 5",
        "The answer is 31.\n\nProblem: Ann has 2.\nThe answer is 2.",
        "The answer is 31.\n\nQ: Ann has 2.\nA: 2",
    ],
    "6 kWh": ["A: 6", "A: 6kwh", "A: 6 kilowatt-hours", "A: 6 kWh of energy", "A: 6000 Wh", r"\boxed{6\,\mathrm{kWh}}"],
    "60 mph": ["A: 60 miles per hour", "A: 60 mi/h"],
    "$18": ["A: 18 dollars", "A: $18/day", "A: 18 USD", "A: 18 dollars per day"],
    "20 °C": ["A: 20 degrees Celsius"],
    "9 apples": ["A: 9 fruits", "A: nine"],
    "40": [
        *("Answer: 40 sq. ft.", "A: 40 sq.ft.", "A: 40 fl. oz.", "A: 40 m.p.h.", "A: 40 lbs. per sq. in.", "A: 40 m2"),
        *("The answer is 40 sq. ft. of carpet.", "A: $40/sq. ft.", r"\boxed{40 \text{ cu. yd.}}", "A: 40 hrs./wk."),
    ],
    "40 square feet": ["A: 40 sq. ft.", "The answer is 40 Sq. Ft. in all.", "A: 40 ft.²", "A: 40 ft2", "A: 40 sqft"],
    "40 sq. ft.": ["A: 40", "A: 40 square feet", "A: 5,760 sq. in."],
    "8 fluid ounces": ["A: 8 fl. oz."],
    "5 kg": ["A: 5 kgs.", "A: 5 kg. A lot."],
    "3 hours": ["A: 3 hrs.", "A: 180 mins."],
    "0 °C": ["A: 32 °F", "A: 273.15 K", "A: 0 deg. C"],
}
WRONG_NUMBERS = {
    "6 kWh": ["Answer: 6 MWh", "A: 6 kW", "A: 6 apples", "A: 6000", "A: 6000 W", "A: -6 kWh"],
    "5 MW": ["A: 5 mW", "A: 5 Mvar", "A: 5 MVA"],
    "3 hours": ["A: 3 minutes"],
    "40 sq. ft.": ["A: 40 cu. ft.", "A: 40 ft.", "A: 40 sq. in.", "A: 40 sq. ft. or fifty"],
    "$5": ["A: €5", "A: 5 cents"],
    "5": [
        *("A: 5 or 6", "A: 4 or 5", "A: 5, 6", "A: 5 or six", "The answer is not 5.", "A: at least 5", "A: x > 5"),
        *(
            "A: x + 5",
            r"\boxed{\sqrt{5}}",
            r"\boxed{5\pi}",
            "A: 5²",
            "A: 5,5",
            "A: 5-6",
            "A: 5 ft. 6 in.",
            "A: 5x2",
            "#### Step 5\nAdd them.",
        ),
    ],
    "10.5": ["A: 2½"],
}
RIGHT_TEXTS = {
    "Lisbon": [
        r"\boxed{\text{Lisbon}}",
        r"\boxed{\textbf{Lisbon}}",
        "It is west. The answer is Lisbon. Yes.",
        "“Lisbon”",
    ],
    "Porto": ["#### Step 1\nLook.\n#### Porto", "#### Porto\n\nQ: And Spain?\n#### Vigo", "A: The answer is Porto."],
    "St John's": ["Answer: St John’s", "The answer is St. Johnʼs.", "A: St Jo\u200bhn´s"],
    "Mal\u00e9": ["Answer: Male\u0301", "MALÉ"],
    "202.7 kW": ["A: 202.7kW", "A: 202.70 kilowatts", "A: 0.2027 MW"],
    "-5 MW": ["A: −5 MW"],
    "3,677 seated": ["3677 seated"],
    "1969–1974": ["1969-1974"],
}
WRONG_TEXTS = {
    "202.7 kW": ["Answer: 20.27 kW", "2027 kW", "202.7 MW"],
    "5 MW": ["Answer: -5 MW", "A: −5 MW", "A: .5 MW", "A: 5 mW"],
    "about 12 km": ["about 1.2 km", "about 1/2 km", "about 1-2 km", "about 1,2 km"],
    "3 Idiots": ["3 Musketeers", "3"],
}


@pytest.mark.parametrize(
    ("task", "cases", "right"),
    [
        ("arithmetic", RIGHT_NUMBERS, True),
        ("arithmetic", WRONG_NUMBERS, False),
        ("retrieval", RIGHT_TEXTS, True),
        ("retrieval", WRONG_TEXTS, False),
    ],
)
def test_answers_as_people_write_them(task, cases, right):
    assert [text for gold, texts in cases.items() for text in texts if graded(task, text, gold) != right] == []


def test_each_spelling_of_a_random_number_has_its_value():
    rng = random.Random(0)
    for _ in range(200):
        whole, top, bottom, sign = rng.randint(1, 10**7), rng.randint(1, 99), rng.randint(2, 99), rng.choice([1, -1])
        spellings = {
            f"{whole:,}": whole,
            f"{whole} {top}/{bottom}": whole + Fraction(top, bottom),
            rf"\frac{{{top}}}{{{bottom}}} kW": Fraction(top, bottom),
            f"{whole / 1000:.9e}": Fraction(whole, 1000),
        }
        for text, value in spellings.items():
            assert read_quantity("-" * (sign < 0) + text).value == sign * value


@pytest.mark.parametrize("task", ["arithmetic", "retrieval"])
def test_a_tolerance_is_a_share_of_the_gold(task):
    found = [graded(task, f"A: {text}", "200 kW", tolerance=0.01) for text in ("202 kW", "202.1 kW", "200 MW")]
    assert found == [True, False, False]
    assert not graded(task, "A: 202 kW", "200 kW")
    with pytest.raises(InputError, match="a share of the gold"):
        Grading(tolerance=5)


def test_hotpotqas_own_normalisation_is_an_option():
    assert hotpotqa_form("A.N. Other, the (a) an") == "other"
    assert graded("retrieval", "20.27 kW", "202.7 kW", normalisation="HotpotQA")
    assert not graded("retrieval", "St John’s", "St John's", normalisation="hotpotqa")


@pytest.mark.parametrize(
    ("answer", "gold", "f1"),
    [
        ("The Eiffel  Tower!", "eiffel tower", 1),
        ("new new york", "New York City", 2 / 3),
        ("yes it is", "yes", 0),
        ("no", "no doubt", 0),
        ("Paris", "Rome", 0),
    ],
)
def test_f1_by_hand(answer, gold, f1):
    assert Grading().f1(extract(answer, "retrieval"), asked("retrieval", gold)) == pytest.approx(f1)


def test_unlike_units_do_not_share_votes():
    answers = [extract(text, "arithmetic") for text in ("6 MWh", "6 kWh", "7", "7", "6 kilowatt hours", "6")]
    votes = Votes(answers)
    assert ([votes[answer] for answer in answers], len(votes), votes.majority()) == ([1, 3, 2, 2, 3, 3], 3, answers[1])


def test_a_certificate_keeps_a_numbers_sign_and_point():
    passage = ["It drew 202.7 kW in 1990–1995, and then −5 MW."]
    found = {text: occurs_as_words(extract(text, "retrieval"), passage) for text in ("202.7 kW", "1995", "-5 MW")}
    assert all(found.values())
    assert not any(occurs_as_words(extract(text, "retrieval"), passage) for text in ("20.27 kW", "7 kW", "5 MW"))


def test_the_options_reach_selection_and_rewards(tmp_path):
    record = {"task": "arithmetic", "question": "q", "gold": "100", "candidates": ["A: 101"]}
    pool = write_lines(tmp_path / "pool.jsonl", [record])
    assert [select_answers(pool, tolerance=share)["selectors"]["first"]["correct"] for share in (0, 0.01)] == [0, 1]
    assert reward_func("outcome", tolerance=0.01)(["A: 101", "A: 102"], record=[json.dumps(record)] * 2) == [3, 0]
