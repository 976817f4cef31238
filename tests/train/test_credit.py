from statistics import fmean, stdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl.train.credit import episode_advantages, returns_to_go

# Returns of 3, 2 and 1. At a discount of a half, the returns to go are (2, 2), (-0.25, 1.5, 3) and (1,).
REWARDS = [[1, 2], [-1, 0, 3], [1]]
STATES = ["ab", "aac", "a"]


def advantages(credit, scale):
    found = episode_advantages(credit, REWARDS, STATES, discount=0.5, step_weight=2, scale=scale)
    assert list(map(len, found)) == [2, 3, 1]
    return [advantage for episode in found for advantage in episode]


def test_each_credit_by_hand():
    assert advantages("episode", False) == [1, 1, 0, 0, 0, -1]
    assert advantages("return_to_go", False) == pytest.approx([g - 9.25 / 6 for g in (2, 2, -0.25, 1.5, 3, 1)])
    # State a is visited four times, with a mean return to go of 1.0625; b and c once each.
    assert advantages("episode_step", False) == [1 + 1.875, 1, -2.625, 0.875, 0, -1 - 0.125]


def test_each_part_is_scaled_by_its_own_spread():
    at_a = [2, -0.25, 1.5, 1]
    first = 1 / (1 + 1e-4) + 2 * (2 - fmean(at_a)) / (stdev(at_a) + 1e-4)
    assert advantages("episode_step", True)[:2] == pytest.approx([first, 1 / (1 + 1e-4)])


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=8), st.floats(0, 1))
def test_returns_to_go_are_discounted_sums(rewards, discount):
    expected = [sum(r * discount**k for k, r in enumerate(rewards[t:])) for t in range(len(rewards))]
    assert returns_to_go(rewards, discount) == pytest.approx(expected, abs=1e-9)
