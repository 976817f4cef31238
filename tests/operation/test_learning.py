import random
import shutil

import pytest
import torch
from safetensors.torch import load_file

from silr_rl import InputError, load_config, load_policy, operate, run_training, write_report
from silr_rl.timelines.loading import load_timeline
from tests.operation.tank import write_tank
from tests.support import own_code, write_lines

STORE = """
from silr_rl import Call, Domain, measure

class Store(Domain):
    '''Every sixth tick needs a full store, which takes three ticks to fill. Filling costs, and pays nothing at once.'''

    instructions = "Be ready."
    tools = [{"name": "fill", "description": "",
              "parameters": {"properties": {"on": {"enum": [0, 1]}}, "required": ["on"]}}]
    load = staticmethod(lambda fields: (fields["time"], fields["stock"], fields["on"]))
    dump = staticmethod(lambda state: dict(zip(("time", "stock", "on"), state)))
    apply = staticmethod(lambda state, call: (*state[:2], call.arguments["on"]))
    calls = staticmethod(lambda state: {"fill": [Call("fill", {"on": on}) for on in (0, 1)]})
    hold = staticmethod(lambda state: Call("fill", {"on": state[2]}))

    def read(self, states):
        short = [3 - stock if time == 5 else 0 for time, stock, _ in states]
        return measure(["short/store"], short, high=0, critical=5, cost=[9 + on for *_, on in states])

    def advance(self, state):
        time, stock, on = state
        return (time + 1) % 6, 0 if time == 5 else min(3, stock + on * (time < 3)), on
"""


@pytest.fixture(autouse=True)
def few_starts(monkeypatch):
    """The store has a dozen states, and drawing a thousand moments of it takes seconds."""
    monkeypatch.setattr("silr_rl.timelines.loading.TRAINING_STARTS", 100)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    own_code((folder := tmp_path_factory.mktemp("store")) / "store.py", STORE)
    suite = write_lines(
        folder / "store.jsonl", [{"id": "a", "domain": "store.py:Store", "time": 0, "stock": 0, "on": 0}]
    )
    return {"task": "operation", "suite": str(suite)}


def numeric(settings, **changes):
    small = {"policy": "numeric", "numeric.hidden": [32], "grpo.learning_rate": 0.01, "grpo.max_steps": 120}
    return load_config(overrides=settings | small | changes)


@pytest.mark.slow
@pytest.mark.parametrize(("discount", "violation_ticks"), [(0.9, 0), (0, 16)])
def test_only_credit_across_ticks_fills_the_store_in_time(discount, violation_ticks, settings, tmp_path):
    summary = run_training(numeric(settings, discount=discount), tmp_path)
    assert summary["ungated"]["hold"]["violation_ticks"] == 16
    assert summary["ungated"]["trained"]["violation_ticks"] == violation_ticks
    assert operate(tmp_path, settings["suite"]).summary["cost"] == summary["ungated"]["trained"]["cost"]


@pytest.mark.slow
def test_a_trained_policy_does_not_buy_a_violation_with_the_savings_of_several_ticks(tmp_path):
    own_code(tmp_path / "dear.py", STORE.replace("9 + on", "on"))
    suite = write_lines(
        tmp_path / "dear.jsonl", [{"id": "a", "domain": "dear.py:Store", "time": 0, "stock": 0, "on": 0}]
    )
    config = numeric({"task": "operation", "suite": str(suite)}, discount=0.9, cost_weight=1.5)
    trained = run_training(config, tmp_path / "run")["ungated"]["trained"]
    assert trained["violation_ticks"] == 0


@pytest.mark.slow
def test_a_districts_critic_sees_charge_and_this_ticks_calls_but_not_the_last_ticks():
    timeline, rng = (source := load_timeline("citylearn:train", False)).timeline, random.Random(0)

    def seen(moment):
        return timeline.lasting_features([moment], timeline.read([moment]))

    for stretch in rng.choices(source.stretches(), k=10):
        idle = timeline.anywhere(stretch, rng)
        called = [timeline.apply(idle, call) for call in rng.sample(timeline.calls(idle)["all"], 2)]
        assert seen(called[0]) != seen(called[1])
        assert seen(called[0]._replace(calls=0)) == seen(idle)
        assert seen(idle._replace(state=timeline.with_charge(idle.state, rng))) != seen(idle)


@pytest.mark.slow
@pytest.mark.parametrize("safety_first", [True, False])
def test_a_resumed_run_has_its_formula_and_its_critic_back(safety_first, settings, tmp_path):
    short = {"grpo.max_steps": 8, "grpo.save_steps": 4, "safety_first": safety_first}
    run_training(numeric(settings, **short), whole := tmp_path / "whole")
    shutil.copytree(
        whole,
        cut := tmp_path / "cut",
        ignore=shutil.ignore_patterns("checkpoint-8", "adapter", "summary.json", "traces"),
    )
    run_training(out=cut, resume=True)
    for name in ("adapter/adapter_model.safetensors", "checkpoint-8/critic.safetensors"):
        torch.testing.assert_close(load_file(cut / name), load_file(whole / name), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{"prompt": "readings", "constrained": True}, {"reward": "geometric", "calls_per_tick": 2}]
)
def test_a_language_model_trains_on_a_timeline(keys, settings, quick, tmp_path):
    short = {"grpo.max_steps": 2, "warm_start.steps": 1, "eval.limit": 1, "grpo.max_completion_length": 6}
    recovery_free = {key: value for key, value in quick.items() if key != "refusal_slope"}
    summary = run_training(load_config(overrides=recovery_free | settings | short | keys), tmp_path)
    assert summary["ungated"]["trained"]["ticks"] == 96
    operation = operate(tmp_path / "adapter", settings["suite"], ticks=1)
    assert operation.summary["calls_per_tick"] == keys.get("calls_per_tick", 1)
    assert "Ticks without a violation" in write_report(tmp_path).read_text()


def test_a_policy_for_frozen_scenarios_is_asked_only_at_a_violation_and_sees_no_clock(
    finished_run, tmp_path, monkeypatch
):
    def pumping(policy, env, situations):
        seen.extend(here.domain.dump(here.state) for here in situations)
        return ["pump(5)"] * len(situations)

    trained, seen = load_policy(finished_run), []
    monkeypatch.setattr(type(trained), "__call__", pumping)
    ticks = operate(trained, write_tank(tmp_path), ticks=3, foresight=True).traces()  # at the levels 5, 8 and 11
    completions = [[call["completion"] for call in tick["calls"]] for tick in ticks]
    assert completions == [["hold()"], ["hold()"], ["pump(5)", "hold()"]]
    assert seen == [{"level": 11, "rate": 0}]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"credit": "value"}, "credit: input should be 'step', 'playout'"),
        ({"foresight": True}, "foresight has no effect"),
        ({"task": "operation", "credit": "episode"}, "credit: input should be 'value'"),
        ({"task": "operation", "stall_guard": False}, "stall_guard has no effect"),
        ({"task": "operation", "discount": 1}, "must be below 1"),
        ({"task": "operation", "reward": "count", "safety_first": False}, "safety_first has no effect"),
        ({"task": "operation", "reward": "count", "cost_weight": 2}, "cost_weight has no effect"),
    ],
)
def test_a_key_of_the_other_task_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        load_config(overrides=given)
