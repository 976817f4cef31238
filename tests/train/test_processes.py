"""Two real processes on the CPU. Those that accelerate itself starts are in test_sharded.py and test_scripts.py."""

import json

import pytest

from silr_rl import evaluate
from tests.launching import assignments, run_forked
from tests.support import ROOT, no_warm_start, read_lines
from tests.train.by_hand import check_step, one_step, standardized
from tests.train.spy import by_prompt


def train_on_two(settings, folder):
    arguments = ("train", "--out", "run", "--json", *assignments({**settings, "grpo.use_cpu": True}))
    summary = json.loads(run_forked(ROOT / "tests" / "train" / "spy.py", folder, *arguments, cwd=folder, processes=2))
    ranks = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]
    assert [rank["world_size"] for rank in ranks] == [2, 2]
    assert ranks[0]["weights"] == ranks[1]["weights"]
    assert ranks[0]["samples"] != ranks[1]["samples"]
    return summary, ranks


@pytest.mark.slow
def test_step_credit_with_a_group_that_straddles_the_processes(quick, finished_run, tmp_path):
    # Three groups of eight, twelve samples on each process. Forty scenarios make two blocks of the evaluation.
    settings = {**quick, "grpo.per_device_train_batch_size": 12, "eval.suite": "anm:dev", "eval.limit": 40}
    summary, ranks = train_on_two({**settings, "eval.baselines": ["rule"]}, tmp_path)
    rewards = [line["reward"] for line in read_lines(tmp_path / "run" / "steps.jsonl")]
    expected = [value for first in range(0, 6 * 24, 8) for value in standardized(rewards[first : first + 8])]
    used = [value for step in range(6) for rank in ranks for value in rank["advantages"][step]]
    assert used == pytest.approx(expected, abs=5e-3)  # in a tied group, TRL divides float32 rounding by 1e-4
    assert {path.name for path in (tmp_path / "run").iterdir()} == {path.name for path in finished_run.iterdir()}
    assert len(read_lines(tmp_path / "run" / "metrics.jsonl")) == 6
    alone = evaluate(tmp_path / "run", "anm:dev", limit=40)
    assert {**alone.summary, "policy": "run/adapter"} == summary["ungated"]["trained"]
    assert list(alone.traces()) == read_lines(tmp_path / "run" / "traces" / "trained.jsonl")


@pytest.mark.slow
def test_episode_credit_gives_the_gradient_of_one_process(quick, finished_run, tmp_path):
    # Three groups of four, six episodes on each process, in two micro-batches.
    batch = {"grpo.per_device_train_batch_size": 3, "grpo.gradient_accumulation_steps": 2}
    settings = {
        **no_warm_start(quick),
        **one_step("episode_step"),
        **batch,
        "credit": "episode_step",
        "eval.baselines": ["rule"],
        "warm_start.adapter": finished_run / "warm",
    }
    _, ranks = train_on_two(settings, tmp_path)
    check_step(tmp_path / "run", quick["model"], "episode_step", by_prompt(*ranks))


@pytest.mark.slow
def test_a_sampled_evaluation_is_the_same_in_shards(finished_run, tmp_path):
    options = ("--policy", finished_run, "--suite", "anm:dev", "--limit", 34, "--temperature", 1, "--max-steps", 2)
    printed = run_forked(ROOT / "eval" / "evaluate.py", *options, "--out", "out", "--json", cwd=tmp_path, processes=2)
    alone = evaluate(finished_run, "anm:dev", limit=34, temperature=1.0, max_steps=2)
    assert json.loads(printed) == alone.summary
    assert read_lines(tmp_path / "out" / "traces.jsonl") == list(alone.traces())
