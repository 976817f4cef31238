"""An option that would be ignored is refused by name."""

import pytest

from silr_rl import InputError, evaluate, load_policy


@pytest.mark.parametrize(
    "line",
    [
        "eval --policy random --prefer first",
        "eval --policy random --prefer majority",
        "eval --policy random --best-of 1 --prefer geometric",
        "eval --policy random --timeout 5",
        "eval --policy rule --retries 4",
        "eval --policy greedy:count --concurrency 2",
        "eval --policy planner --temperature 1",
        "eval --policy blind --max-tokens 9",
        "eval --policy opf --prompt json",
        "eval --policy random --thinking",
        "answers select pool.jsonl --judge model/ --retries 4",
        "eval --policy model/ --timeout 5",
        "eval --policy model/ --api-key-env KEY",
        "operate --policy planner --ticks 1 --temperature 1",
        "plans ladder routes.json --retries 4",
        "plans optimise routes.json --model mine",
        "plans coauthor routes.json --timeout 5",
        "plans type routes.json --policy model/ --out typed.jsonl --concurrency 2",
    ],
)
def test_an_idle_flag_is_refused(silr, tmp_path, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    done = silr(*line.split(), *(["--limit", 1] if line.startswith("eval") else []))
    assert done.code == 2
    assert f"--{line.rpartition('--')[2].split()[0]} has no effect" in done.err


@pytest.mark.parametrize("idle", [{"prefer": "first"}, {"timeout": 5}, {"temperature": 1}])
def test_an_idle_argument_is_refused(idle):
    with pytest.raises(InputError, match="no effect"):
        evaluate("random", "paper24", limit=1, **idle)


def test_an_endpoints_options_are_refused_before_a_local_model_loads(tmp_path):
    with pytest.raises(InputError, match="--retries has no effect"):
        load_policy(tmp_path, retries=0)
