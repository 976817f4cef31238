"""The top-level scripts, run as a user would run them."""

import json
import runpy
import sys

import pytest
from safetensors.torch import load_file

from tests.launching import assignments, launcher, run
from tests.support import ROOT, STEP_CASES, read_lines


@pytest.mark.slow
def test_the_plain_trainer_script(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(tiny_model), "2"])
    trainer = runpy.run_path(str(ROOT / "rewards" / "plain_grpo.py"))["trainer"]
    assert [line["step"] for line in trainer.state.log_history if "rewards/geometric/mean" in line] == [1, 2]
    [adapter] = tmp_path.glob("runs/*/adapter_model.safetensors")
    assert any("lora_A" in name for name in load_file(adapter))


def test_the_custom_reward_script(silr):
    reward = f"{ROOT}/rewards/custom_reward.py:worst_first"
    results = json.loads(silr("score", STEP_CASES, "--reward", reward, "--json").out)
    progress = [result for result in results if result["verdict"] == "SAFE_PROGRESS"]
    assert len({result["rewards"]["worst_first"] for result in progress}) > 10
    assert (
        json.loads(silr("eval", "--policy", f"greedy:{reward}", "--suite", "paper24", "--json").out)["recovered"] == 24
    )


@pytest.mark.slow
def test_the_training_script_through_accelerate_launch(quick, tmp_path):
    brief = {**quick, "grpo.max_steps": 2, "eval.limit": 1, "warm_start.steps": 3, "grpo.use_cpu": True}
    script = (ROOT / "train" / "train.py", "--out", "run", "--json", *assignments(brief))
    assert json.loads(run(*launcher(2), *script, cwd=tmp_path))["steps"] == 2
    assert len(read_lines(tmp_path / "run" / "steps.jsonl")) == 2 * 2 * 24


@pytest.mark.slow
def test_lexicographic_ranks_of_a_group_that_straddles_two_processes(tmp_path):
    (tmp_path / "rank.py").write_text(
        """
import atexit
from pathlib import Path
from torch import distributed
from silr_rl import build_dataset, reward_func
from silr_rl.runtime.processes import join
atexit.register(lambda: Path(f"{rank}.open").write_text(str(distributed.is_initialized())))
rank = join().rank
texts = [["wind(30)", "?"], ["wind(0)", "solar(99)"]][rank]
callback = reward_func(advantage="lexicographic", num_generations=4)
Path(f"{rank}.json").write_text(str(callback(texts, state=[build_dataset("paper24")["state"][0]] * 2)))
"""
    )
    run(*launcher(2), "rank.py", cwd=tmp_path)
    ranks = [value for rank in (0, 1) for value in json.loads((tmp_path / f"{rank}.json").read_text())]
    assert ranks == pytest.approx([2 / 3, 1 / 6, 1, 1 / 6])
    # A group that is still open at the exit aborts the process now and then.
    assert [(tmp_path / f"{rank}.open").read_text() for rank in (0, 1)] == ["False", "False"]


@pytest.mark.slow
def test_the_analyses_script_gives_the_published_figures(tmp_path):
    measured = json.loads(run(ROOT / "eval" / "analyses.py", "saved", "gates-paper24", cwd=tmp_path))
    published = json.loads((ROOT / "eval" / "results" / "analyses.json").read_text())
    assert measured["gates-paper24"] == {**published["gates-paper24"], "format": 2}


@pytest.mark.slow
def test_the_baselines_script_gives_the_published_figures(tmp_path):
    measured = json.loads(run(ROOT / "eval" / "baselines.py", "--suites", "anm:test", "paper24", cwd=tmp_path))
    published = json.loads((ROOT / "eval" / "results" / "baselines.json").read_text())
    for suite in ("anm:test", "paper24"):
        for policy, report in published[suite].items():
            assert measured[suite][policy]["recovered"] == report["recovered"]


def test_the_script_that_collects_runs(finished_run, tmp_path):
    summary = json.loads((finished_run / "summary.json").read_text())
    collected = json.loads(run(ROOT / "eval" / "collect_runs.py", finished_run, cwd=tmp_path))[finished_run.name]
    assert collected["trained_minus"] == summary["trained_minus"]
    assert collected["ungated"]["blind"]["recovered"] == 3
