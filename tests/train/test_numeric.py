import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from silr_rl import (
    InputError,
    compare_rewards,
    evaluate,
    export_model,
    get_reward,
    load_config,
    read_steps,
    run_training,
    write_report,
)
from silr_rl.models.network import PolicyNetwork
from tests.adapters.test_gym import SERVICES
from tests.support import TERMS, read_lines, write_lines

SHORT = {"policy": "numeric", "suite": "paper24", "eval.limit": 2, "grpo": {"max_steps": 6, "logging_steps": 2}}


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numeric")
    settings = {"policy": "numeric", "eval.limit": 60, "dev": {"every": 40, "limit": 40}}
    run_training(load_config(overrides={**settings, "grpo": {"max_steps": 200, "save_steps": 40}}), folder)
    return folder


@pytest.mark.slow
def test_it_learns_to_beat_fixed_set_points(run):
    summary = json.loads((run / "summary.json").read_text())
    assert summary["held_out"]
    assert summary["trained_minus"]["untrained"]["p"] < 1e-4
    assert summary["trained_minus"]["blind"]["difference"] > 0
    assert evaluate(run / "adapter", "anm", limit=60).summary == summary["ungated"]["trained"]
    assert all(words in write_report(run).read_text() for words in ("dev_curves", "the best on anm:dev"))


@pytest.mark.slow
def test_logged_samples_score_again_as_they_were_paid(run):
    reward = get_reward("geometric", **TERMS)
    lines = read_lines(run / "steps.jsonl")
    assert {line["step"] for line in lines} == {50, 100, 150, 200}
    assert [reward(step) for step in read_steps(run)] == [line["reward"] for line in lines]


@pytest.mark.slow
def test_the_kept_policy_is_the_best_on_dev(run):
    curve = {
        m["step"]: (m["dev/recovery"], -m["dev/unsafe_steps"])
        for m in read_lines(run / "metrics.jsonl")
        if "dev/recovery" in m
    }
    best = max(curve, key=curve.get)
    assert [*curve] == [40, 80, 120, 160, 200]
    assert json.loads((run / "summary.json").read_text())["best"]["step"] == best
    torch.testing.assert_close(weights(run / "adapter"), weights(run / f"checkpoint-{best}"), rtol=0, atol=0)
    assert evaluate(run, "anm:dev", limit=40).summary["recovery"] == curve[best][0]


@pytest.mark.slow
@pytest.mark.parametrize("credit", ["step", "episode_step"])
def test_a_resumed_run_ends_as_an_uninterrupted_one(tmp_path, credit):
    run_training(
        load_config(
            overrides={**SHORT, "credit": credit, "grpo.save_steps": 3, "grpo.per_device_train_batch_size": 64}
        ),
        whole := tmp_path / "whole",
    )
    cut = shutil.copytree(whole, tmp_path / "cut", ignore=shutil.ignore_patterns("summary.json", "adapter", "*-6"))
    run_training(None, cut, resume=True)
    torch.testing.assert_close(weights(cut / "adapter"), weights(whole / "adapter"), rtol=0, atol=0)
    assert (cut / "steps.jsonl").read_text() == (whole / "steps.jsonl").read_text()
    assert any(not torch.equal(weights(whole / "warm")[name], w) for name, w in weights(whole / "adapter").items())


@pytest.mark.slow
def test_rewards_are_compared_on_a_users_domain(tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [SERVICES])
    result = compare_rewards(
        load_config(overrides={**SHORT, "suite": suite}), "geometric,count", seeds=1, out=tmp_path / "c"
    )
    assert ([*result["arms"]], [*result["baselines"]]) == (
        ["geometric", "count"],
        ["untrained", "blind", "random", "rule", "planner"],
    )


def test_probabilities_sum_to_one_over_the_legal_calls():
    torch.manual_seed(0)
    network = PolicyNetwork(4, [3, 1, 50], [8])
    torch.nn.init.normal_(network.head.weight, std=3)
    legal = torch.rand(200, 54) < 0.3
    legal[:, 20] = True
    log_probs = network(torch.randn(200, 4), legal)
    torch.testing.assert_close((log_probs.exp() * legal).sum(dim=1), torch.ones(200))
    assert legal[range(200), network.likeliest(log_probs)].all()


@pytest.mark.parametrize(
    "change",
    [{"model": "x/y"}, {"lora.r": 4}, {"warm_start.steps": 3}, {"prompt": "json"}, {"joint": True}, {"grpo.beta": 0.1}],
)
def test_a_language_models_key_is_refused(change):
    with pytest.raises(InputError, match=next(iter(change)).removesuffix(".r").removesuffix(".steps")):
        load_config(overrides={**SHORT, **change})


@pytest.mark.slow
def test_its_record_reads_back_and_other_misuse_is_named(run, silr, tmp_path):
    config = load_config(overrides={**SHORT, "refusal_slope": 0})
    assert load_config(overrides={k: v for k, v in config.record().items() if k != "format"}) == config
    assert "trainable parameters" in silr("train", "--set", "policy=numeric", "--dry-run").out
    for attempt, message in [
        (lambda: load_config(overrides={"numeric.hidden": [8]}), "numeric has no effect"),
        (lambda: load_config(overrides={**SHORT, "grpo.logging_steps": 0.5}), "whole number"),
        (lambda: export_model(run, tmp_path / "out"), "no language model"),
        (lambda: evaluate(run, "city", limit=1), "missing actuators: battery, solar, wind"),
        (lambda: evaluate(run, "anm", prompt="json"), "only a temperature"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
