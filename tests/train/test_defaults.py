"""Every way of training has the same safe defaults."""

import json
import math
import re
from statistics import fmean

import gymnasium
import pytest

from silr_rl import InputError, build_dataset, compare_rewards, get_reward, load_config, load_suite, reward_func
from silr_rl.adapters.live import load_setting
from silr_rl.compare.sweeps import variants
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.train.assembly import Training
from tests.support import ROOT, WINDY, start_of, step_between, write_lines


def trained_reward(settings):
    return Training(load_config(overrides=settings)).task.reward


def test_training_prefers_the_cheaper_recovery_unless_told_not_to():
    _, start = start_of({**WINDY, "potential_mw": {"2": 5.0, "4": 40.0}})
    thrifty, wasteful = (made.step for made in Env().step([start] * 2, ["wind(22)", "wind(5)"]))
    ranked, papers = (trained_reward({"suite": "paper24", **changes}) for changes in ({}, {"rank_by_cost": False}))
    assert ranked(thrifty) > ranked(wasteful)
    assert papers(thrifty) < papers(wasteful)


def test_a_domain_without_prices_keeps_its_margin_bonus():
    reward = trained_reward({"suite": "paper24"})
    assert reward(step_between({"big/a": 1}, {})) == pytest.approx(1 + 0.5 / 2 + 1 - 0.05)


def test_the_callback_pays_what_training_pays_and_idling_loses():
    suite, trained = load_suite("paper24"), trained_reward({"suite": "paper24"})
    env, callback = Env(), reward_func("geometric")
    for start, state in zip(suite.starts(6), build_dataset(suite)["state"], strict=False):
        calls = [start.domain.hold(start.state), *start.domain.coarse_calls(start.state)]
        texts = [format_call(call, start.domain.shorthands) for call in calls]
        idle, *others = paid = callback(texts, state=[state] * len(texts))
        assert paid == pytest.approx([trained(made.step) for made in env.step([start] * len(texts), texts)])
        assert idle < fmean(others)


def test_a_built_reward_gets_no_terms_twice():
    state = build_dataset("paper24")["state"][:1]
    assert reward_func(get_reward("geometric"))(["?"], state=state) == [-1]
    assert reward_func(get_reward("geometric", step_cost=0.25))(["?"], state=state) == [-1.25]


def test_environments_have_the_terms_of_episode_credit():
    assert load_setting("paper24").reward == trained_reward({"suite": "paper24", "credit": "episode"})


@pytest.mark.parametrize("credit", ["episode", "Return_to_go", "episode_step"])
def test_dawdling_does_not_pay_where_rewards_are_summed(credit, tmp_path):
    suite = write_lines(tmp_path / "windy.jsonl", [WINDY])
    reward = trained_reward({"suite": suite, "credit": credit})

    def total(*texts):
        (_, here), earned = start_of(WINDY), 0
        for text in texts:
            [made] = Env().step([here], [text])
            here, earned = made.next, earned + reward(made.step)
        assert here.violations.recovered
        return earned

    assert total("solar(10)", "wind(30)", "wind(26)", "wind(10)") < total("solar(10)", "wind(10)")
    assert load_config(overrides={"credit": credit, "reward": "geometric"}).task.reward == "geometric"


def test_the_gymnasium_environment_charges_for_idling():
    env = gymnasium.make("silr_rl/Recovery-v0", suite="paper24").unwrapped
    env.reset(seed=0)
    _, reward = env._episode.step(env._episode.situation.domain.hold(env._episode.situation.state))
    assert math.isclose(reward, -1 - 1 - 0.05)


def test_a_sweep_over_credit_compares_the_summable_reward(tmp_path):
    small = {"policy": "numeric", "suite": "paper24", "grpo.max_steps": 1, "eval.limit": 1}
    sweep = {"credit": ["step", "episode"]}
    compare_rewards(load_config(overrides=small), seeds=1, vary=sweep, gated=False, jobs=1, out=tmp_path)
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("*/run_config.json")]
    assert [config["reward"] for config in stored] == ["geometric_potential"] * 2


@pytest.mark.parametrize(
    ("key", "settings"),
    [
        ("warm_start.states", {"warm_start.steps": 0, "warm_start.states": 8}),
        ("warm_start.learning_rate", {"warm_start.steps": 0, "warm_start.learning_rate": 0.1}),
        ("warm_start.calls_per_state", {"warm_start.adapter": "warm", "warm_start.calls_per_state": 2}),
        ("warm_start.steps", {"warm_start.adapter": "warm", "warm_start.steps": 3}),
        ("adapted_layers", {"lora.target_modules": "all-linear", "adapted_layers": 0.25}),
        ("adapted_layers", {"lora.target_modules": "all-linear", "adapted_layers": 0.5}),
        ("adapted_layers", {"lora.layers_to_transform": [0], "adapted_layers": 0.25}),
        ("lora.lora_dropout", {"lora.lora_dropout": 0.1}),
    ],
)
def test_a_setting_without_effect_is_refused(key, settings):
    with pytest.raises(InputError, match=f"{key} has no effect"):
        load_config(overrides=settings)
    load_config(overrides={name: value for name, value in settings.items() if name != key})


def test_a_sweep_may_switch_a_setting_off_in_some_arms():
    config = load_config(overrides={"warm_start.states": 8})
    assert len(variants(config, {"warm_start.steps": [0, 5]})) == 2
    with pytest.raises(InputError, match="discount has no effect"):
        variants(config, {"discount": [0.95, 0.5]})


def test_nothing_asks_for_the_package_by_a_name_that_no_index_has():
    files = [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("silr_rl/**/*.py"),
        *ROOT.glob("configs/**/*.yaml"),
    ]
    assert [path.name for path in files if re.search(r"install\W+silr[-_]rl", path.read_text())] == []


def test_the_exploration_bonus_revives_an_actuator_that_is_never_tried():
    import torch

    from silr_rl.models.network import PolicyNetwork

    network, legal = PolicyNetwork(1, [2, 2, 2], []), torch.tensor([[True] * 4 + [False] * 2])
    network.head.bias.data[0] = 40.0
    network.spread(network(torch.zeros(1, 1), legal)).backward()
    assert network.head.bias.grad[:3].tolist() == pytest.approx([-0.5, 0.5, 0], abs=1e-6)
    assert load_config(overrides={"policy": "numeric"}).learner.numeric.exploration > 0
