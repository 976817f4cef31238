"""Questions in `silr train` and `silr compare`, on tiny models."""

import json
import shutil
from statistics import fmean

import pytest

from silr_rl import InputError, compare_rewards, dry_run, export_model, load_config, run_training, write_report
from silr_rl.store.runs import weights_digest
from tests.launching import assignments, run_forked
from tests.support import ROOT, read_lines, write_lines
from tests.tiny import save_nli


@pytest.fixture(scope="module")
def settings(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    sums = [{"question": f"{n} + 1", "answer": f"wind {n} + 1 = {n + 1}\n#### {n + 1}"} for n in range(9)]
    return {
        "task": "answers",
        "model": tiny_model,
        "dtype": "float32",
        "suite": str(write_lines(folder / "train.jsonl", sums[:6])),
        "eval.suite": str(write_lines(folder / "test.jsonl", sums[6:])),
        "reward": "ra_msd",
        "answers.nli": save_nli(folder / "nli"),
        "grpo.max_steps": 4,
        "grpo.max_completion_length": 8,
        "grpo.learning_rate": 1e-2,
        "grpo.save_steps": 2,
    }


@pytest.fixture(scope="module")
def compared(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    return folder, compare_rewards(
        load_config(overrides=settings), ["ra_msd", "plain", "ra_msd-logic"], seeds=1, out=folder
    )


@pytest.mark.slow
def test_a_run_logs_each_step_and_moves_its_weights(compared):
    run = compared[0] / "ra_msd-seed0"
    samples, metrics = read_lines(run / "samples.jsonl"), read_lines(run / "metrics.jsonl")
    assert len(samples) == 4 * 8
    assert metrics[0]["reward"] == pytest.approx(fmean(sample["reward"] for sample in samples[:8]))
    for sample in samples:
        mean = fmean([step["reward"] for step in sample["steps"]] or [0])
        assert sample["reward"] == pytest.approx(3 * sample["correct"] + 0.5 * sample["formatted"] + mean)
    assert {len(step["channels"]) for sample in samples for step in sample["steps"]} == {7}
    assert weights_digest(run / "adapter") != weights_digest(run / "warm")


@pytest.mark.slow
def test_the_comparison_its_report_and_an_export(compared, tmp_path):
    folder, result = compared
    assert (set(result["arms"]), result["gate"], result["held_out"]) == (
        {"ra_msd", "plain", "ra_msd-logic"},
        None,
        True,
    )
    traces = read_lines(folder / "plain-seed0" / "traces" / "trained.jsonl")
    assert result["arms"]["plain"]["ungated"]["accuracy"] == fmean(trace["correct"] for trace in traces)
    page = write_report([folder, folder / "ra_msd-seed0"], tmp_path / "page.html").read_text()
    assert ("accuracy (95% interval)" in page, "Greedy answers" in page) == (True, True)
    assert "answer questions" in (export_model(folder / "plain-seed0", tmp_path / "model") / "README.md").read_text()


@pytest.mark.slow
def test_a_resumed_run_ends_as_the_whole_one_did(compared, tmp_path):
    whole, cut = compared[0] / "ra_msd-seed0", tmp_path / "cut"
    shutil.copytree(whole, cut, ignore=shutil.ignore_patterns("checkpoint-4", "adapter", "summary.json", "traces"))
    run_training(out=cut, resume=True)
    assert weights_digest(cut / "adapter") == weights_digest(whole / "adapter")
    assert read_lines(cut / "samples.jsonl") == read_lines(whole / "samples.jsonl")


def test_the_default_reward_needs_no_nli_model(settings, tmp_path):
    default = {key: value for key, value in settings.items() if key not in ("reward", "answers.nli")}
    run_training(load_config(overrides=default), out=(whole := tmp_path / "whole"))
    assert "channels/coverage" in read_lines(whole / "metrics.jsonl")[0]


@pytest.mark.slow
def test_certificate_ranks_in_two_processes(settings, tmp_path):
    straddling = {"advantage": "lexicographic", "grpo.per_device_train_batch_size": 2, "grpo.max_steps": 2}
    script = (ROOT / "train" / "train.py", "--out", "run", "--json", *assignments({**settings, **straddling}))
    assert json.loads(run_forked(*script, cwd=tmp_path, processes=2))["ungated"]["trained"]["questions"] == 3
    assert [line["reward"] for line in read_lines(tmp_path / "run" / "metrics.jsonl")][:2] == pytest.approx([0.5, 0.5])
    assert len(read_lines(tmp_path / "run" / "samples.jsonl")) == 2 * 4


@pytest.mark.slow
def test_the_plain_trainer_script(settings, tmp_path):
    arguments = (settings["suite"], settings["model"], 1, settings["answers.nli"])
    assert "channels/calibration" in run_forked(ROOT / "rewards" / "plain_answers.py", *arguments, cwd=tmp_path)


@pytest.mark.parametrize("name", ["ra_msd.yaml", "ra_msd_cpu.yaml"])
def test_the_shipped_configurations_pass_a_dry_run_that_shows_no_gold(settings, name):
    plan = dry_run(
        load_config(ROOT / "configs" / name, {key: settings[key] for key in ("model", "suite", "eval.suite")})
    )
    assert (plan["train_scenarios"], plan["config"]["reward"]) == (6, "ra_msd")
    assert plan["first_prompt"].endswith("Question: 0 + 1<end><start>assistant\n")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"task": "answers"}, "needs a `suite`"),
        ({"task": "answers", "suite": "q", "credit": "episode"}, "credit has no effect"),
        ({"task": "answers", "suite": "q", "reward": "geometric"}, "unknown reward for answers"),
        ({"task": "answers", "suite": "q", "reward": "ra_msd-facts"}, "did you mean 'fact'"),
        ({"answers.corpus": "c.txt"}, "answers has no effect"),
    ],
)
def test_keys_that_do_not_fit_the_task_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=overrides)
