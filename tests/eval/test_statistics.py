from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, rankdata, wilcoxon

from silr_rl.eval.statistics import add_holm, cluster_difference, cluster_interval, mean_interval, signed_rank_p


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9))
def test_the_signed_rank_test_against_every_pattern_of_signs(differences):
    nonzero = np.array([d for d in differences if d])
    ranks = rankdata(abs(nonzero))
    sums = [abs(ranks @ signs) for signs in product((-1, 1), repeat=len(nonzero))]
    expected = np.mean(np.array(sums) >= abs(ranks @ np.sign(nonzero)))
    assert signed_rank_p(differences, list(map(str, range(len(differences))))) == pytest.approx(expected)


def test_repeating_a_scenario_adds_no_evidence():
    values, names = np.random.default_rng(0).normal(0.3, 1, 30).tolist(), list(map(str, range(30)))
    assert signed_rank_p(values * 5, names * 5) == pytest.approx(wilcoxon(values).pvalue)
    low, high = cluster_interval(values * 5, names * 5)
    assert high - low == pytest.approx(2 * 1.96 * np.std(values) / 30**0.5, rel=0.1)
    assert cluster_interval(values, ["one"] * 30) is signed_rank_p(values, ["one"] * 30) is None


def test_holms_correction_by_hand():
    tests = [{"p": p} for p in (0.04, None, 0.01, 0.03, 0.5)]
    add_holm(tests)
    assert [test["p_holm"] for test in tests] == pytest.approx([0.09, None, 0.04, 0.09, 0.5])


@given(st.lists(st.integers(-2, 5) | st.just(-40), min_size=2, max_size=20))
def test_a_mean_differences_p_and_interval_never_disagree(gaps):
    found = cluster_difference(gaps, list(map(str, range(len(gaps)))), (-40, 40))
    assert (found["ci95"][0] > 0 or found["ci95"][1] < 0) == (found["p"] < 0.05)


def test_identical_values_get_the_exact_interval_or_none():
    exact, names = list(binomtest(16, 16).proportion_ci()), list(map(str, range(16)))
    assert cluster_interval([1.0] * 16, names, (0, 1)) == pytest.approx(exact)
    assert mean_interval([1.0] * 16, (0, 1)) == pytest.approx(exact)
    assert cluster_interval([1.0] * 16, names) is None
