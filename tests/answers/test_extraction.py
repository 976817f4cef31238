import json
import random
import re
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.answers.arithmetic import checked_result, derived_result, evaluate, read_number, write_number
from silr_rl.answers.extraction import as_answer, extract
from silr_rl.answers.grading import Grading
from silr_rl.answers.pools import read_pool, write_pool
from silr_rl.answers.wording import split_steps
from tests.support import read_lines, shared_file, write_lines


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("18", "18"),
        (" $1,000.00 ", "1000"),
        ("2 + 2 = 4\nA: 4", "4"),
        ("A: 3\nNo, wait.\n#### 5", "5"),
        ("So <answer> -0.50 </answer>", "-0.5"),
        (r"Answer: \boxed{12}", "12"),
        ("It is 9. **Answer:** 9 dollars.", "9"),
        ("A: 1/2", "0.5"),
        *((text, "18") for text in ("Answer: **18**", "**Answer: 18**.", "Answer:\n18", "So, Answer: €18", "A: 18kg")),
        *((text, "18") for text in (r"\boxed{\$18}", r"\boxed{18 \text{ eggs}}", "A: $18/day")),
        (r"\boxed{\frac{1}{2}}", "0.5"),
        ("A: 2.5 million people", "2500000"),
        ("<think>A: 1</think>7", "7"),
        ("She has 5 and then 6", None),
        ("Plan A: 5 apples in all", None),
        ("A: 10 + x", None),
        ("A: 1/0", None),
        ("A: " + "9" * 5000, None),
        ("", None),
    ],
)
def test_arithmetic_answers(text, key):
    assert getattr(extract(text, "arithmetic"), "key", None) == key


def random_sum(rng, depth=3):
    if not depth or rng.random() < 0.2:
        number = rng.randint(1, 999)
        return (str(number), Fraction(number)) if rng.random() < 0.7 else (f"{number / 10}", Fraction(number, 10))
    (left, a), (right, b), sign = random_sum(rng, depth - 1), random_sum(rng, depth - 1), rng.choice("+-*/")
    sign = "+" if b == 0 else sign
    return f"({left} {sign} {right})", {"+": a + b, "-": a - b, "*": a * b, "/": b and a / b}[sign]


def test_random_sums_match_fractions():
    for text, value in (random_sum(random.Random(seed)) for seed in range(300)):
        assert evaluate(text) == value == read_number(write_number(value))


