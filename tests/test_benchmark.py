"""The benchmark's sides do the same work. Nothing here is timed."""

import json

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from silr_rl import load_config, run_training
from tests.launching import run, start
from tests.support import ROOT
from tests.tiny import make_model

SCRIPT = ROOT / "eval" / "benchmark.py"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval")


@pytest.mark.long
def test_a_finished_row_is_kept_and_a_strange_folder_refused(tmp_path):
    first = json.loads(run(SCRIPT, "rows", "verdicts", "--trial", cwd=tmp_path))
    assert first["verdicts"]["batch"]["calls"] == 50
    assert json.loads(run(SCRIPT, "rows", "verdicts", "--trial", cwd=tmp_path)) == first
    with start(SCRIPT, tmp_path, "scaling", cwd=tmp_path) as process:
        assert "choose a new folder" in process.communicate()[1]


@pytest.mark.long
def test_both_sides_of_a_row_get_the_same_work(quick, tmp_path):
    from benchmarks import episodes, steps

    run_training(load_config(overrides=quick), folder := tmp_path / "run")
    batched = episodes._batched(folder, 3)
    assert batched == episodes._one_at_a_time(folder, 3)
    assert max(map(len, batched)) > 1

    work = steps.Work(folder, 2, states=2, group=4)
    stock, ours = steps._trainer(work, True, 4), steps._trainer(work, False, 1)
    assert type(stock).__name__ == "GRPOTrainer"
    assert stock.args.generation_batch_size == ours.args.generation_batch_size == 8
    torch.testing.assert_close(stock.model.state_dict(), ours.model.state_dict())


def test_the_count_of_operations_is_pytorchs():
    from benchmarks.steps import _count_flops

    model = make_model().requires_grad_(False)
    model.model.layers[1].mlp.up_proj.requires_grad_(True)
    counter = _count_flops(model)
    with FlopCounterMode(display=False) as expected:
        model(torch.tensor([[5, 6, 7]])).logits.sum().backward()
    assert counter[0] == expected.get_flop_counts()["Global"][torch.ops.aten.mm]
