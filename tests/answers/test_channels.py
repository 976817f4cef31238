import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError
from silr_rl.answers import reward_func, score_steps
from silr_rl.answers.callback import certificate_ranks, dataset_row
from silr_rl.answers.channels import NLI_MODEL, WEIGHTS, Inference, StepScorer, StepTrace, gate, kept_weights
from silr_rl.answers.confidence import step_confidences
from silr_rl.answers.diagnostics import conflation, variance_parts
from silr_rl.answers.grading import Grading
from silr_rl.answers.nli import Nli
from silr_rl.answers.pools import read_question
from silr_rl.answers.prompts import worked_prompt
from silr_rl.answers.retrieval import Index
from silr_rl.answers.rewards import CompletionScorer, get_arm
from silr_rl.answers.wording import counterfactual, split_steps
from silr_rl.models.local import LocalModel
from tests.support import write_lines
from tests.tiny import make_model, make_templated_tokenizer

QATAR = {
    "task": "retrieval",
    "question": "What is the capital of the country that hosted the 2022 FIFA World Cup?",
    "evidence": [
        "The 2022 FIFA World Cup was hosted by Qatar.",
        "Doha is the capital of Qatar.",
        "Dubai is the largest city in the United Arab Emirates.",
    ],
    "gold": "Doha",
}
CHAIN = (
    "(1) The 2022 FIFA World Cup was hosted by Qatar. (2) The capital of Qatar is {0}."
    " (3) Therefore the answer is {0}.\nA: {0}"
)
ENTAILED, NEUTRAL, REFUTED = Inference(0.8, 0.1, 0.1), Inference(0.2, 0.5, 0.3), Inference(0.0, 0.1, 0.9)


def test_steps_are_the_sentences_before_the_answer():
    text = "Step 1: Mr. J. Doe pays 2 * 1.5 = <<2*1.5=3>>3. He leaves.\n\n2) Done\n- \nA: 3"
    assert [step.text for step in split_steps(text)] == ["Mr. J. Doe pays 2 * 1.5 = 3.", "He leaves.", "Done"]
    assert [counterfactual(s) for s in ("2 * 3 = 6.", "It is not far.", "It is far.", "He ran.")] == [
        "2 * 3 = 13.",
        "It is far.",
        "It is not far.",
        "It is not true that He ran.",
    ]


def test_bm25_keeps_five_and_ranks_a_rare_term_first():
    index = Index([*(f"river town {n}" for n in range(7)), "river Ouse", "river Ouse", "mountain", "the", ""])
    found = index.search("The river Ouse")
    assert (len(found), found[0], found.count("river Ouse")) == (5, "river Ouse", 1)
    assert index.search("the desert") == index.search("") == Index([]).search("river") == []


def test_all_seven_channels_by_hand():
    step, batches = "Doha is big and Doha has oil", []
    verdicts = {
        ("Doha one", step): ENTAILED,
        ("Doha two", step): ENTAILED,
        ("Doha one", "Doha is big"): ENTAILED,
        ("Why? Doha is", step): ENTAILED,
        **{(f"Doha {n}", "Doha is not big and Doha has oil"): REFUTED for n in ("one", "two")},
    }

    def infer(pairs):
        batches.append(pairs)
        return [verdicts.get(pair, NEUTRAL) for pair in pairs]

    question = read_question(
        {"task": "retrieval", "question": "Why?", "evidence": ["Doha one", "Doha two", "Doha three"]}, "q"
    )
    [[_, trace], _] = StepScorer(infer, WEIGHTS)([question] * 2, [f"Doha is\n{step}"] * 2, [[0.1, 0.5]] * 2)
    expected = {
        "logic": 1,
        "fact": 1,
        "information": 4 / 6,  # big, and, has and oil are new; Doha and is are not
        "triangulation": 2 / 3,
        "calibration": 1 - 0.3,
        "adversarial": 0.5,  # the third passage is neutral on the negation
        "minimality": 0.9,
    }
    assert trace.channels == pytest.approx(expected)
    assert trace.reward == pytest.approx(0.2 + 0.2 + 0.1 * 4 / 6 + 0.15 * 2 / 3 + 0.07 + 0.075 + 0.09)
    assert trace.unsupported_claims == ["Doha has oil"]
    assert [len(batch) for batch in batches] == [len(set(batches[0]))]


@pytest.mark.parametrize(
    ("logic", "fact", "drop", "reward"),
    [
        (0.5, 0.5, [], 0.8),
        (1, 0.49, [], 0.49),
        (0.1, 0.3, [], 0.1),
        (0, 0.5, ["logic"], 0.7 / 0.8),
        (0, 0, ["fact", "logic"], 1),
    ],
)
def test_the_gate_and_dropped_channels(logic, fact, drop, reward):
    assert gate({**dict.fromkeys(WEIGHTS, 1.0), "logic": logic, "fact": fact}, kept_weights(drop))[2] == pytest.approx(
        reward
    )


def traced(values, best_nli=0.0):
    channels = dict(zip(WEIGHTS, values, strict=True))
    return StepTrace("", channels, *gate(channels, WEIGHTS), best_nli, (), None, (), None)


