import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, ttest_1samp

from silr_rl.compare.findings import pairs_of
from silr_rl.compare.statistics import difference, recovery
from silr_rl.report.contents.comparison import differences_table


def simulate(rng, seeds, spread, lead=0.0, scenarios=100):
    """Two arms on scenarios of varying difficulty. Each run has its own luck, of this spread in logits."""
    ease = rng.normal(1, 1.5, scenarios)
    return [
        rng.random((seeds, scenarios)) < expit(ease + shift + rng.normal(0, spread, (seeds, 1))) for shift in (lead, 0)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("seeds", "spread"), [(2, 0.7), (3, 0.0), (3, 0.7), (5, 0.7)])
def test_equal_arms_are_told_apart_at_most_about_once_in_twenty(seeds, spread):
    rng = np.random.default_rng(0)
    results = [difference(*simulate(rng, seeds, spread, scenarios=40)) for _ in range(300)]
    assert np.mean([result["p"] < 0.05 for result in results]) < 0.07


def test_a_real_lead_is_found():
    rng = np.random.default_rng(0)
    results = [difference(*simulate(rng, 5, 0.2, lead=1.5)) for _ in range(50)]
    assert np.mean([result["p"] < 0.05 and result["ci95"][0] > 0 for result in results]) > 0.9


def test_when_only_seeds_vary_it_is_the_paired_t_test():
    wins = [10, 20, 27]  # on different scenarios in each seed, so that scenarios add no variance of their own
    first = [
        [start <= place < start + won for place in range(60)] for start, won in zip((0, 10, 30), wins, strict=True)
    ]
    result, expected = difference(first, [[False] * 60] * 3), ttest_1samp(np.array(wins) / 60, 0)
    assert result["p"] == pytest.approx(expected.pvalue)
    assert result["ci95"] == pytest.approx(list(expected.confidence_interval()))


def test_the_edges():
    won, lost = [[True] * 3] * 3, [[False] * 3] * 3
    assert difference(won, won)["p"] == 1
    assert difference(won, won)["ci95"][1] == pytest.approx(binomtest(0, 3).proportion_ci().high)
    assert difference(won, lost)["p"] == binomtest(3, 3).pvalue  # three scenarios prove little, in any number of seeds
    assert difference([[True] * 17 + [False] * 3], [[False] * 17 + [True] * 3])["p"] == pytest.approx(0.0026, abs=1e-4)
    assert difference([[True], [True]], [[False], [True]])["ci95"] is None
    assert recovery(won)["ci95"] == pytest.approx(list(binomtest(3, 3).proportion_ci(method="wilson")))


@given(st.integers(1, 4), st.integers(2, 30), st.floats(0, 1), st.floats(0, 1), st.booleans(), st.integers(0, 99))
def test_p_and_the_interval_never_disagree(seeds, scenarios, one, other, alike, seed):
    draws = np.random.default_rng(seed).random((2, 1 if alike else seeds, scenarios)) * np.ones((seeds, 1))
    found = difference(draws[0] < one, draws[1] < other)
    assert (found["ci95"][0] > 0 or found["ci95"][1] < 0) == (found["p"] < 0.05)
    assert found["bootstrap_ci95"][0] < found["bootstrap_ci95"][1]


@pytest.mark.slow
def test_a_difference_is_covered_when_arms_differ_by_the_day():
    rng, days = np.random.default_rng(0), np.arange(20).repeat(10).tolist()
    covered = np.zeros(2)
    for _ in range(150):
        arms = [rng.random((10, 200)) < expit(rng.normal(0, 1, 20).repeat(10)) for _ in range(2)]
        covered += [difference(*arms, known)["p"] >= 0.05 for known in (days, None)]
    assert covered[0] / 150 > 0.92 > 0.7 > covered[1] / 150


def findings(first, second, margin=0.02):
    by_arm = {
        arm: [{"outcomes": {f"{n:03}": "recovered" if won else "lost" for n, won in enumerate(row)}} for row in rows]
        for arm, rows in (("a", first), ("b", second))
    }
    pairs = pairs_of(by_arm, margin)
    return pairs[0], differences_table("", "", pairs, "", margin).rows[0][-1]


def test_a_pair_that_lacks_only_seeds_is_told_how_many():
    won, lost = [n < 60 for n in range(200)], [False] * 200
    assert findings([won] * 2, [lost] * 2)[1] == "the data cannot separate them; needs about 3 seeds"
    assert findings([won] * 3, [lost] * 3)[1] == "a is better"
    assert findings([won] * 3, [won] * 3)[1] == "equivalent within ±0.02"
    assert findings([won[50:90]] * 3, [won[50:90]] * 3)[1].endswith("needs more scenarios")


def test_the_seeds_that_are_asked_for_mostly_decide():
    rng = np.random.default_rng(0)
    asked = [findings(*simulate(rng, 4, 0.4, lead=0.4, scenarios=200))[0]["seeds_needed"] for _ in range(30)]
    seeds = int(np.median([count for count in asked if count]))
    assert 4 < seeds < 40
    assert (
        np.mean([findings(*simulate(rng, seeds, 0.4, lead=0.4, scenarios=200))[0]["separated"] for _ in range(30)])
        > 0.5
    )
