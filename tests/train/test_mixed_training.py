"""One language model, trained and evaluated on gym-anm's grid and the 33-bus feeder together."""

import json
import shutil

import pytest

from silr_rl import InputError, evaluate, load_config, run_training, write_report
from silr_rl.domains.suites import DATA
from tests import launching
from tests.mixed import crowded, spelling_model, windy
from tests.support import read_lines, write_lines


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder, suite = tmp_path_factory.mktemp("mixed"), []
    for name in ("anm", "ieee33"):
        rows = read_lines(DATA / f"{name}.jsonl")
        few = [row for split in ("train", "test") for row in [row for row in rows if row["split"] == split][:2]]
        suite.append(str(write_lines(folder / f"few-{name}.jsonl", few)))
    grpo = {"max_steps": 2, "save_steps": 1, "num_generations": 2, "per_device_train_batch_size": 8}
    return {
        **{"model": spelling_model(folder / "model"), "dtype": "float32", "suite": suite, "eval.limit": 2},
        **{"constrained": True, "warm_start.steps": 1, "grpo": {**grpo, "max_completion_length": 32}},
    }


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run_training(load_config(overrides=settings), folder)
    return folder


@pytest.mark.slow
def test_a_batch_holds_both_networks_and_each_is_held_to_its_own_calls(run):
    first = [group["scenario"] for group in read_lines(run / "groups.jsonl")[:4]]
    assert sorted(first) == ["anm-0-train-0", "anm-0-train-1", "ieee33-0-train-0", "ieee33-0-train-1"]
    assert "ERROR" not in {step["verdict"] for step in read_lines(run / "steps.jsonl")}


@pytest.mark.slow
def test_the_summary_the_card_and_the_report_give_each_network(run, tmp_path):
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["eval_suite"], summary["held_out"]) == ("few-anm:test, few-ieee33:test", True)
    assert {"trained", "blind", "rule", "opf", "planner"} <= summary["ungated"].keys()
    for found in (*summary["ungated"].values(), *summary["trained_minus"].values()):
        assert [*found["networks"]] == ["anm", "ieee33"]
    assert "| ieee33 |" in (run / "adapter" / "README.md").read_text()
    write_report(run, tmp_path / "report.html", export=tmp_path / "tables")
    assert "ieee33,planner,1,1" in (tmp_path / "tables" / "recovery_networks.csv").read_text()


@pytest.mark.slow
def test_it_resumes_to_the_uninterrupted_result(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("summary.json", "adapter", "*-2"))
    run_training(None, copy, resume=True)
    for name in ("steps.jsonl", "adapter/adapter_model.safetensors"):
        assert (copy / name).read_bytes() == (run / name).read_bytes()


@pytest.mark.slow
def test_two_processes_evaluate_as_one_does(tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [*windy(20), *crowded(20)])  # a block for each process
    command = ("--policy", "random", "--suite", suite, "--no-beside-opf", "--out", "out")
    launching.run_forked(launching.ROOT / "eval" / "evaluate.py", *command, cwd=tmp_path, processes=2)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary == evaluate("random", suite, beside_opf=False).summary


@pytest.mark.parametrize(("keys", "name"), [({"policy": "numeric"}, "numeric"), ({"prompt": "readings"}, "readings")])
def test_a_policy_that_is_tied_to_one_network_is_refused_by_name(settings, tmp_path, keys, name):
    model = {"model": settings["model"]} if "prompt" in keys else {}
    with pytest.raises(InputError, match=rf"{name}.* one network.*ieee33"):
        run_training(load_config(overrides={"suite": settings["suite"], **model, **keys}), tmp_path / "run")
    assert not (tmp_path / "run").exists()
