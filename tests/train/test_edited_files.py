"""A name in a configuration must stand for the same content when work goes on, or is compared."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from gym_anm.envs.anm6_env.network import network

from silr_rl import InputError, compare_rewards, compare_runs, evaluate, load_config, run_training
from silr_rl.domains.citylearn.synthetic import write_district
from tests.adapters.test_gym import SERVICES
from tests.support import ROOT, WINDY, no_warm_start, own_code, write_lines


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def grid(folder):
    (folder / "grid.json").write_text(json.dumps({key: np.asarray(rows).tolist() for key, rows in network.items()}))
    return {**WINDY, "domain": "anm:grid.json"}, lambda: edit(folder / "grid.json", "0.0036", "0.0037")


def simulator(folder):
    own_code(folder / "mine.py", (ROOT / "rewards" / "custom_domain.py").read_text())
    return {**SERVICES, "domain": "mine.py:Services"}, lambda: edit(folder / "mine.py", "(100, 60", "(101, 60")


def module_beside_the_simulator(folder):
    scenario, _ = simulator(folder)
    (folder / "service_sizes.py").write_text("GB = (0.5, 1.0, 2.0)\n")
    edit(folder / "mine.py", "GB_PER_REPLICA = (0.5, 1.0, 2.0)", "from service_sizes import GB as GB_PER_REPLICA")
    return scenario, lambda: edit(folder / "service_sizes.py", "0.5", "0.6")


def district(folder):
    write_district(folder)
    scenario = json.loads((ROOT / "silr_rl" / "domains" / "data" / "city.jsonl").read_text().partition("\n")[0])
    table = min(folder.glob("*.csv"))
    return {**scenario, "domain": "citylearn:schema.json"}, lambda: edit(table, "\n1,", "\n2,")


@pytest.mark.slow
@pytest.mark.parametrize("make", [grid, simulator, module_beside_the_simulator, district])
def test_an_evaluation_is_not_resumed_or_compared_after_its_domain_changed(tmp_path, make):
    scenario, change = make(tmp_path)
    suite = write_lines(tmp_path / "suite.jsonl", [scenario])
    for _ in range(2):
        evaluate("random", suite, out=tmp_path / "before", resume=True)
    change()
    with pytest.raises(InputError, match="before the domain changed"):
        evaluate("random", suite, out=tmp_path / "before", resume=True)
    evaluate("random", suite, out=tmp_path / "after")
    with pytest.raises(InputError, match="content of the domain differs"):
        compare_runs([tmp_path / "before", tmp_path / "after"], tmp_path / "out")


@pytest.mark.parametrize("form", ["{}:act", "greedy:{}:pay"])
def test_an_evaluation_is_not_resumed_after_its_policy_changed(tmp_path, form):
    (file := tmp_path / "mine.py").write_text("act = lambda observation: 'wind(1)'\npay = lambda step: 0\n")
    evaluate(form.format(file), "paper24", limit=1, out=tmp_path / "out")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    evaluate(form.format(file), "paper24", limit=1, out=tmp_path / "out", resume=True)
    edit(file, "1", "2")
    with pytest.raises(InputError, match="before the policy's file changed"):
        evaluate(form.format(file), "paper24", limit=1, out=tmp_path / "out", resume=True)


def test_an_evaluation_is_not_resumed_by_another_partial(tmp_path):
    def act(observation, p_mw):
        return f"wind({p_mw})"

    for _ in range(2):
        assert evaluate(partial(act, p_mw=1), "paper24", limit=1, out=tmp_path, resume=True).summary["policy"] == "act"
    with pytest.raises(InputError, match="policy's code changed"):
        evaluate(partial(act, p_mw=2), "paper24", limit=1, out=tmp_path, resume=True)


@pytest.mark.slow
def test_runs_are_not_resumed_or_compared_after_their_reward_or_grid_changed(quick, tmp_path):
    scenario, change_grid = grid(tmp_path)
    (file := tmp_path / "mine.py").write_text("def pay(step):\n    return 1.0 * step.safe\n")
    small = {"suite": write_lines(tmp_path / "s.jsonl", [scenario]), "warm_start.steps": 0, "grpo.max_steps": 1}
    config, arms = load_config(overrides={**no_warm_start(quick), **small}), ["count", f"{file}:pay"]
    compare_rewards(config, arms, seeds=1, out=(first := tmp_path / "first"), gated=False)
    stopped = shutil.copytree(first / "pay-seed0", tmp_path / "stopped", ignore=shutil.ignore_patterns("summary.json"))
    edit(file, "1.0", "2.0")
    for attempt in (lambda: run_training(None, stopped, resume=True), lambda: compare_rewards(config, arms, out=first)):
        with pytest.raises(InputError, match="before the reward's file changed"):
            attempt()
    later = load_config(overrides={**no_warm_start(quick), **small, "seed": 1, "warm_start.adapter": first / "warm"})
    compare_rewards(later, arms, seeds=1, out=tmp_path / "second", gated=False)
    with pytest.raises(InputError, match="the reward's file changed between them"):
        compare_runs([first, tmp_path / "second"], tmp_path / "out", gated=False)
    change_grid()
    with pytest.raises(InputError, match="before the training domain changed"):
        run_training(None, stopped, resume=True)
    with pytest.raises(InputError, match="its domain has changed"):
        compare_runs([first], tmp_path / "out")
