"""Intervals and tests over networks, by seeded simulation from populations whose true rate is known."""

import numpy as np
import pytest

from silr_rl.compare.statistics import difference, recovery
from silr_rl.eval.proportions import paired_comparison, rate_interval

TRIALS = 100
# 95% less three standard errors of so many trials.
LEAST_COVERAGE = 0.885
SIZES = {"two": [100] * 2, "three unequal": [150, 20, 5], "ten": [20] * 10, "thirty unequal": [3, 8, 20] * 10}
# Each network's rate, and their mean.
RATES = {
    "spread": (lambda rng, count: rng.beta(8, 2, count), 0.8),
    "mostly perfect": (lambda rng, count: np.where(rng.random(count) < 0.1, 0.3, 1.0), 0.93),
}


@pytest.fixture
def fewer_draws(monkeypatch):
    monkeypatch.setattr("silr_rl.eval.statistics.RESAMPLES", 1_000)
    monkeypatch.setattr("silr_rl.compare.statistics.CLUSTER_RESAMPLES", 10)


def networks_of(sizes):
    return np.repeat(np.arange(len(sizes)), sizes).tolist()


def named(values):
    return dict(enumerate(np.asarray(values).tolist()))


def covers(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


def two_arms(rng, networks, gain, spread, seeds):
    """The first is better by `gain` in the mean, by an amount that varies between networks and between seeds."""
    gains = rng.normal(gain, spread, max(networks) + 1)[networks] + rng.normal(0, 0.01, (seeds, 1))
    luck = rng.random((seeds, len(networks)))
    return luck < 0.5 + gains, np.where(rng.random(luck.shape) < 0.1, 1 - luck, luck) < 0.5


@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("rates", RATES)
def test_the_interval_of_a_rate_covers_that_of_further_networks(sizes, rates):
    rng, (draw, truth), networks = np.random.default_rng(0), RATES[rates], networks_of(SIZES[sizes])
    samples = [named(rng.random(len(networks)) < draw(rng, len(SIZES[sizes]))[networks]) for _ in range(TRIALS)]
    assert covers([rate_interval(won, networks=named(networks)) for won in samples], truth) >= 0.95
    assert covers(map(rate_interval, samples), truth) < LEAST_COVERAGE  # as if scenarios were independent


@pytest.mark.parametrize("count", [2, 30])
def test_networks_that_are_all_recovered_give_the_exact_interval_of_so_many_trials(count):
    networks = networks_of([50] * count)
    interval = rate_interval(named([True] * len(networks)), networks=named(networks))
    assert interval == pytest.approx([0.025 ** (1 / count), 1], abs=0.006)


def test_many_networks_give_a_narrow_interval():
    networks = networks_of([10] * 200)
    low, high = rate_interval(named(([True] * 9 + [False]) * 200), networks=named(networks))
    assert 0.88 < low < 0.9 < high < 0.91


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("seeds", [1, 5])
def test_the_interval_of_a_difference_covers_that_on_further_networks(sizes, seeds):
    rng, networks = np.random.default_rng(0), networks_of(SIZES[sizes])
    arms = [two_arms(rng, networks, 0, 0.15, seeds) for _ in range(TRIALS)]
    found = [difference(*pair, networks=networks) for pair in arms]
    assert covers([each["ci95"] for each in found], 0) >= LEAST_COVERAGE
    assert all((each["p"] < 0.05) != (each["ci95"][0] <= 0 <= each["ci95"][1]) for each in found)
    assert covers([recovery(first, networks=networks)["ci95"] for first, _ in arms], 0.5) >= LEAST_COVERAGE
    assert covers([difference(*pair)["ci95"] for pair in arms], 0) < covers([each["ci95"] for each in found], 0)


@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize("seeds", [1, 5])
def test_a_gain_on_most_of_forty_networks_is_found(seeds):
    rng, networks = np.random.default_rng(0), networks_of([10] * 40)
    found = [difference(*two_arms(rng, networks, 0.1, 0.04, seeds), networks=networks) for _ in range(30)]
    assert np.mean([each["p"] < 0.05 for each in found]) > 0.8


@pytest.mark.parametrize(("count", "p"), [(2, 1 / 2), (5, 1 / 16), (6, 1 / 32)])
def test_winning_every_scenario_of_a_few_networks_is_a_sign_test_on_the_networks(count, p):
    networks = networks_of([100] * count)
    won, lost = [True] * len(networks), [False] * len(networks)
    assert paired_comparison(named(won), named(lost), networks=named(networks))["p"] == pytest.approx(p)
    assert difference([won] * 5, [lost] * 5, networks=networks)["p"] == pytest.approx(p)
