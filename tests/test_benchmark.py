"""The benchmark's sides do the same work. Nothing here is timed."""

import json
from functools import partial

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from tests.launching import run, start
from tests.support import ROOT
from tests.tiny import make_model

SCRIPT = ROOT / "eval" / "benchmark.py"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval")


def test_a_finished_row_is_kept_and_a_strange_folder_refused(tmp_path):
    import benchmark

    (rows := tmp_path / "rows").mkdir()
    (rows / "benchmark_plan.json").write_text(json.dumps({"machine": {**benchmark.machine(), "threads": "1"}}))
    (rows / "opf.json").write_text('{"kept": true}')
    assert json.loads(run(SCRIPT, "rows", "opf", cwd=tmp_path))["opf"] == {"kept": True}
    with start(SCRIPT, tmp_path, "opf", cwd=tmp_path) as process:
        assert "choose a new folder" in process.communicate()[1]


@pytest.mark.slow
def test_a_peer_solves_our_calls_and_one_that_gives_other_voltages_ends_the_benchmark():
    from benchmarks import grids, peers

    row = grids.network_row("case33bw", 6, 2, {"peer": peers.power_grid_model})
    assert len(row["largest_difference_pu"]) == 2
    assert max(row["largest_difference_pu"].values()) < 1e-8
    with pytest.raises(AssertionError, match="voltages differ"):
        grids.network_row("case33bw", 6, 2, {"peer": lambda net, loads: peers.power_grid_model(net, loads[::-1])})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CIGRE", "case118"])
def test_opf_costs_what_runopp_does(name, monkeypatch):
    """On case118, linear programs alone end a fifth dearer."""
    from benchmarks import optimum

    monkeypatch.setattr(optimum.pp, "runopp", partial(without_numba, optimum.pp.runopp))
    row = optimum.optimum_row(optimum.network(name), 1)
    assert row["ours_safe"] == 1
    assert row["mean_cost_ratio"] == pytest.approx(1, abs=0.015)


def without_numba(function, net, **options):
    function(net, **{**options, "numba": False})


@pytest.mark.slow
def test_both_trainers_get_the_same_rows(tiny_model, tmp_path):
    from benchmarks import steps

    changes = {"model": tiny_model, "suite": "paper24", "grpo.per_device_train_batch_size": 32}
    training = steps._training(changes)
    training.learner.load_trainable(training.arguments(tmp_path))[0].save_pretrained(tmp_path)
    ours = steps.our_steps(2, changes, tmp_path)
    assert len({row["state"] for row in ours["rows"]}) == 2
    stock = steps.stock_step(ours["rows"], 4, changes, tmp_path)
    assert stock["step_flops"][0] > 2 * ours["step_flops"][1]  # it encodes each prompt 32 times


def test_the_count_of_operations_is_pytorchs():
    from benchmarks.steps import _count_flops

    model = make_model().requires_grad_(False)
    model.model.layers[1].mlp.up_proj.requires_grad_(True)
    counter = _count_flops(model)
    with FlopCounterMode(display=False) as expected:
        model(torch.tensor([[5, 6, 7]])).logits.sum().backward()
    assert counter[0] == expected.get_flop_counts()["Global"][torch.ops.aten.mm]