@pytest.mark.parametrize(
    ("derivation", "result"),
    [
        ("0.1 + 0.2 = 0.3", Fraction(3, 10)),
        ("<<2 + 3 x 4 = 14>>", 14),
        ("$1,200 × 25% = $300", 300),
        ("2^10 = 1,024", 1024),
        ("10/3 = 3.33", Fraction(333, 100)),
        ("10/3 = 3", None),
        ("2 + 2 = 5", None),
        (".5% * 200 = 1", 1),
        ("7 // 2 = 3", None),
        ("4", None),
        ("9**9**9 = 1", None),
        ("(9**999)**999 = 1", None),
        ("2**0.5 = 1.41", None),
        ("1/0 = 0", None),
        ("0**-1 = 0", None),
        ("1e999 = 1", None),
        ("2(3) = 6", None),
        ("__import__('os').abort() = 0", None),
        ("(" * 140 + "1" + ")" * 141 + " = 1", None),
        ("-" * 10**6 + "1 = 1", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_repair_counts_only_if_its_sum_checks(derivation, result):
    assert checked_result(derivation) == result


def test_a_solution_is_derived_only_if_every_equation_holds():
    assert derived_result("She has 4 * 6 = 24 mugs, so 24 - 5 = $19.") == 19
    assert derived_result("She has 4 * 6 = <<4*6=25>>25 mugs, so 25 - 5 = <<25-5=20>>20.") is None
    assert derived_result("It is 19.") is None
    assert derived_result("She has 10 − 3 = 99 left. Then 7 * 2 = 14.") is derived_result("10 − 3 + 1 = 4") is None
    for text in (
        "Step 1. 3 x 6 = 18",
        "First 2+7 = 9. 9*2 = 18.",
        "n = 4*6-6 = 24-6 = 18",
        "So -2 + 2^2 * 5 = 18",
    ):
        assert derived_result(text) == 18


PIECES = [
    "A:",
    "####",
    "\\boxed{",
    "}",
    "<answer>",
    "</answer>",
    "=",
    "9",
    "**",
    "(",
    ")",
    "/",
    "0",
    ".",
    "\n",
    " ",
    "\ud800",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=14).map("".join))
def test_any_text_gives_an_answer_that_reads_back_or_none(text):
    assert isinstance(checked_result(text) or derived_result(text) or Fraction(0), Fraction)
    assert all(step.text and step.start < step.end for step in split_steps(text))
    for task in ("arithmetic", "retrieval"):
        answer = extract(text, task)
        assert answer is None or as_answer(answer.text, task)[:2] == answer[:2]


def test_extraction_agrees_with_all_published_gsm8k_labels():
    path = shared_file("gsm8k/model_solutions_500.jsonl")
    labels = [value["is_correct"] for line in read_lines(path) for value in line.values() if isinstance(value, dict)]
    found = [Grading().is_correct(extract(c, q.task), q) for q in read_pool(path) for c in q.candidates]
    assert (len(found), found) == (2000, labels)


def test_the_published_hotpotqa_and_gsm8k_files_are_read():
    hotpot, gsm8k = map(read_pool, map(shared_file, ["hotpotqa/dev_distractor_103.json", "gsm8k/train_1000.jsonl"]))
    assert (len(hotpot), len(hotpot[0].evidence), hotpot[0].gold.key) == (103, 10, "yes")
    assert (len(gsm8k), gsm8k[0].gold.key) == (1000, "72")


def test_each_published_layout_is_read_and_survives_our_format(tmp_path):
    records = [
        {"question": "q", "answer": "1 + 1 = <<1+1=2>>2\n#### 1,002"},
        {"question": "q", "ground_truth": "x\nA: 3", "small": {"is_correct": False, "solution": "A: 4"}},
        {"_id": "h", "question": "q", "answer": "Ouse", "context": [["T", ["One.", " Two."]]]},
        {"id": "hub", "question": "q", "context": {"title": ["T"], "sentences": [["One.", " Two."]]}},
    ]
    (tmp_path / "all.json").write_text("\ufeff" + json.dumps(records, indent=1), newline="\r\n")
    questions = read_pool(tmp_path / "all.json")
    assert [(q.id, q.task, q.gold and q.gold.key, q.candidates, q.evidence) for q in questions] == [
        ("1", "arithmetic", "1002", (), ()),
        ("2", "arithmetic", "3", ("A: 4",), ()),
        ("h", "retrieval", "ouse", (), ("T: One. Two.",)),
        ("hub", "retrieval", None, (), ("T: One. Two.",)),
    ]
    write_pool(tmp_path / "ours.jsonl", questions)
    assert read_pool(tmp_path / "ours.jsonl") == questions


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": "a"}, "the id 'a' is already used"),
        ({"task": "maths"}, "unknown task"),
        ({"question": None}, 'needs a "question"'),
        ({"candidates": "18"}, "candidates: expected a list"),
        ({"candidate": ["18"]}, "unknown key 'candidate'; did you mean 'candidates'"),
        ({"gold": "many"}, "gold: an arithmetic answer is a number"),
        ({"format": 3}, "format 3"),
    ],
)
def test_a_bad_line_is_named(tmp_path, changes, message):
    good = {"id": "a", "task": "arithmetic", "question": "q", "level": "my own key"}
    with pytest.raises(InputError, match=re.escape(f"p.jsonl, line 2: {message}")):
        read_pool(write_lines(tmp_path / "p.jsonl", [good, {**good, "id": "b", **changes}]))
