import json
import shutil
from statistics import fmean

import pytest

from silr_rl import InputError, compare_rewards, compare_runs, evaluate, get_reward, load_config
from silr_rl.compare import experiment
from silr_rl.report.contents.comparison import blocks
from tests.support import edit_json, read_lines

RUNS = [f"{arm}-seed{seed}" for seed in (0, 1) for arm in ("geometric", "count")]


def weights(folder):
    return (folder / "adapter_model.safetensors").read_bytes()


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copied(comparison, tmp_path):
    return shutil.copytree(comparison, tmp_path / "copy")


def test_every_run_starts_from_the_one_warm_start_and_goes_its_own_way(comparison):
    assert {weights(comparison / run / "warm") for run in RUNS} == {weights(comparison / "warm")}
    assert len({weights(comparison / run / "adapter") for run in RUNS}) == 4
    geometric, count, other_seed = (
        [row["completion"] for row in read_lines(comparison / run / "steps.jsonl") if row["step"] == 1]
        for run in RUNS[:3]
    )
    assert geometric == count != other_seed  # arms are paired: one seed gives them the same first samples


def test_the_figures_are_those_of_eval(comparison):
    result = json.loads((comparison / "comparison.json").read_text())
    for condition, gate in (("ungated", "none"), ("gated", "structured")):
        rates = {}
        for arm, found in result["arms"].items():
            fresh = [evaluate(comparison / run, "paper24", gate=gate, limit=3).summary for run in found["runs"]]
            rates[arm] = fmean(summary["recovery"] for summary in fresh)
            assert found[condition]["by_seed"] == [summary["recovery"] for summary in fresh]
            assert found[condition]["mean_steps"] == fmean(summary["mean_steps"] for summary in fresh)
        [pair] = result["differences"][condition]
        assert pair["difference"] == pytest.approx(rates["geometric"] - rates["count"])
        assert not pair["separated"]
    last = comparison / RUNS[-1]  # its baselines were copied from the first run
    warm = json.loads((last / "summary.json").read_text())["ungated"]["warm"]
    assert warm == evaluate(last / "warm", "paper24", limit=3, seed=1).summary


def test_a_restart_in_another_place_does_only_what_is_left(comparison, copied):
    for name in ("adapter", "checkpoint-6", "traces"):
        shutil.rmtree(copied / RUNS[2] / name)
    (copied / RUNS[2] / "summary.json").unlink()
    shutil.rmtree(copied / RUNS[3])
    before = contents(copied / RUNS[0]) | contents(copied / RUNS[1]) | contents(copied / "gated")
    result = compare_rewards(None, "geometric,count", seeds=2, out=copied)  # with the stored settings
    assert before == contents(copied / RUNS[0]) | contents(copied / RUNS[1]) | contents(copied / "gated")
    assert [weights(copied / run / "adapter") for run in RUNS] == [weights(comparison / r / "adapter") for r in RUNS]
    assert result == {**json.loads((comparison / "comparison.json").read_text()), "folder": str(copied)}


def test_an_arm_can_be_added_and_one_seed_separates_nothing(copied, quick):
    def twin(step):
        return get_reward("count")(step)

    result = compare_rewards(load_config(overrides=quick), ["count", twin], seeds=1, out=copied, gated=False)
    assert weights(copied / "twin-seed0" / "adapter") == weights(copied / "count-seed0" / "adapter")
    assert "One seed cannot separate arms" in str(list(blocks(result)))


def test_bad_input_claims_no_folder_and_changes_none(copied, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "complete_runs", lambda *_: pytest.fail("began to train"))
    config, before = load_config(overrides=quick), contents(copied)
    with pytest.raises(InputError, match=r"grpo\.max_steps was 6 and is now 7"):
        compare_rewards(load_config(overrides={**quick, "grpo.max_steps": 7}), out=copied)
    with pytest.raises(InputError, match="already exists"):
        compare_rewards(config, out=copied / RUNS[0])
    assert contents(copied) == before
    for settings, rewards, message in [
        (quick, ["count"], "at least two"),
        (quick, ["count", lambda step: None], "returned None"),
        ({**quick, "lora.target_modules": ["nope"]}, ["count", "scalar"], "unknown module"),
    ]:
        with pytest.raises(InputError, match=message):
            compare_rewards(load_config(overrides=settings), rewards, out=tmp_path / "new")
        assert not list((tmp_path / "new").glob("*"))


def test_finished_runs_are_compared_and_only_read(comparison, silr, tmp_path):
    before = contents(comparison)
    result = silr("compare", *(comparison / run for run in RUNS), "--out", tmp_path / "out")
    assert "the data cannot separate them" in result.out
    assert "stall guard on" in result.out
    again, first = (json.loads((folder / "comparison.json").read_text()) for folder in (tmp_path / "out", comparison))
    assert again["differences"] == first["differences"]
    assert contents(comparison) == before
    assert "another comparison" in silr("compare", *(comparison / r for r in RUNS[:2]), "--out", tmp_path / "out").err


def test_a_clear_lead_is_named(copied, tmp_path):
    for run in RUNS:
        won = 38 if run.startswith("count") else 2
        outcomes = {str(n): "recovered" if n < won else "out_of_steps" for n in range(40)}
        edit_json(copied / run / "summary.json", "ungated.trained.outcomes", outcomes)
        edit_json(copied / run / "summary.json", "ungated.blind.outcomes", dict.fromkeys(outcomes, "out_of_steps"))
    [pair] = compare_runs(copied, tmp_path / "out", gated=False)["differences"]["ungated"]
    assert (pair["better"], abs(pair["difference"])) == ("count", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("file", "key", "value", "message"),
    [
        ("run_config.json", "grpo.learning_rate", 1.0, "grpo.learning_rate is 0.0003 in one and 1.0 in the other"),
        ("run_config.json", "stall_guard", False, "--vary stall_guard"),
        ("run_config.json", "model", "other/model", "model is"),
        ("run_config.json", "seed", 0, "same arm with the same seed"),
        ("run_config.json", "seed", 7, r"count has \[0, 7\]"),
        ("versions.json", "suites.eval.sha256", "edited", "evaluated on different scenarios"),
        ("versions.json", "suites.train.sha256", "edited", "suite is paper24"),
        ("versions.json", "suites", None, "damaged: suites"),
        ("versions.json", "dtype", "bfloat16", "dtype is"),
        ("summary.json", "format", 3, "upgrade"),
    ],
)
def test_runs_that_are_not_comparable_are_refused(copied, tmp_path, file, key, value, message):
    edit_json(copied / RUNS[3] / file, key, value)
    with pytest.raises(InputError, match=message):
        compare_runs(copied, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_difference_can_be_made_the_subject(copied, tmp_path):
    for key, value in {"reward": "geometric", "stall_guard": False}.items():
        edit_json(copied / RUNS[1] / "run_config.json", key, value)
    result = compare_runs([copied / run for run in RUNS[:2]], tmp_path / "out", vary=["stall_guard"], gated=False)
    assert list(result["arms"]) == ["geometric stall_guard=True", "geometric stall_guard=False"]
    (copied / RUNS[0] / "summary.json").unlink()
    with pytest.raises(InputError, match="has not finished"):
        compare_runs(copied, tmp_path / "other")
