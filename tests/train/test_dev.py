import shutil

import pytest
import torch
from safetensors.torch import load_file

from silr_rl import InputError, evaluate, load_config, run_training
from silr_rl.train.assembly import Training
from silr_rl.train.tasks.recovery import RecoveryTask
from tests.support import WINDY, read_lines, write_lines


def weights(folder):
    return load_file(folder / "adapter_model.safetensors")


@pytest.fixture
def settings(warmed, tmp_path):
    splits = enumerate(["train", "train", "dev", "dev", "test"])
    scenarios = [{**WINDY, "id": n, "split": split, "soc_mwh": {"6": 10 + n}} for n, split in splits]
    return {**warmed, "suite": write_lines(tmp_path / "s.jsonl", scenarios)}


@pytest.mark.slow
def test_evaluating_on_dev_changes_no_weight_and_gives_what_eval_gives(settings, tmp_path):
    for name, dev in {"plain": {}, "watched": {"every": 3}}.items():
        summary = run_training(load_config(overrides={**settings, "dev": dev}), tmp_path / name)
    torch.testing.assert_close(
        *(weights(tmp_path / name / "checkpoint-6") for name in ("plain", "watched")), rtol=0, atol=0
    )
    later = evaluate(tmp_path / "watched" / "checkpoint-3", f"{settings['suite']}:dev").summary
    logged = read_lines(tmp_path / "watched" / "metrics.jsonl")[2]
    assert (logged["dev/recovery"], logged["dev/unsafe_steps"]) == (later["recovery"], later["unsafe_steps"])
    assert summary["held_out"]


@pytest.mark.slow
def test_the_best_checkpoint_outlives_pruning_and_patience_stops_the_run(settings, tmp_path, monkeypatch):
    curve = iter([0.1, 0.5, 0.4, 0.5, 0.2, 0.2])
    monkeypatch.setattr(
        RecoveryTask, "evaluate_on_dev", lambda *_: {"suite": "dev", "recovery": next(curve), "unsafe_steps": 0}
    )
    changes = {"dev": {"every": 1, "patience": 3}, "grpo": {"max_steps": 9, "save_steps": 1, "save_total_limit": 2}}
    summary = run_training(load_config(overrides={**settings, **changes}), run := tmp_path / "run")
    assert (summary["steps"], summary["best"]["step"], summary["stopped_early"]) == (5, 2, True)
    assert sorted(path.name for path in run.glob("checkpoint-*")) == ["checkpoint-2", "checkpoint-4", "checkpoint-5"]
    cut = shutil.copytree(run, tmp_path / "cut", ignore=shutil.ignore_patterns("summary.json", "adapter", "*-5"))
    assert run_training(None, cut, resume=True)["steps"] == 5
    for folder in (run, cut):
        torch.testing.assert_close(weights(folder / "adapter"), weights(run / "checkpoint-2"), rtol=0, atol=0)


def test_a_final_evaluation_on_the_choosing_scenarios_is_not_held_out(settings):
    config = load_config(overrides={**settings, "dev.every": 1, "eval.suite": f"{settings['suite']}:dev"})
    assert not Training(config).task.held_out


@pytest.mark.parametrize(
    ("change", "message"), [({"dev.every": 2}, "no dev split"), ({"dev.patience": 2}, "without dev.every")]
)
def test_what_cannot_work_is_refused(quick, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_training(load_config(overrides={**quick, **change}), tmp_path / "run")


def test_every_listed_suite_needs_a_dev_split(settings):
    with pytest.raises(InputError, match="paper24 has no dev split"):
        Training(load_config(overrides={**settings, "suite": [settings["suite"], "paper24"], "dev.every": 1}))
