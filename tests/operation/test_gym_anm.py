"""A timeline and the shield follow a gym-anm environment as it really steps, however a user has changed it."""

import gymnasium
import numpy as np
import pytest
from gym_anm.envs import ANM6Easy

from silr_rl import InputError, Shield, operate
from tests.operation import anm_variants

MILD = np.array([10.0, 12, 0, 0, 0, 0])


def timeline(name):
    return f"anm:{anm_variants.__file__}:{name}"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["Derated", "Widened", "Rewired", "HalfRewired", "NarrowedAtReset", "Clocked", "Bouncing", "OwnDice"]
)
def test_each_tick_is_the_real_environments(name):
    def swinging(seen):
        return f"battery({(-12, 12)[seen.fields['tick'] % 2]})"

    ticks = list(operate(swinging, timeline(name), ticks=8, calls=1, seed=3).traces())
    env = getattr(anm_variants, name)()
    env.reset(seed=3)
    for tick in ticks:
        assert tick["reward"] == pytest.approx(env.step(np.array(tick["action"]))[1], abs=0.005)
        assert tick["violated"] == (env.penalty > 0)
        assert tick["next"]["soc_mwh"]["6"] == pytest.approx(100 * env.simulator.devices[6].soc, abs=0.01)
    assert len(ticks) == 8


@pytest.mark.parametrize(
    ("name", "message"), [("Watchful", "reads the set-points or the charge"), ("Failing", "more of its network")]
)
def test_what_a_timeline_cannot_follow_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        operate("hold", timeline(name), ticks=2)


@pytest.mark.parametrize("name", ["Clocked", "OwnDice"])
def test_foresight_sees_the_next_step_and_does_not_disturb_it(name):
    def played(env):
        env.reset(seed=3)
        return [(env.step(2 * MILD)[4], env.unwrapped.penalty > 0) for _ in range(8)]

    kind = getattr(anm_variants, name)
    overloaded = [beyond for _, beyond in played(kind())]
    assert {*overloaded} == {True, False}
    judged = played(Shield(kind(), gate="none", foresight=True))
    assert [beyond for _, beyond in judged] == [info["shield"]["verdict"] != "PASS" for info, _ in judged] == overloaded


@pytest.mark.parametrize(
    "change",
    [
        lambda grid: setattr(grid.branches[1, 3], "rate", 0.05),
        lambda grid: setattr(grid.buses[3], "v_max", 1.0),
    ],
)
def test_the_shield_follows_a_change_in_the_middle_of_an_episode(change):
    def noon():
        env = ANM6Easy()
        env.next_vars = lambda _: np.array([-1, -5, -1, 20, 20, 0])
        return env

    def penalties(env):
        env.reset(seed=0)
        before = [env.step(MILD) and env.unwrapped.penalty for _ in range(2)]
        change(env.unwrapped.simulator)
        env.step(MILD)
        return before[-1], env.unwrapped.penalty > 0

    assert penalties(noon()) == (0, True)
    assert penalties(Shield(noon())) == (0, False)


def test_an_action_is_judged_as_a_wrapper_passes_it_on():
    def applied(env, action):
        env.reset(seed=0)
        return np.array([env.step(action)[4]["shield"]["action"] for _ in range(3)])

    scaled = Shield(gymnasium.wrappers.RescaleAction(ANM6Easy(), np.float64(-1), np.float64(1)))
    reckless = np.array([30.0, 50, 0, 0, -40, 0])
    expected = applied(Shield(ANM6Easy()), reckless)
    assert not np.allclose(expected, reckless)
    assert applied(scaled, np.array([1, 1, 0, 0, -0.8, 0])) == pytest.approx(expected, abs=0.01)
