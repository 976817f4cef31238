"""Records of format 1 that the samples in tests/release do not show."""

import json
import shutil
from pathlib import Path

import pytest

from silr_rl import InputError, answers, load_config, load_suite
from silr_rl.store.records import upgraded
from silr_rl.store.runs import RunFolder
from silr_rl.train.checkpoints import set_aside_damaged
from tests.release.record import unpack
from tests.support import write_lines


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unpack("inputs")
    unpack("565d380")


@pytest.mark.parametrize("version", [3, 0, "two", None])
def test_an_unknown_format_is_refused(version):
    with pytest.raises(InputError, match=r"not one that this silr_rl reads \(up to 2\)"):
        upgraded({"format": version})


def test_a_configuration_without_a_format_has_today_s_defaults(tmp_path):
    old, new = (load_config(write_lines(tmp_path / "settings.json", [given])).record() for given in ({"format": 1}, {}))
    changed = {key: (old[key], new[key]) for key in new if old[key] != new[key]}
    assert changed == {"refusal_slope": (0, 1), "rank_by_cost": (False, "auto")}


@pytest.mark.parametrize(
    ("section", "reward"), [({}, "verified_mean-traced"), ({"hold_out_every": 0}, "verified-traced")]
)
def test_a_run_keeps_the_verified_formula_of_its_time(section, reward):
    stored = {"format": 1, "task": "answers", "reward": "verified-traced", "answers": section}
    assert upgraded(stored, "run_config")["reward"] == reward


def test_verified_mean_averages_the_steps(tmp_path):
    questions = write_lines(tmp_path / "sums.jsonl", [{"question": "Add 30 and 9.", "answer": "#### 39"}])
    [row] = answers.build_dataset(questions)
    columns = {name: [value] * 2 for name, value in row.items() if name != "prompt"}
    completions = ["So 30 + 9 = 39.\nAlso 30 - 9 = 20.\nA: 39", "It is easy to see.\nA: 39"]
    # 3.5 for the answer and its form. A wrong sum earns nothing, and taking both numbers twice leaves 0.7² of economy.
    # A step without a sum loses only coverage.
    expected = [3.5 + (0.95 + 0.05 * 0.7**2 + 0) / 2, 3.5 + 0.6]
    assert answers.reward_func("verified_mean")(completions=completions, **columns) == pytest.approx(expected)


@pytest.mark.usefixtures("samples")
@pytest.mark.parametrize("name", ["trainer_state.json", "adapter_model.safetensors", "optimizer.pt", "rng_state.pth"])
def test_a_checkpoint_without_digests_is_set_aside_if_a_file_is_cut_or_missing(name):
    for harm, kept in (
        (Path.touch, True),
        (lambda p: p.write_bytes(p.read_bytes()[:-40]), False),
        (Path.unlink, False),
    ):
        run = RunFolder(shutil.copytree("stopped/step", Path(harm.__name__)))
        harm(run.last_checkpoint() / name)
        set_aside_damaged(run)
        assert bool(run.last_checkpoint()) is kept


@pytest.mark.usefixtures("samples")
@pytest.mark.parametrize(
    ("description", "head", "enforced"),
    [
        ({}, {"format": 1, "class": "multi-action"}, True),
        ({}, {"format": 2, "class": "multi-action"}, False),
        ({}, {"format": 1}, False),
        ({"enforce_q_lims": False}, {"format": 1, "class": "multi-action"}, False),
    ],
)
def test_a_scenario_that_was_mined_on_a_described_case_keeps_its_reactive_limits(description, head, enforced):
    Path("grid.yaml").write_text(json.dumps({"network": "case.m", **description}))
    suite = write_lines(Path("suite.jsonl"), [{**head, "id": "a", "domain": "grid:grid.yaml", "load_scale": 3}])
    # With 8 Mvar, the generators cannot hold the voltages up under three times the load.
    severity = load_suite(suite).start().violations.severity
    assert any(element.startswith("voltage/") for element in severity) is enforced
