"""Run folders that a stranger made, or that came to harm."""

import json
import os
import shutil

import pytest

from silr_rl import InputError, evaluate, load_config, read_steps, run_training, trust_code
from silr_rl.domains.registry import _LOADED
from tests.support import ROOT, WINDY, edit_json, read_lines, write_lines

WEIGHTS = "adapter/adapter_model.safetensors"


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")


@pytest.fixture
def unfinished(run):
    (run / "summary.json").unlink()
    shutil.rmtree(run / "adapter")
    return run


@pytest.mark.parametrize(
    "asked",
    [
        {"trust_remote_code": True},
        {"model_init_kwargs": {"trust_remote_code": True}},
        {"model_init_kwargs": {"weights_only": False}},
        {"model_init_kwargs": {"attn_implementation": "someone/kernel"}},
    ],
)
def test_a_stored_wish_to_run_a_models_code_is_refused(run, silr, tmp_path, asked):
    for key, value in asked.items():
        edit_json(run / "run_config.json", f"grpo.{key}", value)
    questions = write_lines(tmp_path / "q.jsonl", [{"question": "1 + 1?", "answer": "#### 2"}])
    for command in (
        ["eval", "--policy", run],
        ["eval", "--policy", run / "warm"],
        ["export", run, "--out", tmp_path / "model"],
        ["answers", "pool", questions, "--policy", run, "--out", tmp_path / "pool.jsonl"],
        ["train", "--resume", "--out", run],
    ):
        done = silr(*command)
        assert (done.code, "--trust-code" in done.err) == (2, True), command


def test_the_flag_or_the_block_gives_leave_for_as_long_as_it_lasts(run, silr):
    edit_json(run / "run_config.json", "grpo.trust_remote_code", True)
    assert silr("eval", "--policy", run, "--limit", 1, "--trust-code").code == 0
    with trust_code():
        assert evaluate(run, "anm", limit=1).summary["episodes"] == 1
    with pytest.raises(InputError, match="trust_code"):
        evaluate(run, "anm", limit=1)


@pytest.mark.slow
def test_a_runs_python_domain_is_imported_only_with_leave(silr, tmp_path, monkeypatch):
    mark, code = tmp_path / "imported", tmp_path / "domain.py"
    touching = f"import pathlib\npathlib.Path({str(mark)!r}).touch()\n"
    code.write_text((ROOT / "rewards" / "custom_domain.py").read_text() + touching)
    assert silr("mine", f"{code}:Services", "--train=4", "--dev=0", "--test=2", "--out", tmp_path / "s.jsonl").code == 0
    runs = [tmp_path / reward for reward in ("count", "scalar")]
    for folder in runs:
        settings = {"suite": str(tmp_path / "s.jsonl"), "reward": folder.name, "policy": "numeric", "grpo.max_steps": 2}
        run_training(
            load_config(overrides={**settings, "grpo": {"logging_steps": 1, "per_device_train_batch_size": 16}}), folder
        )
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    for command, status in (
        (["compare", *runs, "--out", tmp_path / "c"], 2),
        (["fidelity", runs[0]], 2),
        (["report", runs[0]], 0),
    ):
        for key in [key for key in _LOADED if str(code) in key[0]]:  # as in a new process
            del _LOADED[key]
        mark.unlink()
        done = silr(*command)
        assert (done.code, "--trust-code" in done.err, mark.exists()) == (status, True, False)
        assert silr(*command, "--trust-code").code == 0
        assert mark.exists()


def test_whoever_trained_a_run_is_not_asked_about_its_models_code_again(quick, silr, tmp_path):
    short = {"grpo.trust_remote_code": True, "grpo.max_steps": 1, "warm_start.steps": 1, "eval.limit": 1}
    run_training(load_config(overrides={**quick, **short}), tmp_path / "mine")
    assert silr("eval", "--policy", tmp_path / "mine", "--limit", 1).code == 0
    sent = shutil.copytree(tmp_path / "mine", tmp_path / "sent")
    assert "--trust-code" in silr("eval", "--policy", sent, "--limit", 1).err


@pytest.mark.parametrize("name", ["steps.jsonl", ".lock", "traces", "checkpoint-6/optimizer.pt"])
def test_resuming_writes_through_no_link(unfinished, silr, tmp_path, name):
    (precious := tmp_path / "precious").write_text("mine")
    if (link := unfinished / name).exists():
        link.rename(tmp_path / "moved")
    link.symlink_to(precious)
    done = silr("train", "--resume", "--out", unfinished)
    assert done.code == 2
    assert f"{link} is a symbolic link" in done.err
    assert precious.read_text() == "mine"


def flip(path):
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data)


def halve(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("adapter_model.safetensors", flip),
        ("rng_state.pth", os.remove),
        ("silr_state.json", halve),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_last_whole_one(finished_run, unfinished, silr, name, harm):
    harm(unfinished / "checkpoint-6" / name)
    done = silr("train", "--resume", "--out", unfinished)
    assert done.code == 0
    assert name in done.err
    assert "goes back to checkpoint-3" in done.err
    for file in (WEIGHTS, "steps.jsonl"):
        assert (unfinished / file).read_bytes() == (finished_run / file).read_bytes()
    assert (unfinished / "damaged-1-checkpoint-6").is_dir()


@pytest.mark.slow
@pytest.mark.parametrize("kept", [0.0001, 0.5])
def test_a_log_that_was_cut_off_still_gives_a_report(run, silr, kept):
    os.truncate(log := run / "steps.jsonl", int(log.stat().st_size * kept) + 1)
    assert silr("report", run).code == 0
    assert len(list(read_steps(run))) == log.read_text().count("\n")


@pytest.mark.slow
def test_a_log_that_was_cut_off_goes_on_from_a_whole_line(unfinished, silr):
    shutil.rmtree(unfinished / "checkpoint-6")
    os.truncate(unfinished / "steps.jsonl", 5000)
    assert silr("train", "--resume", "--out", unfinished).code == 0
    assert {line["step"] for line in read_lines(unfinished / "steps.jsonl")} == {1, 4, 5, 6}
    assert silr("report", unfinished).code == 0


def test_hidden_and_turned_text_is_spelled_out_in_the_report(silr, tmp_path):
    suite = write_lines(tmp_path / "s\u202e.jsonl", [{**WINDY, "id": "a\u202eb\x1b[2J"}])
    assert silr("eval", "--policy", "random", "--suite", suite, "--out", tmp_path / "e").code == 0
    assert silr("report", tmp_path / "e").code == 0
    page = (tmp_path / "e" / "report.html").read_text()
    shown = json.loads(page.partition('type="application/json">')[2].partition("</script>")[0])
    for text in (page, json.dumps(shown, ensure_ascii=False)):
        assert "\u202e" not in text
        assert "\x1b" not in text
        assert "\\u001b" not in text
        assert "u202eb" in text
