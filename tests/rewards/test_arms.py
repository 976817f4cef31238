from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, get_reward
from silr_rl.env.rules import Env
from silr_rl.rewards.arms import ARMS
from silr_rl.rewards.lookup import get_rewards
from silr_rl.verifier import reject
from tests.support import ELEMENTS, WINDY, start_of, state_of, step_between

BEFORE = {"big/a": 12, "big/b": 6, "big/c": 2, "small/x": 0.3, "small/y": 0.1}
AFTER = {"big/b": 3, "big/c": 2.08, "small/x": 0.15}
DRIFT = 0.3 * 0.04


def rewards(step, **options):
    return {arm: get_reward(arm, **options)(step) for arm in ARMS}


def test_each_arm_on_a_progress_step_worked_by_hand():
    remaining = 0.3 * ((6 + 3 + 2 + 2.08) / 20 + (0.3 + 0.15) / 0.4) / 2
    assert rewards(step_between(BEFORE, AFTER)) == pytest.approx(
        {
            "geometric": 0.6 * (12 / 20 + 0.1 / 0.4) / 2 + 0.3 * (3 / 20 + 0.15 / 0.4) / 2 - DRIFT,
            "geometric_potential": 0.6 - remaining - DRIFT,
            "count": 2 / 5,
            "count_drift": 2 / 5 - DRIFT,
            "scalar": (20.4 - 5.23) / 20.4,
            "verdict": 0.5,
            "binary": 0.5,
        }
    )


def test_a_pass_pays_its_margin_and_the_potential_left():
    step = step_between({"big/a": 4}, {}, start={"big/a": 8, "big/b": 2})
    expected = {**dict.fromkeys(ARMS, 1.25), "geometric_potential": 1.25 + 0.3 * (8 + 4) / 10, "binary": 0.5}
    assert rewards(step) == pytest.approx(expected)


@pytest.mark.parametrize(("severity", "expected"), [(1, -0.3), (5, -0.6), (21, -1.0)])
def test_a_failure_costs_by_its_worst_violation(severity, expected):
    step = step_between({"big/a": 1}, {"big/b": severity}, warning=2)
    assert rewards(step) == {**dict.fromkeys(ARMS, expected), "binary": -0.5}


def test_an_error_costs_most():
    state = state_of(BEFORE)
    assert rewards(reject(None, "no call", state, state)) == {**dict.fromkeys(ARMS, -1.0), "binary": -0.5}


def test_the_drift_charge_is_capped():
    assert get_reward("geometric")(step_between({"small/x": 1e-4}, {"small/x": 1e-3})) == pytest.approx(-0.3)


@pytest.mark.parametrize(
    ("after", "stalls"),
    [
        ({"big/a": 100, "big/b": 0.1, "small/x": 0.01}, True),
        ({"big/a": 98.5, "big/b": 0.01, "small/x": 0.0099}, True),
        ({"big/a": 97.5, "big/b": 0.1, "small/x": 0.01}, False),
        ({"big/a": 100, "big/b": 0.1, "small/x": 0.009}, False),
        ({"big/a": 100, "small/x": 0.01}, False),
    ],
)
def test_the_stall_guard_judges_each_family_alone(after, stalls):
    step = step_between({"big/a": 100, "big/b": 0.1, "small/x": 0.01}, after)
    assert rewards(step, stall_guard=True) == (dict.fromkeys(ARMS, -1.0) if stalls else rewards(step))


def test_step_cost_and_recovery_bonus():
    reward = get_reward("verdict", step_cost=0.05, recovery_bonus=1)
    assert reward(step_between(BEFORE, AFTER)) == pytest.approx(0.45)
    assert reward(step_between(BEFORE, {})) == pytest.approx(2.2)


severities = st.dictionaries(st.sampled_from(ELEMENTS), st.floats(0.01, 100), min_size=1)
shrinkings = st.dictionaries(st.sampled_from(ELEMENTS), st.just(0) | st.floats(0.3, 1))


def shrink(severity, factors):
    return {name: sigma * factors.get(name, 1) for name, sigma in severity.items() if factors.get(name, 1)}


