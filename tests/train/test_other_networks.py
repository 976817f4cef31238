"""A numeric or `readings` policy is tied to the network that it trained on."""

import json
import re
import shutil

import pytest

from silr_rl import InputError, dry_run, evaluate, load_config, load_policy, observe, operate, run_training
from silr_rl.env.numbers import layout_of, require_fit
from tests.feeders import chain, save
from tests.support import write_lines
from tests.tanks import Tanks, tank_suite

BUSY = {"load_mw": {"1": -3}, "potential_mw": {"2": 4}, "soc_mwh": {"3": 2}}


def with_bus(grid):
    return {**grid, "bus": [*grid["bus"], [4, 1, 20, 1.05, 0.95]]}


def split_line():
    grid = with_bus(chain())
    grid["branch"][1:2] = [[1, 4, 0.005, 0.01, 0, 2, 1, 0], [4, 2, 0.005, 0.01, 0, 2, 1, 0]]
    return grid


def spur():
    grid = with_bus(chain())
    grid["branch"].append([2, 4, 0.01, 0.02, 0, 2, 1, 0])
    return grid


def suite_on(grid, folder, name):
    domain = f"anm:{save(folder / f'{name}.json', grid)}"
    rows = [{**BUSY, "id": f"s{n}", "domain": domain, "potential_mw": {"2": 3 + n}} for n in range(2)]
    return write_lines(folder / f"{name}.jsonl", rows)


def settings_for(kind, model, suite):
    grpo = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2}
    reading = {"model": model, "prompt": "readings", "constrained": True, "warm_start.steps": 0}
    return {"suite": suite, "eval.limit": 1, "grpo": grpo, **(reading if kind == "readings" else {"policy": kind})}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return suite_on(chain(), tmp_path_factory.mktemp("grid"), "own")


@pytest.fixture(scope="module")
def runs(own, tiny_model, tmp_path_factory):
    """A run of each kind, and a `readings` one whose model has no record of its network."""
    folder = tmp_path_factory.mktemp("runs")
    for kind in ("numeric", "readings"):
        run_training(load_config(overrides=settings_for(kind, tiny_model, own)), folder / kind)
    path = shutil.copytree(folder / "readings", folder / "stored-readings") / "base" / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "silr_layout": None}))
    return folder


@pytest.fixture(params=["numeric", "readings"])
def run(request, runs):
    return runs / request.param


@pytest.mark.slow
def test_it_plays_its_own_network_and_names_the_features_of_another(run, own, tmp_path, silr):
    policy = load_policy(run)
    assert policy.act(observe(own)).name == "set_power"
    with pytest.raises(InputError, match=r"new features: .*voltage\.4"):
        policy.act(observe(suite_on(spur(), tmp_path, "spur")))
    mixed = ("--suite", own, "--suite", suite_on(split_line(), tmp_path, "split"))
    refusal = silr("eval", "--policy", run, *mixed, "--out", tmp_path / "out")
    assert (refusal.code, (tmp_path / "out" / "eval_config.json").exists()) == (2, False)
    assert re.search(rf"{run.name}.* is tied to the network that it trained on, and split differs", refusal.err)
    assert "loading.1-2" in refusal.err.partition("missing features")[2].partition(";")[0]


def test_it_operates_no_other_network(run):
    with pytest.raises(InputError, match="missing features"):
        operate(run, ticks=96)


@pytest.mark.parametrize("kind", ["numeric", "readings"])
def test_a_device_with_other_set_points_is_named(runs, tmp_path, kind):
    grid = chain()
    grid["device"][3][4:6] = [1.5, -1.5]  # the battery's range
    with pytest.raises(InputError, match="other calls: battery"):
        evaluate(runs / kind, suite_on(grid, tmp_path, "smaller"))


@pytest.mark.parametrize("kind", ["numeric", "readings"])
def test_a_final_evaluation_on_another_network_is_refused_before_training(kind, own, tiny_model, tmp_path):
    settings = {**settings_for(kind, tiny_model, own), "eval.suite": suite_on(spur(), tmp_path, "spur")}
    with pytest.raises(InputError, match=r"eval\.suite: .*voltage\.4"):
        dry_run(load_config(overrides=settings))


@pytest.mark.parametrize("name", ["readings", "stored-readings"])
def test_a_warm_start_needs_its_own_network_and_prompt(runs, name, own, tiny_model, tmp_path):
    settings = {**settings_for("readings", tiny_model, own), "warm_start.adapter": runs / name / "adapter"}
    assert dry_run(load_config(overrides=settings))
    for change, message in [
        ({"suite": suite_on(split_line(), tmp_path, "split")}, r"missing features: .*loading\.1-2"),
        ({"prompt": "compact"}, "needs `prompt: readings`"),
        ({"readings.layers": 1}, "another `readings` section"),
    ]:
        with pytest.raises(InputError, match=message):
            dry_run(load_config(overrides={**settings, **change}))
    with pytest.raises(InputError, match="cannot read `compact`"):
        evaluate(runs / name, own, prompt="compact")


def test_a_domain_may_leave_out_the_features_that_it_left_out_in_training(monkeypatch):
    def features(self, states, readings):
        return [{name: level for name, level in zip("ab", state, strict=True) if level} for state in states]

    monkeypatch.setattr(Tanks, "features", features)
    starts = tank_suite((5, 0)).starts()
    require_fit(layout_of(tank_suite((5, 0), (0, 5))), starts)
    with pytest.raises(InputError, match="missing features: b"):
        require_fit(layout_of(tank_suite((5, 5))), starts)
