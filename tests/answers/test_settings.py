"""The defaults of a run on questions, and the settings that would have no effect."""

import pytest

from silr_rl import InputError, load_config
from silr_rl.answers import reward_func, select_answers
from silr_rl.train.assembly import Training
from tests.support import write_lines

SUM = {"task": "arithmetic", "question": "3 + 4?", "gold": "7", "candidates": ["3 + 4 = 7\nA: 7"]}
CAPITAL = {"task": "retrieval", "question": "Where?", "gold": "Doha", "candidates": ["Doha"], "evidence": ["Doha."]}


@pytest.fixture(autouse=True)
def pools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "sums.jsonl", [{**SUM, "question": f"{n} + 4?"} for n in range(20)])
    write_lines(tmp_path / "places.jsonl", [CAPITAL])


def config(suite, **keys):
    return load_config(overrides={"task": "answers", "suite": suite, **keys})


@pytest.mark.parametrize(
    "line",
    [
        "select sums.jsonl --model mine",
        "select sums.jsonl --judge org/model --retries 1",
        "select sums.jsonl --certificate substring",
        "select sums.jsonl --normalisation hotpotqa",
        "select places.jsonl --tolerance 0.1",
        *(f"pool sums.jsonl --out new.jsonl {flag}" for flag in ("--samples 2", "--seed 1", "--max-tokens 9")),
        "pool sums.jsonl --out new.jsonl --policy org/model --temperature 0 --top-p 0.5",
        "score sums.jsonl --nli org/model",
        "score sums.jsonl --policy org/model",
        "score places.jsonl --corpus sums.jsonl",
        "score places.jsonl --drop calibration --policy org/model",
        "score places.jsonl --drop fact,triangulation,adversarial,minimality --eta -0.5",
    ],
)
def test_a_flag_without_an_effect_is_refused(silr, tmp_path, line):
    result = silr("answers", *line.split())
    assert (result.code, f"{line.split()[-2]} has no effect" in result.err) == (2, True)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("suite", "reward", "key", "value"),
    [
        ("sums.jsonl", "outcome", "nli", "org/model"),
        ("sums.jsonl", "plain", "nli_score", "difference"),
        ("sums.jsonl", "verified", "corpus", "sums.jsonl"),
        ("sums.jsonl", "process", "corpus", "sums.jsonl"),
        ("places.jsonl", "ra_msd", "corpus", "sums.jsonl"),
        ("sums.jsonl", "plain", "normalisation", "hotpotqa"),
        ("places.jsonl", "plain", "tolerance", 0.1),
    ],
)
def test_a_key_without_an_effect_is_refused(suite, reward, key, value):
    with pytest.raises(InputError, match=f"answers.{key} has no effect"):
        config(suite, reward=reward, **{f"answers.{key}": value})


def test_the_nli_model_is_refused_only_where_no_reward_reads_it():
    named = {"answers.nli": "org/model"}
    for accepted in (config("sums.jsonl", reward="process", **named), config("places.jsonl", **named)):
        assert Training(accepted).task.settings.answers.nli == "org/model"
    with pytest.raises(InputError, match="nli has no effect on the reward verified"):
        Training(config("sums.jsonl", **named))
    with pytest.raises(InputError, match="nli has no effect"):
        reward_func("plain", nli="org/model")
    with pytest.raises(InputError, match="model has no effect"):
        select_answers("sums.jsonl", model="mine")


def test_a_run_is_not_evaluated_on_its_training_questions():
    task = Training(new := config("sums.jsonl")).task
    assert (new.task.reward, task.training.size, task.evaluation.size, task.held_out) == ("auto", 18, 2, True)
