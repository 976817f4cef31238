"""FSDP 2 and DeepSpeed, from the shipped accelerate files, over two processes on the CPU."""

import json
import shutil
from importlib.util import find_spec

import pytest

from tests.launching import assignments, launcher, run, run_forked
from tests.support import ROOT, no_warm_start

WEIGHTS = "adapter_model.safetensors"
NO_DEEPSPEED = pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the deepspeed extra")


@pytest.mark.parametrize(
    ("kind", "shards"), [("fsdp", "*fsdp*"), pytest.param("deepspeed", "global_step*", marks=NO_DEEPSPEED)]
)
@pytest.mark.slow
def test_a_sharded_run_resumes_to_the_same_weights(quick, finished_run, tmp_path, kind, shards, monkeypatch):
    settings = {
        **no_warm_start(quick),
        "warm_start.adapter": finished_run / "warm",
        "grpo.use_cpu": False,
        "eval.limit": 1,
        "eval.baselines": ["rule"],
        "grpo.max_steps": 4,
        "grpo.save_steps": 2,
    }
    folder, script = tmp_path / "run", ROOT / "tests" / "train" / "sharded.py"

    def train(*lost):
        for name in lost:
            shutil.rmtree(folder / name)
        (folder / "summary.json").unlink(missing_ok=True)
        arguments = ("train", "--resume", "--out", folder, *assignments(settings))
        if lost and kind == "fsdp":
            for key, value in json.loads((tmp_path / "launched.json").read_text()).items():
                monkeypatch.setenv(key, value)
            run_forked(script, *arguments, cwd=tmp_path, processes=2)
        else:
            run(*launcher(2, kind), script, *arguments, cwd=tmp_path)
        assert json.loads((folder / "summary.json").read_text())["steps"] == 4
        return (folder / "adapter" / WEIGHTS).read_bytes()

    whole = train()
    assert any((folder / "checkpoint-2").glob(shards))
    assert whole != (folder / "warm" / WEIGHTS).read_bytes()
    assert train("adapter", "checkpoint-4") == whole
    if kind == "deepspeed":  # whose engine exists only once training has begun
        assert train("adapter") == whole