@given(st.lists(st.lists(st.floats(0, 1), min_size=7, max_size=7), min_size=2, max_size=9))
def test_equation_5_holds_and_no_channel_makes_up_for_a_closed_gate(rows):
    steps = [traced(row) for row in rows]
    parts = variance_parts(steps, WEIGHTS)
    assert parts["own"] + parts["cross"] == pytest.approx(parts["weighted"], abs=1e-12)
    assert all(
        0 <= s.reward <= 1 and (min(row[:2]) >= 0.5 or s.reward == min(row[:2]))
        for s, row in zip(steps, rows, strict=True)
    )


def test_conflation_and_unsupported_rates_by_hand():
    steps = [
        traced([1, 0, 1, 1, 1, 1, 1], -1),
        traced([0, 0, 0, 0, 0, 0, 0], -1),
        traced([1] * 7, 1),
        traced([1, 0.5, *[1] * 5]),
    ]
    found = conflation(steps, eta=-0.8, delta=0.75)
    assert (found["unsupported_rate"], found["conflation_rate"]) == (0.5, {"logic": 0.25, "weighted": 0.25, "gated": 0})


def test_confidence_is_the_geometric_mean_over_a_steps_tokens():
    tokenizer, text = make_templated_tokenizer("qwen2_5"), "ab\ncde\nA: 1"
    model, question = make_model(vocab_size=len(tokenizer), max_position_embeddings=8192), read_question(QATAR, "q")
    prompt = tokenizer.apply_chat_template(worked_prompt(question), add_generation_prompt=True)["input_ids"]
    ids = torch.tensor(prompt + tokenizer.encode(text, add_special_tokens=False))
    log_probs = (
        model(input_ids=ids[None])
        .logits[0, :-1]
        .log_softmax(-1)
        .gather(1, ids[1:, None])[len(prompt) - 1 :, 0]
        .tolist()
    )
    expected = [math.exp(sum(log_probs[:2]) / 2), math.exp(sum(log_probs[3:6]) / 3)]
    assert step_confidences(LocalModel(model, tokenizer), question, [text, ""]) == [
        pytest.approx(expected, rel=1e-4),
        [],
    ]


def test_the_baselines_and_the_total_by_hand(monkeypatch):
    monkeypatch.setattr("silr_rl.answers.nli.Nli", lambda *_: lambda pairs: [NEUTRAL] * len(pairs))
    texts = ["It is Doha.\nA: Doha", "Doha", "It is Oman.\nA: Oman", "", "So.\n" * 64]
    record = [dataset_row(read_question(QATAR, "q"))["record"]] * len(texts)
    rewards = {name: reward_func(name)(texts, record=record) for name in ("outcome", "plain", "process")}
    assert rewards == {"outcome": [3, 3, 0, 0, 0], "plain": [3.5, 3, 0.5, 0, 0], "process": [4, 3.5, 1, 0, 0.25]}
    only_gate = reward_func("RA-MSD-minimality-information-triangulation-calibration-adversarial")
    assert only_gate(texts, record=record) == rewards["process"]
    assert only_gate.__name__ == "ra_msd-information-triangulation-calibration-adversarial-minimality"
    with pytest.raises(InputError, match="needs the policy's model"):
        reward_func("ra_msd")


def test_the_certificate_outranks_any_reward():
    question = read_question({**QATAR, "gold": "Oman"}, "q")
    texts = ["So.\nA: Oman", "So.\nA: Dubai", "Doha", "So.\nA: Doha", "Iran"]
    assert certificate_ranks(CompletionScorer(get_arm("plain"), Grading())([question] * 5, texts)).tolist() == [
        0.25,
        0.5,
        0.75,
        1,
        0,
    ]
    sums = ["3 * 4 = 12\nA: 12", "3 * 4 = 13\nA: 13", "3 * 4 = 12\nA: 7"]
    question = read_question({"task": "arithmetic", "question": "?"}, "q")
    assert [s.certified for s in CompletionScorer(get_arm("plain"), Grading())([question] * 3, sums)] == [
        True,
        False,
        False,
    ]


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_real_model_gates_dubai_and_not_doha(silr, tmp_path):
    pool = write_lines(tmp_path / "p.jsonl", [{**QATAR, "candidates": [CHAIN.format("Dubai"), CHAIN.format("Doha")]}])
    result = json.loads(silr("answers", "score", pool, "--json", "--out", tmp_path / "r.json").out)
    false, true = (candidate["steps"] for candidate in result["candidates"])
    assert ("fact" in false[1]["gated_by"], false[1]["reward"]) == (True, 0)
    assert [step["gated_by"] for step in (false[0], *true)] == [[]] * 4
    assert (true[1]["channels"]["fact"], true[1]["passages"][0]) == (1, ["Doha is the capital of Qatar.", 1])
    assert (result["unsupported_rate"], "calibration" in result["weights"]) == (pytest.approx(1 / 6), False)
    assert silr("report", tmp_path / "r.json").code == 0
    assert "closed by" in (tmp_path / "r.html").read_text()
    soft = score_steps(pool, nli_score="difference", drop="logic")["candidates"][0]["steps"][1]
    assert (soft["gated_by"], 0 < soft["reward"] < 0.5) == (["fact"], True)


@pytest.mark.slow
@pytest.mark.pretrained
def test_batching_changes_no_inference():
    nli = Nli(NLI_MODEL)
    pairs = [(passage * (1 + n), "The capital of Qatar is Dubai.") for n, passage in enumerate(QATAR["evidence"])]
    assert nli(pairs) == [pytest.approx(nli([pair])[0], abs=1e-4) for pair in pairs]
