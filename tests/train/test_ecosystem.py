import json
import os
import shutil
import subprocess

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from huggingface_hub import ModelCard
from peft import AutoPeftModelForCausalLM
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM

from silr_rl import InputError, dry_run, evaluate, export_model, load_config, run_training
from silr_rl.store.reading import parse_yaml
from silr_rl.store.records import flatten
from tests.launching import assignments, run
from tests.support import ROOT, edit_json, read_lines


def test_the_merged_model_is_the_trained_one(finished_run, quick, tmp_path):
    out, tokens = export_model(finished_run, tmp_path / "merged"), torch.arange(30)[None]
    merged, base = (AutoModelForCausalLM.from_pretrained(source)(tokens).logits for source in (out, quick["model"]))
    adapted = AutoPeftModelForCausalLM.from_pretrained(finished_run / "adapter")(tokens).logits
    torch.testing.assert_close(merged, adapted, atol=1e-3, rtol=0)
    assert len({path.stat().st_mode for folder in (out, finished_run / "adapter") for path in folder.iterdir()}) == 1
    assert not torch.allclose(merged, base, atol=0.1)
    assert list(evaluate(out, "paper24", limit=3).traces()) == read_lines(finished_run / "traces" / "trained.jsonl")
    with pytest.raises(InputError, match="already exists"):
        export_model(finished_run, out)


def test_a_shared_folder_keeps_its_prompt_and_its_card_names_no_path(finished_run, silr, tmp_path):
    copy = shutil.copytree(finished_run, tmp_path / "run")
    edit_json(copy / "run_config.json", "prompt", "json")
    edit_json(copy / "summary.json", "reward", "<img src=x>|")
    assert silr("export", copy, "--out", tmp_path / "merged", "--dtype", "bfloat16").code == 0
    assert evaluate(tmp_path / "merged", "paper24", limit=1, max_steps=1).summary["prompt"] == "json"
    planner = json.loads((copy / "summary.json").read_text())["ungated"]["planner"]
    for folder in (tmp_path / "merged", copy / "adapter"):
        card = ModelCard.load(folder / "README.md")
        assert card.data.eval_results[0].metric_name == "ungated recovery"
        assert f"| planner | {planner['recovered']}/3 |" in card.text
        assert "NOT held out" in card.text
        assert str(tmp_path.parent) not in str(card)
    assert r"| \<img src=x\>\| |" in (tmp_path / "merged" / "README.md").read_text()


@pytest.mark.slow
def test_tensorboard_and_wandb_get_the_metrics_only_when_asked(warmed, finished_run, tmp_path, monkeypatch):
    assert json.loads((finished_run / "resolved_config.json").read_text())["grpo"]["report_to"] == []
    key = "0123456789abcdef" * 2 + "01234567"
    for name, value in {"MODE": "offline", "API_KEY": key, "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    settings = {**warmed, "grpo.report_to": "[tensorboard, wandb]", "grpo.max_steps": 2, "eval.limit": 1}
    json.loads(run("-m", "silr_rl", "train", "--out", "run", "--json", *assignments(settings), cwd=tmp_path))
    [events] = (tmp_path / "run").rglob("events.out.tfevents.*")
    logged = [event.value for event in EventAccumulator(str(events)).Reload().Scalars("train/verdicts/fail")]
    assert logged == pytest.approx([line["verdicts/fail"] for line in read_lines(tmp_path / "run" / "metrics.jsonl")])
    [offline] = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"train/verdicts/fail" in offline.read_bytes()
    assert not any(key.encode() in path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())


def test_a_dry_run_needs_no_weights_and_writes_nothing(quick, silr, tmp_path, monkeypatch):
    model = shutil.copytree(quick["model"], tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.chdir(tmp_path)
    command = ("train", "--dry-run", *assignments({**quick, "model": model}))
    assert "<start>user\nsolar load" in silr(*command).out
    plan = json.loads(silr(*command, "--set", "lora.target_modules=[q_proj]", "--json").out)
    assert plan["parameters"]["trainable"] == 2 * 16 * 64  # two matrices of rank 16, in the upper of two layers
    assert "did you mean 'v_proj'" in silr(*command, "--set", "lora.target_modules=[v_porj]").err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    with pytest.raises(InputError, match="cannot load the model"):
        run_training(load_config(overrides={**quick, "model": model}))


# Those for questions need a user's file, and are tried in tests/answers.
RECOVERY_CONFIGS = sorted(path for path in (ROOT / "configs").glob("*.yaml") if "task: answers" not in path.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("path", RECOVERY_CONFIGS, ids=lambda path: path.name)
def test_each_shipped_configuration_passes_a_dry_run_with_what_it_says(path, tiny_model, monkeypatch):
    monkeypatch.setattr("silr_rl.train.choices.MOST_EPISODES", 4)  # all of them take most of a minute to play
    written = flatten(parse_yaml(path.read_text()))
    small = {} if written.get("policy") == "numeric" else {"model": tiny_model}
    small |= {"readings.layers": 1} if written.get("prompt") == "readings" else {}
    small |= dict.fromkeys(written.keys() & {"warm_start.adapter"})  # an earlier run's
    plan = dry_run(load_config(path, small))
    used = flatten(plan["config"])
    assert {key: used[key] for key in written} == {key: small.get(key, value) for key, value in written.items()}
    samples = used["grpo.per_device_train_batch_size"] * used.get("grpo.gradient_accumulation_steps", 1)
    assert plan["groups_per_batch"] * used["grpo.num_generations"] == samples
    if "readings.layers" in small:  # a token for each line
        assert plan["longest_start_prompt"] >= len(plan["first_prompt"].splitlines()) > 5


def test_a_dry_run_checks_the_folder_and_a_copied_default_leaves_room_to_answer(finished_run, silr):
    assert "seed was 0" in silr("train", "--dry-run", "--out", finished_run, "--resume", "--set", "seed=3").err
    assert (
        load_config(ROOT / "configs" / "default.yaml", {"prompt": "tools"}).learner.grpo["max_completion_length"] == 96
    )


def test_the_launch_files_can_be_read():
    kinds = {path.stem: load_config_from_file(str(path)) for path in (ROOT / "configs" / "accelerate").glob("*.yaml")}
    assert [kinds[name].distributed_type for name in ("ddp", "fsdp", "deepspeed")] == ["MULTI_GPU", "FSDP", "DEEPSPEED"]


def test_the_slurm_job_launches_every_gpu_and_resumes(tmp_path):
    stand_ins = {
        "scontrol": "echo head; echo other",
        "srun": 'shift; SLURM_NODEID=1 exec "$@"',
        "accelerate": 'echo "$@"',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_GPUS_PER_NODE": "h100:4", "SLURM_JOB_NODELIST": "any", "SLURM_NNODES": "3", "SLURM_JOB_ID": "12345"}
    command = ["bash", ROOT / "train" / "slurm.sbatch", "my.yaml", "runs/big", "--set", "seed=1"]
    assert subprocess.check_output(command, env={**job, "PATH": f"{tmp_path}:{os.environ['PATH']}"}, text=True) == (
        "launch --machine_rank 1 --config_file configs/accelerate/ddp.yaml --num_machines 3 --num_processes 12"
        " --main_process_ip head --main_process_port 22345"
        " train/train.py my.yaml --out runs/big --resume --set seed=1\n"
    )
