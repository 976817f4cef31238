"""No saving buys a violation, and a worse violation never scores higher."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from silr_rl.rewards.upkeep import upkeep_for
from silr_rl.verifier import Call, measure, verify

COSTS, OVERLOADS = st.floats(-1e3, 1e3), st.floats(1e-6, 1e6)


def tick(overload, cost):
    [found] = measure(["loading/line"], [100 + overload], high=100, critical=20, cost=cost)
    return verify(Call("hold", {}), found, found, found)


SAMPLES = st.lists(st.tuples(st.floats(0, 500), COSTS), min_size=1, max_size=4)
REWARDS = st.builds(
    lambda sample, weight: upkeep_for([tick(*seen).after for seen in sample], weight), SAMPLES, st.floats(0.1, 10)
)


@given(REWARDS, OVERLOADS, COSTS, st.integers(2, 3000))
def test_no_run_of_free_ticks_makes_up_for_one_violation(reward, overload, cost, length):
    assert reward(tick(overload, cost)) + (length - 1) * reward(tick(0, -1e9)) < length * reward(tick(0, 1e9))


@given(REWARDS, OVERLOADS, st.integers(0, 95))
def test_nor_does_discounting_hide_one_within_an_episode(reward, overload, place):
    def worth(ticks):
        return sum(0.98**n * reward(step) for n, step in enumerate(ticks))

    free = [tick(0, -1e9)] * 96
    assert worth([*free[:place], tick(overload, -1e9), *free[place + 1 :]]) < worth([tick(0, 1e9)] * 96)


@given(REWARDS, OVERLOADS, OVERLOADS, COSTS, COSTS)
def test_a_worse_violation_never_scores_higher_and_a_collapse_is_worst(reward, mild, more, first, second):
    collapse = reward(tick(float("nan"), 0))
    assert collapse <= reward(tick(mild + more, first)) <= reward(tick(mild, second)) < 0


def test_one_gross_overload_does_not_pay_for_sparing_a_few_mild_ones():
    reward = upkeep_for([tick(90, 10).after])
    assert reward(tick(308, 0)) < reward(tick(56, 15))
    assert reward(tick(250, 0)) + 4 * reward(tick(0, 0)) < 5 * reward(tick(10, 15))


def test_the_formula_that_trades_savings_for_violations_is_one_setting_away():
    reward = upkeep_for([tick(90, 10).after], safety_first=False)
    assert [reward(tick(*case)) for case in ((0, 3), (30, 3), (float("nan"), 0))] == pytest.approx([0.8, -0.45, -2])


@given(st.lists(st.tuples(st.integers(-30, 0), st.floats(0, 1e4)), min_size=2, max_size=16))
def test_in_a_group_savings_only_order_the_samples_that_are_as_safe(samples):
    from silr_rl.train.critic import safest_first

    safety, worth = torch.tensor(samples, dtype=torch.float64).T
    [scores] = safest_first(safety[None], worth[None])
    ranked = scores[sorted(range(len(samples)), key=samples.__getitem__)]
    assert (ranked.diff() >= 0).all()
    assert safest_first(torch.tensor([[0, 0, -0.01]]), torch.tensor([[0.0, 1, 9]])).argsort().tolist() == [[2, 0, 1]]
