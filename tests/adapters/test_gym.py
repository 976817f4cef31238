import math
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from silr_rl import InputError, Verdict, evaluate, get_reward, load_suite
from tests.launching import run_forked
from tests.support import ROOT, WINDY, write_lines

SERVICES = {
    "id": "busy",
    "domain": f"{ROOT}/rewards/custom_domain.py:Services",
    "requests": {"web": 250, "api": 40, "search": 20},
    "replicas": {"web": 1, "api": 1, "search": 9},
    "memory_gb": 12,
}


def make(suite, **options):
    return gymnasium.make("silr_rl/Recovery-v0", suite=suite, **options)


@pytest.mark.filterwarnings("error::UserWarning:gymnasium")
@pytest.mark.parametrize(("suite", "joint"), [("anm", False), ("paper24", True), ("city", False), (SERVICES, True)])
def test_gymnasiums_checker_passes(suite, joint, tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [suite]) if isinstance(suite, dict) else suite
    check_env(make(suite, joint=joint).unwrapped)


@pytest.mark.parametrize(("gate", "joint"), [("none", False), ("structured", False), ("structured", True)])
def test_an_episode_is_the_one_that_evaluation_plays(gate, joint):
    suite = load_suite("anm-dual:dev")
    env = make(suite, gate=gate, joint=joint, reward=(reward := get_reward("count")))
    env.action_space.seed(0)
    for seed in range(8):
        (_, info), ended, cut_off, calls, verdicts = env.reset(seed=seed), False, False, [], []
        while not (ended or cut_off):
            _, paid, ended, cut_off, info = env.step(env.action_space.sample(info["action_mask"]))
            step = info["verified_step"]
            assert paid == reward(step)
            calls.append(step.call)
            verdicts.append(step.verdict)
        assert Verdict.ERROR not in verdicts
        replayed = iter(calls)
        options = {"scenario": info["scenario"], "gate": gate, "joint": joint, "beside_opf": False}
        [trace] = evaluate(lambda _, replayed=replayed: next(replayed), suite, **options).traces()
        assert ([p["verdict"] for p in trace["proposals"]], trace["outcome"]) == (verdicts, info["outcome"])
        assert cut_off == (info["outcome"] == "out_of_steps")


def test_the_mask_is_what_the_domain_accepts(tmp_path):
    env = make(write_lines(tmp_path / "s.jsonl", [WINDY, {**WINDY, "id": "gusty", "potential_mw": {"2": 30, "4": 45}}]))
    legal = []
    for action in range(env.action_space.n):
        _, info = env.reset(options={"scenario": "windy"})
        legal.append(env.step(action)[4]["verified_step"].verdict is not Verdict.ERROR)
    assert (legal, legal.count(False)) == (info["action_mask"].astype(bool).tolist(), 5)
    assert env.unwrapped.action_masks().tolist() == legal


def test_features_by_hand(tmp_path):
    def named(scenario):
        env = make(write_lines(tmp_path / "s.jsonl", [scenario]))
        return dict(zip(env.unwrapped.feature_names, env.reset()[0].tolist(), strict=True))

    default, grid = named(SERVICES), named(WINDY)
    numbers = {"requests.web": 250, "memory_gb": 12, "severity.busy/web": 170, "severity.memory/host": 7.5}
    assert {key: math.sinh(default[key]) for key in numbers} == pytest.approx(numbers, rel=1e-5)
    assert (default["violated.busy/web"], default["violated.busy/api"]) == (1, 0)
    # 40 MW of wind less 5 of load flow back over a line of 18 MVA, and the largest device has 50 MW.
    assert (grid["p.wind"], grid["loading.2-4"]) == pytest.approx((40 / 50, -35 / 18), rel=0.01)


def test_the_splits_share_their_spaces():
    train, test = make("anm-hard:train"), make("anm-hard:test")
    assert (train.observation_space, train.action_space) == (test.observation_space, test.action_space)


def test_misuse_is_named():
    env = make("paper24", max_steps=1, gate="none")
    with pytest.raises(InputError, match="did you mean 'scenario'"):
        env.unwrapped.reset(options={"scenarios": "x"})
    env.reset(seed=0)
    with pytest.raises(InputError, match="not in Discrete"):
        env.unwrapped.step(np.int64(-1))
    env.step(0)
    with pytest.raises(InputError, match="call reset"):
        env.step(0)


@pytest.mark.slow
def test_a_stock_learner_improves(tmp_path):
    before, after = map(
        float, re.findall(r": ([\d.]+)", run_forked(ROOT / "train" / "sb3_ppo.py", 8_000, "paper24", cwd=tmp_path))
    )
    assert after > before + 0.2


def test_several_networks_are_refused_by_name():
    with pytest.raises(InputError, match=r"Gymnasium environment .* one network.* citylearn"):
        make(["paper24", "city"])