@given(severities, shrinkings, st.floats(0.01, 100))
def test_geometric_ignores_the_unit_of_a_family(before, factors, unit):
    rescaled = shrink(before, {"small/x": unit, "small/y": unit})
    steps = (step_between(severity, shrink(severity, factors)) for severity in (before, rescaled))
    first, second = map(get_reward("geometric"), steps)
    assert first == pytest.approx(second, abs=1e-6)


@given(severities, st.lists(shrinkings, max_size=6))
def test_geometric_potential_pays_every_drift_free_recovery_the_same(start, moves):
    path = [start]
    for factors in moves:
        path.append(shrink(path[-1], factors) or path[-1])
    steps = [step_between(before, after, start) for before, after in pairwise([*path, {}])]
    assert sum(map(get_reward("geometric_potential"), steps)) == pytest.approx(1.25 + 0.6)


def test_a_users_function_by_object_file_or_module(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("def left(step):\n    return -len(step.after.severity)\n")
    monkeypatch.syspath_prepend(tmp_path)
    for reward in (lambda step: -len(step.after.severity), f"{tmp_path}/mine.py:left", "mine:left"):
        assert get_reward(reward, step_cost=0.5)(step_between(BEFORE, AFTER)) == -3.5
    with pytest.raises(InputError, match="did you mean 'left'"):
        get_reward("mine:lfet")


@pytest.mark.parametrize("function", [lambda step: 1 / 0, lambda step: float("nan"), lambda step: None])
def test_a_broken_function_is_reported_with_its_step(function):
    with pytest.raises(InputError, match=r"verdict SAFE_PROGRESS .*'big/a': 12"):
        get_reward(function)(step_between(BEFORE, AFTER))


@pytest.mark.parametrize(
    ("name", "message"),
    [("geometrc", "did you mean 'geometric'"), ("absent.py:f", "cannot import"), ("mine.py", "name the function")],
)
def test_bad_reward_names(name, message):
    with pytest.raises(InputError, match=message):
        get_reward(name)


def test_a_users_function_cannot_edit_the_step_that_others_see():
    def vandal(step):
        for held in (step.after.severity, step.before.severity, step.start.margins, step.call.arguments):
            held.clear()
        return np.True_

    step = step_between({"big/a": 4}, {"big/a": 2})
    assert get_reward(vandal)(step) == 1
    assert step == step_between({"big/a": 4}, {"big/a": 2})


@pytest.mark.parametrize("score", [-3.4e38, 1e200, 10**400])
def test_a_reward_that_would_overflow_in_training_is_refused(score):
    with pytest.raises(InputError, match="beyond the limit"):
        get_reward(lambda _: score)(step_between({"big/a": 4}, {}))


def test_lists_of_rewards_in_any_order(tmp_path):
    for name in ("r.py", "a,b.py"):
        (tmp_path / name).write_text("def mine(step):\n    return 0\n")
    assert list(get_rewards(f"{tmp_path}/r.py:mine,count")) == ["mine", "count"]
    assert list(get_rewards(["count, scalar", f"{tmp_path}/a,b.py:mine"])) == ["count", "scalar", "mine"]


def test_the_slope_by_hand_and_a_refused_call_stays_below_any_progress():
    sloped, flat = (get_reward("geometric", stall_guard=True, refusal_slope=slope) for slope in (0.5, 0))
    near, wild = (step_between({"big/a": 6}, {"big/b": sigma}) for sigma in (2, 18))
    assert (flat(near), flat(wild)) == (-0.6, -0.6)
    assert (sloped(near), sloped(wild)) == pytest.approx((-0.6 - 0.5 * 4 / 8, -0.6 - 0.5 * 36 / 24))
    _, start = start_of(WINDY)
    invalid = Env().step([start], ["?"])[0].step
    for step in (made.step for moves in Env().try_every_call(start).values() for made in moves):
        assert sloped(step) == flat(step) if flat(step) > -0.3 else sloped(invalid) <= sloped(step) < flat(step)
