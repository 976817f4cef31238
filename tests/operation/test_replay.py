"""Our actions, played again in the real environments, must give our figures."""

import json

import gymnasium
import numpy as np
import pytest
from citylearn.agents.rbc import BasicBatteryRBC
from citylearn.citylearn import CityLearnEnv
from gym_anm.agents.mpc_constant import MPCAgentConstant
from gym_anm.agents.mpc_perfect import MPCAgentPerfect
from gym_anm.envs import ANM6Easy

from silr_rl import InputError, Shield, operate
from silr_rl.domains.citylearn.synthetic import write_district
from silr_rl.policies.agents import MPC
from silr_rl.runtime.imports import import_named
from tests.support import ROOT, edit_json, shared_file

OWN = f"""
import sys
import numpy as np
from gym_anm import ANMEnv
sys.path.insert(0, {str(ROOT)!r})
from tests.feeders import chain

class Gusty(ANMEnv):
    def __init__(self):
        network = {{key: np.array(value, object) if key != "baseMVA" else value for key, value in chain().items()}}
        super().__init__(network, "state", 1, 0.5, 0.9, 50, np.array([[0, 47]]), (1, 100))

    def init_state(self):
        return np.array([0, -1, 1, 0, 0, -0.2, 0, 0, self.np_random.uniform(0, 4), 1, 0])

    def next_vars(self, s_t):
        return np.array([-4 * self.np_random.random(), 5 * self.np_random.random(), (s_t[-1] + 1) % 48])

class Responsive(Gusty):
    def next_vars(self, s_t):
        return np.array([-s_t[8], 1, 0])
"""


@pytest.fixture(scope="module")
def district(tmp_path_factory):
    schema = write_district(tmp_path_factory.mktemp("district"), buildings=3, days=21)
    edit_json(schema, "observations.hour", {"active": True, "shared_in_central_agent": True})
    edit_json(schema, "root_directory", str(schema.parent))
    return schema


def city_env(schema, first, ticks):
    options = {"central_agent": True, "offline": True, "episode_time_steps": [(first, first + ticks)]}
    return CityLearnEnv({**json.loads(schema.read_text()), "root_directory": str(schema.parent)}, **options)


def assert_replays(operation, env, seed):
    env.reset(seed=seed)
    grid, paid, violated, curtailed = env.unwrapped, 0, 0, 0
    for tick in operation.traces():
        paid += grid.gamma ** tick["tick"] * env.step(np.array(tick["action"]))[1]
        violated += grid.penalty > 0
        curtailed += sum(unit.p_pot - unit.p for unit in grid.simulator.devices.values() if unit.type == 2)
    summary = operation.summary
    assert summary["discounted_return"] == pytest.approx(paid, rel=1e-3)
    assert summary["violation_ticks"] == violated > 0
    assert summary["curtailed_mwh"] == pytest.approx(curtailed * grid.simulator.baseMVA * grid.delta_t, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"gate": "structured", "foresight": True, "lookahead": 1}])
def test_anm6easy(options):
    assert_replays(operate("random", ticks=60, seed=3, **options), gymnasium.make("gym_anm:ANM6Easy-v0"), 3)


def test_a_users_own_random_environment(tmp_path):
    (path := tmp_path / "envs.py").write_text(OWN)
    env = import_named("", str(path), "Gusty", "", callable)()
    assert_replays(operate("rule", f"anm:{path}:Gusty", ticks=40, seed=1), env, 1)
    with pytest.raises(InputError, match="reads the set-points or the charge"):
        operate("hold", f"anm:{path}:Responsive")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), [("mpc", MPCAgentConstant), ("mpc-perfect", MPCAgentPerfect)])
def test_the_mpc_is_gym_anms(name, kind):
    operation, env, paid = operate(name, ticks=12), ANM6Easy(), 0
    env.reset(seed=0)
    agent = kind(env.simulator, env.action_space, env.gamma, MPC[name][1], MPC[name][0])
    for tick in range(12):
        paid += env.gamma**tick * env.step(agent.act(env))[1]
    assert operation.summary["discounted_return"] == pytest.approx(paid, rel=0.01)
    assert operation.summary["foresight"] == (name == "mpc-perfect")


@pytest.mark.slow
@pytest.mark.parametrize("real", [False, True])
def test_citylearn(real, district):
    schema = shared_file("citylearn_2022_phase_1") / "schema.json" if real else district
    operation = operate("random", f"citylearn:{schema}:test", episodes=1, ticks=48)
    env, ticks = city_env(schema, 168, 48), list(operation.traces())
    env.reset()
    for tick in ticks:
        env.step([tick["action"]])
    drawn = np.array([home.net_electricity_consumption[:48] for home in env.buildings])
    tariff, limits = env.buildings[0].pricing.electricity_pricing[:48] if real else 1, ticks[0]["next"]
    beyond = (drawn.sum(0) > limits["import_limit_kw"]) | (-drawn.sum(0) > limits["export_limit_kw"])
    assert operation.summary["cost"] == pytest.approx((drawn.clip(min=0) * tariff).sum(), rel=1e-3)
    assert operation.summary["violation_ticks"] == beyond.sum() > 0
    theirs = env.evaluate().query("level == 'district'").set_index("cost_function").value
    assert operation.summary["indicators"] == pytest.approx(
        {name: theirs[name] for name in operation.summary["indicators"]}
    )
    assert "ramping_average" in operation.summary["indicators"]


def test_the_rule_based_controller_is_citylearns(district):
    env = city_env(district, 0, 30)
    agent, (observations, _) = BasicBatteryRBC(env), env.reset()
    for tick in operate("rbc", f"citylearn:{district}", ticks=30).traces():
        [action] = agent.predict(observations)
        assert tick["action"] == pytest.approx(action)
        observations = env.step([action])[0]


@pytest.mark.parametrize("foresight", [False, True])
def test_the_wrapper_shields_gym_anm_as_operate_does(foresight):
    env = Shield(gymnasium.make("gym_anm:ANM6Easy-v0"), foresight=foresight)
    env.reset(seed=0)
    reckless = "solar(30,0); wind(50,0); battery(-40,0)"
    ticks = list(
        operate(lambda _: reckless, gate="structured", foresight=foresight, joint=True, calls=1, ticks=15).traces()
    )
    for tick in ticks:
        _, reward, *_, info = env.step(np.array([30.0, 50, 0, 0, -40, 0]))
        assert info["shield"]["action"] == pytest.approx(tick["action"], abs=0.01)
        assert (info["shield"]["intervention"], info["shield"]["foresight"]) == (tick["intervention"], foresight)
        assert reward == pytest.approx(tick["reward"], abs=0.01)
    assert any(tick["intervention"] for tick in ticks)


def test_the_wrapper_keeps_a_districts_feeder_within_its_limit(district):
    def peak(env):
        env.reset()
        for step in range(24):
            env.step([np.full(3, (1.0, -0.3, -0.3)[step % 3])])
        return max(env.unwrapped.net_electricity_consumption[:24])

    assert (
        peak(Shield(city_env(district, 0, 24), foresight=True, import_limit_kw=10))
        <= 10
        < peak(city_env(district, 0, 24))
    )
    with pytest.raises(InputError, match="needs a gym-anm environment, a CityLearnEnv or"):
        Shield(gymnasium.make("CartPole-v1"))
