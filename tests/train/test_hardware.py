"""What matters on a GPU, as far as a CPU shows it."""

import json
from types import SimpleNamespace

import pytest
import torch

from silr_rl import load_config, run_training
from silr_rl.models import scoring
from silr_rl.models.packing import pack
from silr_rl.runtime.processes import join
from silr_rl.train.assembly import Training
from tests.launching import assignments
from tests.support import no_warm_start


@pytest.mark.slow
def test_checkpointing_reaches_the_warm_start_and_no_masked_pass_may_use_cudnn(quick, tmp_path, monkeypatch):
    attend, passes = torch.nn.functional.scaled_dot_product_attention, []

    def watched(*arguments, **options):
        if torch.is_grad_enabled():
            passes.append(((folder / "warm").exists(), torch.backends.cuda.cudnn_sdp_enabled()))
        return attend(*arguments, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    warm = {}
    for on in (False, True):
        settings = {"warm_start.steps": 3, "grpo.max_steps": 1, "grpo.activation_checkpointing": on, "eval.limit": 1}
        passes.clear()
        run_training(load_config(overrides=quick | settings), folder := tmp_path / str(on))
        assert passes.count((False, False)) == 3 * 2 * (1 + on)  # steps, layers, and again for the backward pass
        assert set(passes) == {(False, False), (True, False)}
        warm[on] = (folder / "warm" / "adapter_model.safetensors").read_bytes()
    assert warm[True] == warm[False]
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_long_prompts_share_a_row_only_if_they_begin_alike():
    start = tuple(range(900))
    episode = [start + tuple(range(1000, 1000 + 80 * turn)) + (turn,) for turn in range(16)]
    assert pack(dict.fromkeys(episode, 0)) == [sorted(episode)]
    unrelated = [(first, *start) for first in range(16)]
    assert pack(dict.fromkeys(unrelated, 0)) == [[prompt] for prompt in unrelated]


@pytest.mark.parametrize(("changes", "precision"), [({}, "no"), ({"grpo.bf16": True}, "bf16")])
def test_the_launchers_precision_does_not_overrule_ours(quick, tmp_path, monkeypatch, changes, precision):
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    assert Training(load_config(overrides=quick | changes)).arguments(tmp_path).mixed_precision == precision


def test_processes_wait_six_hours_for_a_warm_start_or_a_slow_share_of_an_evaluation(quick, tmp_path, monkeypatch):
    assert Training(load_config(overrides=quick)).arguments(tmp_path).ddp_timeout == 6 * 3600
    asked = {}
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(
        "accelerate.PartialState", lambda **given: asked.update(given) or SimpleNamespace(num_processes=2)
    )
    join()
    assert asked["timeout"].total_seconds() == 6 * 3600


@pytest.mark.slow
def test_the_doctor_rehearses_a_run_and_leaves_nothing(quick, silr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = silr("doctor", "--json", *assignments(quick | {"grpo.max_steps": 500, "eval.limit": 1}))
    report = json.loads(done.out)
    assert (done.code, list(report["checks"])) == (0, ["versions", "steps", "resume", "sharing"])
    *parts, total = (projected := report["projected_seconds"]).values()
    assert (projected["grpo"], total) == pytest.approx((500 * report["seconds_per_step"], sum(parts)))
    assert report["checks"]["resume"]["detail"] == "saved checkpoint-2, and went on from step 2"
    assert 0.1 < report["peak_gib"]["host"] < 24
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_the_doctor_projects_the_dev_evaluations_of_a_numeric_run(silr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"policy": "numeric", "eval.limit": 1, "dev": {"every": 600, "patience": 2}, "numeric.hidden": [4]}
    report = json.loads(silr("doctor", "--json", *assignments(settings)).out)
    assert (report["passed"], list(report["checks"]), report["steps"]) == (True, ["versions", "steps", "resume"], 1_800)
    assert report["projected_seconds"]["dev"] > 0


@pytest.mark.slow
def test_the_doctor_finds_wrong_log_probabilities(quick, silr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("silr_rl.train.doctor.score_shared", lambda *given: scoring.score_shared(*given, 2.0))
    done = silr("doctor", *assignments(no_warm_start(quick) | {"warm_start.steps": 0, "eval.limit": 1}))
    assert (done.code, "FAILED sharing" in done.out, "projected time" in done.out) == (1, True, True)


def test_the_doctor_names_a_missing_extra(quick, silr, monkeypatch):
    monkeypatch.setattr("silr_rl.train.doctor.version", lambda name: "" if name == "vllm" else "0.1")
    done = silr("doctor", *assignments(quick | {"grpo.use_vllm": True}))
    assert (done.code, "pip install '.[vllm]'" in done.out, "trl==1.20.0 is needed" in done.out) == (1, True, True)
