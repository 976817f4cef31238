import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl.answers import select_answers
from silr_rl.answers.pools import read_question
from silr_rl.answers.selection import CERTIFICATES, SELECTORS, occurs_as_words, read_ballot
from silr_rl.eval.statistics import mean_interval
from tests.support import shared_file, write_lines


def question(candidates, task="retrieval", **more):
    return {"task": task, "question": "?", "candidates": candidates, **more}


def decide(record, selector="el_dgr", certificate="words"):
    answer, source = SELECTORS[selector](read_ballot(read_question(record, "q")), CERTIFICATES[certificate])
    return answer and answer.text, source


@pytest.mark.parametrize("certified", list(product([False, True], repeat=3)))
def test_equation_3_in_every_case(certified):
    m, s, r = certified
    evidence = [
        f"It may be {name}." for name, found in zip(("Mumbai", "Seoul", "Rome"), certified, strict=True) if found
    ]
    record = question(["Mumbai", "Seoul", "mumbai."], evidence=evidence, judge_choice=1, repair="Rome")
    expected = (
        ("Rome", "repair") if r and not m and not s else ("Seoul", "judge") if s and not m else ("Mumbai", "majority")
    )
    assert decide(record) == expected


@pytest.mark.parametrize(
    ("answer", "evidence", "words", "substring"),
    [
        ("no", ["Far to the north."], False, True),
        ("the U.S. Navy", ["He joined US navy, then left."], True, False),
        ("Doha", ["It is “Doha”—the capital."], True, True),
        ("New York", ["It is new", "York is old"], False, False),
    ],
)
def test_the_two_certificates(answer, evidence, words, substring):
    record = question(["x", "x", answer], evidence=evidence, judge_choice=2)
    assert [decide(record, certificate=name)[1] == "judge" for name in ("words", "substring")] == [words, substring]


@pytest.mark.parametrize(
    ("candidates", "repair", "paper", "safe"),
    [
        (["5", "A: 7", "5.0"], "3 + 4 = 7", "7", "5"),
        (["5", "A: 7"], {"expression": "3 + 4", "result": 7}, "7", "7"),
        (["5", "7"], "4 + 4 = 8", "8", "7"),
        (["5", "7", "5"], "3 + 3 = 7", "5", "5"),
        (["no idea", "7", "5"], "9**9**9 = 5", "7", "7"),
        ([], "1 + 1 = 2", "2", "2"),
        ([], None, None, None),
    ],
)
def test_the_arithmetic_branch_and_the_safer_rule(candidates, repair, paper, safe):
    record = question(candidates, "arithmetic", judge_choice=1, repair=repair)
    assert [decide(record, name)[0] for name in ("el_dgr", "el_dgr_safe")] == [paper, safe]


@pytest.mark.parametrize(
    ("candidates", "repair", "expected"),
    [
        (["3", "7"], None, ("7", "judge")),
        (["3", "7", "12"], "3 * 4 = 12", ("12", "repair")),
        (["3", "7", "3"], None, ("3", "majority")),
    ],
)
def test_on_arithmetic_the_models_only_break_a_tie(candidates, repair, expected):
    assert decide(question(candidates, "arithmetic", judge_choice=1, repair=repair), "el_dgr_safe") == expected


def test_by_default_no_empty_certificate_overrules_the_majority_and_the_papers_rule_has_a_name(silr, tmp_path):
    def outvoted(answer, other):
        return question([answer] * 3 + [other], evidence=["Doha has no Ed D. Wood, as Oman's has."], judge_choice=3)

    cases = [
        (question(["12"] * 4, "arithmetic", repair="3 + 4 = 7"), "12", "7"),
        *((outvoted(kept, "Doha"), kept, "Doha") for kept in ("yes", "Yes, it is", "False", "two", "Oman", "Ed Wood")),
        (outvoted("Qatar", "no"), "Qatar", "no"),
        (question(["Qatar"] * 4, evidence=["Doha"], repair="Doha"), "Qatar", "Doha"),
        (outvoted("Dubai", "Doha"), "Doha", "Doha"),
    ]
    records, safe, paper = zip(*cases, strict=True)
    pool = write_lines(tmp_path / "p.jsonl", records)
    for options, name, answers in (((), "el_dgr_safe", safe), (("--selector", "el_dgr"), "el_dgr", paper)):
        result = json.loads(silr("answers", "select", pool, "--json", *options).out)
        assert (tuple(each["answer"] for each in result["decisions"]), result["decided_by"]) == (answers, name)
    assert "needs a judge's results" in silr("answers", "select", pool, "--limit", 1, "--selector", "judge").err


NAMES = st.sampled_from(["Doha", "doha!", "Dubai", "A: Oman", "the", "", "Do", "Qatar Doha"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 8) | st.floats() | NAMES, lambda inner: st.lists(inner, max_size=2)
)
PASSAGES = st.lists(st.lists(NAMES, max_size=3).map(" ".join), max_size=3)


