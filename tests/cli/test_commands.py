import json
import subprocess
import sys

import pytest

from silr_rl import load_suite
from tests.support import STEP_CASES, WINDY, read_lines, write_lines


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "stride"), [("power-grid-model", 1), ("gym-anm", 5)])
def test_score_meets_the_reference_cases(silr, backend, stride, tmp_path):
    file = write_lines(tmp_path / "cases.jsonl", cases := read_lines(STEP_CASES)[::stride])
    results = [json.loads(line) for line in silr("score", file, "--backend", backend).out.splitlines()]
    assert len(results) == len(cases) == 150 // stride
    for result, expected in zip(results, (case["expected"] for case in cases), strict=True):
        assert result["verdict"] == expected["verdict"]
        for moment in ("before", "after"):
            assert result[moment].keys() == expected[moment].keys()
            for element, sigma in expected[moment].items():
                assert result[moment][element] == pytest.approx(sigma, abs=0.02 if "loading" in element else 1e-4)
        assert {arm: result["rewards"][arm] for arm in expected["rewards"]} == pytest.approx(
            expected["rewards"], abs=0.005
        )
        assert result["value"] == pytest.approx(expected["value"], abs=0.005)


def test_score_gives_any_action_a_verdict(silr, tmp_path):
    actions = ["wind(10)", "wind(40)", None, 7, {"name": "set_power", "arguments": {"device": 4, "p_mw": float("nan")}}]
    file = write_lines(tmp_path / "actions.jsonl", [{"scenario": WINDY, "action": action} for action in actions])
    results = json.loads(silr("score", file, "--reward", "verdict", "--stall-guard", "--json").out)
    assert [result["verdict"] for result in results] == ["SAFE_PROGRESS"] * 2 + ["ERROR"] * 3
    assert [result["rewards"] for result in results] == [{"verdict": 0.5}] + [{"verdict": -1}] * 4
    assert [result["value"] for result in results[1:]] == [0, None, None, None]


def test_mine_writes_the_same_suite_from_the_same_seed(silr, tmp_path):
    for name in ("a", "b"):
        result = silr("mine", "--out", tmp_path / name, "--seed", 5, "--train", 2, "--dev", 0, "--test", 3, "--json")
        assert json.loads(result.out)["sampled"]["multi-action"] == 5
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text()
    assert len(load_suite(f"{tmp_path}/a:test").scenarios) == 3


def test_eval_prints_json_and_writes_traces(silr, tmp_path):
    result = silr("eval", "--policy", "planner", "--suite", "paper24", "--json", "--traces", tmp_path / "traces.jsonl")
    summary = json.loads(result.out)
    assert [summary[key] for key in ("episodes", "recovered", "recovery", "gate")] == [24, 24, 1.0, "none"]
    assert summary["ci95"] == pytest.approx([0.862, 1], abs=1e-3)
    assert [trace["outcome"] for trace in read_lines(tmp_path / "traces.jsonl")] == ["recovered"] * 24


def test_eval_samples_from_a_model_by_seed(silr, tiny_model, tmp_path):
    def completions(name, seed):
        options = ("--limit", 2, "--max-steps", 1, "--temperature", 1, "--seed", seed, "--traces", tmp_path / name)
        assert "recovery" in silr("eval", "--policy", tiny_model, *options).out
        return [proposal["completion"] for trace in read_lines(tmp_path / name) for proposal in trace["proposals"]]

    assert completions("a", 0) == completions("b", 0) != completions("c", 1)


def test_train_prints_results_only_and_a_finished_run_resumes_to_its_summary(silr, quick, tmp_path):
    brief = {**quick, "grpo.max_steps": 2, "eval.limit": 1, "warm_start.steps": 3}
    settings = [word for key, value in brief.items() for word in ("--set", f"{key}={value}")]
    result = silr("train", *settings, "--out", tmp_path, "--json")
    assert json.loads(result.out) == json.loads((tmp_path / "summary.json").read_text())
    assert "not held out" in result.err
    table = silr("train", "--out", tmp_path, "--resume").out
    assert all(word in table for word in ("NOT held out", "base", "warm", "trained", "blind", "McNemar"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("eval", "--policy", "planer"), "did you mean 'planner'"),
        (("eval", "--policy", "./absent"), "no such folder"),
        (("eval", "--policy", "greedy:cont"), "did you mean 'count'"),
        (("eval", "--policy", "random", "--limit", "0"), "at least 1"),
        (("eval", "--policy", "random", "--temperature", "nan"), "temperature"),
        (("eval", "--policy", "random", "--traces", STEP_CASES), "already exists"),
        (("score", STEP_CASES, "--backend", "gym"), "unknown backend"),
        (("score", "absent.jsonl"), "absent.jsonl: cannot be read"),
        (("mine", "--out", STEP_CASES), "already exists"),
        (("mine", "anm-dull", "--out", "unused.jsonl"), "did you mean 'anm-dual'"),
        (("train", "--set", "sead=1"), "did you mean 'seed'"),
        (("train", "--resume"), "--out"),
    ],
)
def test_bad_input_exits_2_with_one_line(silr, arguments, message):
    result = silr(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_users_text_cannot_steer_the_terminal(silr, tmp_path):
    file = write_lines(tmp_path / "\x1b[2J[red].jsonl", [WINDY])
    shown = silr("eval", "--policy", "blind", "--suite", file).out + silr("score", file).err
    assert "\x1b" not in shown
    assert shown.count("\\x1b[2J[red]") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["--help"], ["score", str(STEP_CASES)], ["eval", "--policy", "planner", "--limit", "1"]]
)
def test_commands_without_a_model_do_not_import_torch(arguments):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "silr_rl", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported
