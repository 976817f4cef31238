"""The top-level scripts, run as a user would run them."""

import json
import os
import socket
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from tests.support import ROOT, STEP_CASES, read_lines


def run(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(
        command, cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def test_the_plain_trainer_script(tiny_model, tmp_path):
    output = run(ROOT / "rewards" / "plain_grpo.py", tiny_model, 2, cwd=tmp_path)
    assert "rewards/geometric/mean" in output
    assert load_file(tmp_path / "runs" / "plain-grpo" / "adapter_model.safetensors")


def test_the_custom_reward_script(silr):
    reward = f"{ROOT}/rewards/custom_reward.py:worst_first"
    results = json.loads(silr("score", STEP_CASES, "--reward", reward, "--json").out)
    progress = [result for result in results if result["verdict"] == "SAFE_PROGRESS"]
    assert len({result["rewards"]["worst_first"] for result in progress}) > 10
    assert (
        json.loads(silr("eval", "--policy", f"greedy:{reward}", "--suite", "paper24", "--json").out)["recovered"] == 24
    )


@pytest.mark.parametrize("processes", [1, 2])
def test_training_through_accelerate_launch(quick, tmp_path, processes):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    # Three groups of eight on two processes, so the middle group straddles them.
    settings = {**quick, "grpo.per_device_train_batch_size": 24 // processes, "grpo.use_cpu": True}
    output = run(
        *("-m", "accelerate.commands.launch", "--config_file", ROOT / "configs" / "accelerate" / "single.yaml")
        if processes == 1
        else (
            "-m",
            "accelerate.commands.launch",
            "--config_file",
            ROOT / "configs" / "accelerate" / "two_processes.yaml",
        ),
        *("--main_process_port", port, ROOT / "train" / "train.py", "--out", "run", "--json"),
        *(word for key, value in settings.items() for word in ("--set", f"{key}={value}")),
        cwd=tmp_path,
        OMP_NUM_THREADS="1",
        GLOO_SOCKET_IFNAME="lo",
    )
    assert json.loads(output)["steps"] == 6
    assert json.loads((tmp_path / "run" / "versions.json").read_text())["processes"] == processes
    steps = read_lines(tmp_path / "run" / "steps.jsonl")
    assert len(steps) == 6 * 24
    assert len({(row["step"], row["group"], json.dumps(row["before"])) for row in steps}) == 6 * 3
