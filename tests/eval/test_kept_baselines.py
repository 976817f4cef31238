"""A baseline is played once on a suite, and again only when something changes that it depends on."""

import pytest

from silr_rl import evaluate, load_suite
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.policies import baselines, blind
from silr_rl.store import cache
from tests.networks import describe
from tests.support import ROOT, write_lines


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The names of the costly functions that have been called, under an empty cache."""
    monkeypatch.setenv("SILR_CACHE", str(tmp_path / "cache"))
    called = []

    def watch(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **more: called.append(name) or function(*given, **more))

    watch(PowerDomain, "opf")
    watch(PowerDomain, "rule")
    watch(baselines, "find_recovery")
    watch(blind, "fit_blind")
    return called


@pytest.mark.parametrize("policy", ["rule", "opf", "planner", "blind"])
def test_a_second_evaluation_gives_the_same_without_the_work(policy, work):
    first = evaluate(policy, "paper24", limit=3)
    assert work
    work.clear()
    second = evaluate(policy, "paper24", limit=3, seed=1)
    assert not work
    assert (second.summary, [*second.traces()]) == ({**first.summary, "seed": 1}, [*first.traces()])


@pytest.mark.parametrize("change", [{"gate": "structured"}, {"max_steps": 2}, {"joint": True}, {"limit": 4}])
def test_other_rules_and_further_scenarios_are_played(change, work, monkeypatch, tmp_path):
    evaluate("rule", "paper24", limit=3, beside_opf=False)
    work.clear()
    found = evaluate("rule", "paper24", **(options := {"limit": 3, "beside_opf": False} | change))
    assert work
    monkeypatch.setenv("SILR_CACHE", str(tmp_path / "empty"))
    assert [*found.traces()] == [*evaluate("rule", "paper24", **options).traces()]


def test_an_edited_grid_or_scenario_or_package_is_played_again(work, tmp_path, monkeypatch):
    def plays(load_scale=1.0, **description):
        work.clear()
        scenario = {"id": "a", "domain": describe(tmp_path, **description), "load_scale": load_scale}
        evaluate("rule", write_lines(tmp_path / "s.jsonl", [scenario]), beside_opf=False)
        return bool(work)

    assert [plays(), plays(), plays(load_scale=1.01), plays(voltage_band=[0.96, 1.05])] == [True, False, True, True]
    monkeypatch.setattr(cache, "_CODE", "another")
    assert plays()


def test_a_damaged_or_unwritable_cache_costs_only_time(work, tmp_path, monkeypatch):
    expected = evaluate("rule", "paper24", limit=2).summary
    for file in cache.cache_folder().iterdir():
        file.write_bytes(file.read_bytes()[:20])
    assert evaluate("rule", "paper24", limit=2).summary == expected
    (tmp_path / "file").touch()
    monkeypatch.setenv("SILR_CACHE", str(tmp_path / "file"))
    assert evaluate("rule", "paper24", limit=2).summary == expected


def test_the_cache_stays_small_and_has_nothing_of_a_users_simulator(work, tmp_path, monkeypatch, silr):
    simulator, suite = f"{ROOT / 'rewards' / 'custom_domain.py'}:Services", tmp_path / "s.jsonl"
    assert silr("mine", simulator, "--train", 0, "--dev", 0, "--test", 1, "--out", suite).code == 0
    evaluate("planner", load_suite(suite))
    assert not cache.cache_folder().exists()
    monkeypatch.setattr(cache, "MAX_FILES", 2)
    for key in range(4):
        cache.keep(key, key)
    assert len([*cache.cache_folder().iterdir()]) == 2
