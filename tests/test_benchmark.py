"""The benchmark's sides do the same work. Nothing here is timed."""

import json
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from silr_rl import load_config, run_training
from silr_rl.env.rules import Env
from tests.launching import run, start
from tests.support import ROOT
from tests.tiny import make_model

SCRIPT = ROOT / "eval" / "benchmark.py"
BATTERY = 6


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval")


@pytest.mark.slow
def test_a_finished_row_is_kept_and_a_strange_folder_refused(tmp_path):
    first = json.loads(run(SCRIPT, "rows", "verdicts", "--trial", cwd=tmp_path))
    assert first["verdicts"]["batch"]["calls"] == 50
    assert json.loads(run(SCRIPT, "rows", "verdicts", "--trial", cwd=tmp_path)) == first
    with start(SCRIPT, tmp_path, "scaling", cwd=tmp_path) as process:
        assert "choose a new folder" in process.communicate()[1]


@pytest.mark.slow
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


def test_both_sides_of_the_verdicts_solve_the_same_calls_and_the_ratio_is_of_a_calls_time(monkeypatch):
    """On a clock by which gym-anm takes 8 seconds for a call, and a batch of ours 1 second and ¼ for each call."""
    from benchmarks import measuring, verdicts

    clock, simulators, batches, step = SimpleNamespace(now=0.0), [], [], Env.step

    def slow_copy(simulator):
        clock.now += 8
        simulators.append(deepcopy(simulator))
        return simulators[-1]

    def slow_step(env, situations, calls):
        clock.now += 1 + len(calls) / 4
        batches.append(step(env, situations, calls))
        return batches[-1]

    monkeypatch.setattr(measuring, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(verdicts, "deepcopy", slow_copy)
    monkeypatch.setattr(Env, "step", slow_step)
    rows = verdicts.verdict_rows(calls=20, baseline_calls=4)
    assert (rows["batch"]["ratio"], rows["one_call"]["ratio"]) == pytest.approx((20 * 8 / 6, 8 / 1.25))
    assert len({made.shadow for made in batches[0]}) == 20
    asked, solved = [], []
    for made, simulator in zip(batches[0][:4], simulators[1:], strict=True):  # the first copy only warms up
        if (call := made.step.call.arguments)["device"] != BATTERY:  # which its charge may hold back
            asked.append(call["p_mw"])
            solved.append(simulator.devices[call["device"]].p * simulator.baseMVA)
    assert len(asked) > 1
    assert solved == pytest.approx(asked, abs=0.01)


def test_the_count_of_operations_is_pytorchs():
    from benchmarks.steps import _count_flops

    model = make_model().requires_grad_(False)
    model.model.layers[1].mlp.up_proj.requires_grad_(True)
    counter = _count_flops(model)
    with FlopCounterMode(display=False) as expected:
        model(torch.tensor([[5, 6, 7]])).logits.sum().backward()
    assert counter[0] == expected.get_flop_counts()["Global"][torch.ops.aten.mm]
