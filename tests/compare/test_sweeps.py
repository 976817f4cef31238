"""Sweeps of a setting, and runs side by side, with the numeric policy."""

import json

import pytest

from silr_rl import InputError, compare_rewards, load_config, run_training
from silr_rl.compare.sweeps import parse_sweep, variants
from tests.launching import assignments
from tests.support import WINDY, write_lines

NUMERIC = {"policy": "numeric", "suite": "paper24", "eval.limit": 3, "numeric.hidden": [8], "grpo.max_steps": 4}
NUMERIC |= {"grpo.per_device_train_batch_size": 32, "grpo.logging_steps": 2, "grpo.warmup_steps": 0}


def weights(run):
    return (run / "adapter" / "adapter_model.safetensors").read_bytes()


@pytest.mark.slow
def test_a_sweep_on_two_workers_trains_what_single_runs_do_and_can_be_extended(silr, tmp_path):
    (mine := tmp_path / "mine.py").write_text("def f(step):\n    print('noise')\n    return float(step.safe)\n")
    options = [*assignments({**NUMERIC, "reward": f"{mine}:f"}), "--seeds", 2, "--out", out := tmp_path / "out"]
    result = json.loads(silr("compare", *options, "--vary", "horizon=1,8", "--jobs", 2, "--json").out)
    assert list(result["arms"]) == ["f horizon=1", "f horizon=8"]
    assert "No arm is shown to beat `blind`" in result["warnings"][-1]
    assert "<svg" in (out / "learning_curves.svg").read_text()

    run_training(load_config(overrides={**NUMERIC, "reward": f"{mine}:f", "horizon": 1, "seed": 1}), tmp_path / "one")
    assert weights(tmp_path / "one") == weights(out / "f-horizon=1-seed1") != weights(out / "f-horizon=8-seed1")

    written = (out / "f-horizon=1-seed0" / "summary.json").stat().st_mtime_ns
    assert "f horizon=2 − f horizon=8" in silr("compare", *options, "--vary", "Horizon = 1, 2, 8", "--jobs", 1).out
    assert (out / "f-horizon=1-seed0" / "summary.json").stat().st_mtime_ns == written


@pytest.mark.slow
def test_each_value_of_a_language_models_setting_gets_its_own_warm_start(quick, tmp_path):
    config = load_config(overrides={**quick, "grpo.max_steps": 1, "warm_start.steps": 1, "eval.limit": 1})
    result = compare_rewards(config, vary={"lora.r": [2, 4]}, seeds=1, out=tmp_path, gated=False)
    ranks = [
        json.loads((tmp_path / arm["runs"][0] / "warm" / "adapter_config.json").read_text())["r"]
        for arm in result["arms"].values()
    ]
    assert ranks == [2, 4]


def test_values_are_read_as_yaml_and_defaults_follow_them():
    sweep = parse_sweep(["prompt=compact,json", "lora.target_modules=[q_proj],[q_proj, v_proj]"])
    found = [
        (c.prompt, c.grpo["max_completion_length"], len(c.lora["target_modules"]))
        for c in (variant.learner for variant in variants(load_config(), sweep).values())
    ]
    assert found == [("compact", 16, 1), ("compact", 16, 2), ("json", 96, 1), ("json", 96, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizon", "give the values too"),
        ("horizon=4", "at least two"),
        ("horizn=4,8", "did you mean 'horizon'"),
        ("horizon=4,4.0", "same configuration"),
        ("horizon=4,0", "horizon=0"),
        ("discount=0.5,0.9", "no effect"),
        ("seed=1,2", "use --seeds"),
        ("suite=paper24,anm:dev", "different scenarios"),
    ],
)
def test_a_sweep_that_cannot_work_claims_no_folder(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        compare_rewards(load_config(overrides=NUMERIC), vary=parse_sweep([text]), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_figures_from_a_dev_split_say_so(silr, tmp_path):
    rows = [{**WINDY, "id": split, "split": split, "soc_mwh": {"6": n}} for n, split in enumerate(("train", "dev"))]
    options = assignments({**NUMERIC, "suite": write_lines(tmp_path / "own.jsonl", rows)})
    trained = silr("train", *options, "--out", tmp_path / "run")
    compared = silr(
        "compare", *options, "--rewards", "count,scalar", "--seeds", 1, "--jobs", 1, "--out", tmp_path / "c"
    )
    assert "has no test split" in trained.err
    assert all("the dev split, NOT a test split" in result.out for result in (trained, compared))
