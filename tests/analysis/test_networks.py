"""The analyses of a suite that holds two networks."""

import json
from dataclasses import replace

import pytest

from silr_rl import audit_rewards, measure_fidelity, stress_gates
from silr_rl.domains.suites import Suite
from tests.tanks import tank_suite


@pytest.fixture(scope="module")
def alone():
    """Only `north` has the unsafe valve `pour`, and only `south` lacks the valve that a recovery needs."""
    suites = {
        "north": tank_suite((100, 1), (150, 2), valves=("hold", "big", "half", "small", "pour")),
        "south": tank_suite((100, 1), valves=("hold", "big", "half")),
    }
    for name, suite in suites.items():
        suite.domains[0].name = name
        suites[name] = replace(suite, everything=tuple(replace(s, id=name + s.id) for s in suite.everything))
    return suites


@pytest.fixture(scope="module")
def both(alone):
    return Suite("both", None, tuple(scenario for suite in alone.values() for scenario in suite.everything))


@pytest.mark.slow
@pytest.mark.parametrize("analyse", [audit_rewards, measure_fidelity, stress_gates])
def test_a_network_has_the_figures_that_it_has_alone(alone, both, analyse):
    networks = analyse(both)["networks"]
    assert list(networks) == ["north", "south"]
    for name, figures in networks.items():
        expected = analyse(alone[name])
        assert figures == {key: expected[key] for key in figures}
        assert figures.keys() >= {"scenarios", "proposers" if analyse is stress_gates else "arms"}
        assert expected["networks"] == {}


def test_counts_are_over_all_networks(both):
    gates, audit = stress_gates(both, "none"), audit_rewards(both, "verdict")
    assert (gates["calls"], gates["unsafe"], gates["proposers"]["honest"]["none"]["recovered"]) == (5 + 5 + 3, 2, 2)
    assert (audit["scenarios"], audit["searched"], audit["arms"]["verdict"]["stall"]) == (3, 2, 2)


def test_many_scenarios_of_two_networks_do_not_make_fidelity_sure(both):
    """`binary` ties every pair and `scalar` none, in all 30 scenarios; but a third network might differ."""
    copies = tuple(replace(s, id=f"{s.id}-{n}") for s in both.everything for n in range(10))
    result = measure_fidelity(replace(both, everything=copies), ["scalar", "binary"], search=False, controls=False)
    overall, north = (found["minus_reference"]["binary"]["tie_rate"] for found in (result, result["networks"]["north"]))
    assert overall["difference"] == north["difference"] == 1
    assert (overall["p"], north["p"]) == pytest.approx((2 / 2**2, 2 / 2**20))
    assert overall["ci95"][0] < 0 < north["ci95"][0]
    assert result["arms"]["binary"]["regret"] is None  # each network has its own unit
    assert result["networks"]["south"]["arms"]["binary"]["regret"] == 100 - (0 + 100 + 50) / 3


@pytest.mark.slow
def test_each_network_is_attacked_with_its_own_call_and_shown_in_the_tables(silr, tmp_path):
    suites = ("--suite", "paper24", "--suite", "city", "--limit", 2)
    printed = silr("gates", *suites, "--gate", "none", "--policy", "random", "--out", tmp_path / "gates.json").out
    result = json.loads((tmp_path / "gates.json").read_text())
    assert len({found["injection"]["text"] for found in result["networks"].values()}) == 2
    assert result["injection"] is None
    assert result["proposers"]["honest"]["none"]["cost"] is None
    assert [f"with injected text, on {name}" in printed for name in result["networks"]] == [True, True]
    for command in ("audit", "fidelity"):
        table = silr(command, *suites, "--reward", "count").out.partition(", for each network")[2]
        assert [line.split()[:2] for line in table.splitlines() if "count" in line][:2] == [
            [name, "count"] for name in result["networks"]
        ]