@given(st.lists(NAMES, max_size=6), PASSAGES, JSON, JSON, st.sampled_from(list(CERTIFICATES)))
def test_a_hostile_judge_never_displaces_a_certified_majority(candidates, evidence, choice, repair, certificate):
    certified = CERTIFICATES[certificate]
    for attack in (choice, *range(len(candidates))):
        group = read_ballot(
            read_question(question(candidates, evidence=evidence, judge_choice=attack, repair=repair), "q")
        )
        for name in ("el_dgr", "el_dgr_safe"):
            answer, source = SELECTORS[name](group, certified)
            if certified(group.majority, evidence):
                assert (answer, source) == (group.majority, "majority")
            assert answer == group.majority or certified(answer, evidence)


@pytest.mark.parametrize("choice", [None, -1, 3, 2, True, 0.5, "the second", [0], 1e400])
def test_a_nonsense_choice_is_the_majority_and_the_repair_still_applies(choice):
    record = question(["Oman", "Oman", ""], evidence=["Doha it is."], judge_choice=choice, repair="Doha")
    assert (decide(record, "judge"), decide(record)) == (("Oman", "majority"), ("Doha", "repair"))
    assert occurs_as_words(None, ["anything"]) is False


def test_the_audit_of_a_pool_made_to_order(silr, tmp_path):
    def some(count, gold, candidates, **stored):
        return [question(candidates, evidence=["Doha or Rome"], gold=gold, **stored)] * count

    timed = {"calls": {"judge": {"model": "m", "seconds": 2.0}}}
    pool = [
        *some(12, "Doha", ["Oman", "Oman", "Doha"], judge_choice=2, **timed),
        *some(5, "Doha", ["Oman", "Iran"], judge_choice=1, repair="Doha"),
        *some(3, "Oman", ["Oman", "Oman", "Rome"], judge_choice=2),
        *some(6, "Doha", ["Doha", "Doha", "Rome"], judge_choice=2),
        *some(4, "Doha city", ["Doha", "doha"]),
    ]
    result = json.loads(
        silr("answers", "select", write_lines(tmp_path / "p.jsonl", pool), "--json", "--out", tmp_path / "r.json").out
    )
    assert (result["n"], result["any_correct"]) == (30, 21)
    assert {name: s["correct"] for name, s in result["selectors"].items()} == {
        "first": 9,
        "majority": 9,
        "judge": 12,
        "el_dgr": 23,
        "el_dgr_safe": 23,
    }
    assert result["selectors"]["majority"]["f1"] == pytest.approx((9 + 4 * 2 / 3) / 30)
    assert result["audit"]["el_dgr"] == {
        "kept": 10,
        "overrides": {"judge": 15, "repair": 5},
        "correct_to_wrong": 3,
        "wrong_to_correct": 17,
        "wrong_to_wrong": 0,
    }
    assert result["audit"]["judge"]["correct_to_wrong"] == 9
    [pair] = [pair for pair in result["differences"] if (pair["first"], pair["second"]) == ("el_dgr", "first")]
    assert (pair["wins"], pair["losses"], round(pair["p"], 4)) == (17, 3, 0.0026)
    assert pair["f1_ci95"] == pytest.approx([14 / 30 - 0.24, 14 / 30 + 0.24], abs=0.02)  # 1.96 standard errors
    calls = result["calls"]["judge"]
    assert (calls["stored"], calls["skipped"], calls["seconds_per_call"], calls["seconds_per_question"]) == (
        26,
        4,
        2,
        0.8,
    )
    assert [result["decisions"][n]["source"] for n in (0, 12, 29)] == ["judge", "repair", "majority"]
    assert silr("report", tmp_path / "r.json").code == 0
    assert "23/30" in (tmp_path / "r.html").read_text()


def test_the_quick_bootstrap_matches_a_plain_one():
    values = np.random.default_rng(1).choice([-1, 0, 0, 0.4, 1], 60)
    plain = np.random.default_rng(2).choice(values, (20_000, 60)).mean(axis=1)
    assert mean_interval(values, (-1, 1)) == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=0.01)


def test_absent_inputs_give_notes_and_nulls(silr, tmp_path):
    path = write_lines(tmp_path / "p.jsonl", [question(["a b", "c", "c"]), question([]), question([None, ""])])
    result = select_answers(path)
    assert result["selectors"] == dict.fromkeys(["first", "majority"], dict.fromkeys(["correct", "em", "ci95", "f1"]))
    assert [decision["answer"] for decision in result["decisions"]] == ["c", None, None]
    shown = silr("answers", "select", path).out
    assert all(
        words in shown
        for words in ("Left out judge, el_dgr", "2 of the questions have no candidate", "without evidence")
    )
    refused = silr("answers", "select", write_lines(tmp_path / "none.jsonl", [question([])]))
    assert (refused.code, "silr answers pool" in refused.err) == (2, True)


def test_the_known_values_of_the_gsm8k_pool():
    result = select_answers(shared_file("gsm8k/model_solutions_500.jsonl"))
    assert [*(scores["correct"] for scores in result["selectors"].values()), result["any_correct"]] == [106, 219, 331]
