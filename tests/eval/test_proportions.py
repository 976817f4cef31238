"""Coverage is summed over the multinomial exactly where it can be, and otherwise simulated."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, multinomial

from silr_rl import evaluate, load_suite
from silr_rl.eval.proportions import paired_comparison, rate_interval, wilson_interval


@cache
def paired(wins, losses, ties):
    first, second = [1] * wins + [0] * (losses + ties), [0] * wins + [1] * losses + [0] * ties
    return paired_comparison(dict(enumerate(first)), dict(enumerate(second)))


@given(st.integers(0, 40), st.integers(0, 40), st.integers(2, 200))
def test_the_interval_leaves_out_zero_exactly_when_mcnemars_test_rejects(wins, losses, ties):
    found = paired(wins, losses, ties)
    low, high = found["ci95"]
    assert found["p"] == pytest.approx(binomtest(wins, wins + losses).pvalue if wins + losses else 1)
    assert (low > 0 or high < 0) == (found["p"] < 0.05)
    assert low < found["difference"] < high
    expected = binomtest(wins, wins + ties).proportion_ci(method="wilson")
    assert wilson_interval(wins, wins + ties) == pytest.approx(tuple(expected))


def test_identical_outcomes_leave_room_for_what_was_not_seen():
    unseen = binomtest(0, 200).proportion_ci().high
    assert paired(0, 0, 200)["ci95"] == pytest.approx([-unseen, unseen])
    assert 1 - 3 * unseen < paired(200, 0, 0)["ci95"][0] <= 1 - 2 * unseen  # what was missed may all be losses
    assert paired(5, 0, 195)["ci95"][0] <= 0 < paired(6, 0, 194)["ci95"][0]  # p is 0.0625, and then 0.031


@pytest.mark.parametrize("chances", [(0.02, 0.0), (0.1, 0.1), (0.3, 0.05), (0.6, 0.3), (0.95, 0.0)])
def test_the_paired_interval_covers(chances):
    total, truth = 20, chances[0] - chances[1]
    counts = [(wins, losses, total - wins - losses) for wins in range(total + 1) for losses in range(total + 1 - wins)]
    covers = [paired(*count)["ci95"][0] <= truth <= paired(*count)["ci95"][1] for count in counts]
    assert multinomial.pmf(counts, total, [*chances, 1 - sum(chances)]) @ covers >= 0.95


@pytest.mark.slow
def test_intervals_cover_when_a_days_scenarios_are_alike_and_would_not_without_the_days():
    rng, days = np.random.default_rng(0), {n: n // 10 for n in range(200)}
    covered = np.zeros((2, 2))
    for _ in range(300):
        first, second = (
            dict(enumerate((rng.random(200) < expit(rng.normal(0, 2, 20).repeat(10))).tolist())) for _ in "ab"
        )
        for row, known in enumerate((days, None)):
            low, high = rate_interval(first, known)
            covered[row] += low <= 0.5 <= high, paired_comparison(first, second, known)["p"] >= 0.05
    assert (covered[0] / 300 > 0.92).all()
    assert (covered[1] / 300 < 0.8).all()


def test_citylearns_scenarios_are_grouped_by_their_day():
    summary = evaluate("random", suite := load_suite("city:test"), limit=60).summary
    assert summary["days"] == {scenario.id: scenario.state.time_step // 24 for scenario in suite.scenarios[:60]}
    assert summary["ci95"][1] > wilson_interval(summary["recovered"], 60)[1]
    assert evaluate("random", "paper24", limit=2).summary["days"] is None
