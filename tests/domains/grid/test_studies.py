"""From a network to scenarios, baselines and a trained policy."""

import json
import random
import re
from collections import defaultdict

import pytest
import yaml

from silr_rl import InputError, check_domain, evaluate, load_config, load_suite, run_training
from silr_rl.domains.registry import get_domain
from silr_rl.search import grading, mining
from tests import feeders
from tests.networks import BATTERY, describe, with_series
from tests.support import ROOT, read_lines, write_lines

SMALL = ("--train", 4, "--dev", 1, "--test", 1)


@pytest.mark.slow
def test_ieee33_is_what_mining_gives_and_keeps_the_domains_rules(silr, tmp_path):
    sampled = json.loads(silr("mine", "ieee33", "--out", tmp_path / "s.jsonl", *SMALL, "--json").out)["sampled"]
    shipped = {row["id"]: row for row in read_lines(ROOT / "silr_rl/domains/data/ieee33.jsonl")}
    assert all(row == shipped[row["id"]] for row in read_lines(tmp_path / "s.jsonl"))
    assert sampled["multi-action"] >= sum(sampled.values()) / 5
    violated = {
        element.partition("/")[0] for start in load_suite("ieee33").starts() for element in start.violations.severity
    }
    assert violated == {"loading", "voltage"}
    assert check_domain(suite="ieee33", states=2)["ok"]


def test_mining_goes_on_after_an_interruption(silr, tmp_path, monkeypatch):
    command, searched, classify = ("mine", "anm", *SMALL, "--out"), [], grading.classify

    def counted(*arguments):
        searched.append(1)
        if len(searched) == 9:
            raise KeyboardInterrupt
        return classify(*arguments)

    monkeypatch.setattr(grading, "classify", counted)
    assert silr(*command, tmp_path / "cut.jsonl").code
    assert "another configuration" in silr(*command, tmp_path / "cut.jsonl", "--seed", 1).err
    assert silr(*command, tmp_path / "cut.jsonl").code == 0
    both = len(searched)
    silr(*command, tmp_path / "whole.jsonl")
    assert (tmp_path / "cut.jsonl").read_text() == (tmp_path / "whole.jsonl").read_text()
    assert both == len(searched) - both + 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cut.jsonl", "whole.jsonl"]


@pytest.mark.parametrize("train", [1, 6])
def test_mining_goes_on_towards_another_count_and_searches_no_sample_twice(train, tmp_path, monkeypatch):
    searched, classify = [], grading.classify
    monkeypatch.setattr(grading, "classify", lambda here: searched.append(here.state) or classify(here))
    mining.mine("anm", {"train": 3, "test": 2}, journal=(journal := tmp_path / "suite.jsonl.partial"))
    resumed = mining.mine("anm", sizes := {"train": train, "test": 3}, journal=journal)
    assert len(searched) == len({*searched})
    assert resumed == mining.mine("anm", sizes)


@pytest.mark.slow
def test_several_processes_mine_what_one_does(tmp_path, monkeypatch):
    alone = mining.mine("anm", sizes := {"train": 5, "dev": 2})
    monkeypatch.setattr(grading, "WORTH_PROCESSES", 1)
    monkeypatch.setattr(grading, "cpu_count", lambda: 2)
    monkeypatch.setattr(grading, "classify", None)  # this process must search nothing
    assert mining.mine("anm", sizes, journal=tmp_path / "suite.jsonl.partial") == alone


def test_mining_names_a_range_under_which_limits_are_passed(silr, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "MAX_MISSES", 20)
    command = ("--train", 2, "--dev", 0, "--test", 0, "--keep", "single-action", "--out", tmp_path / "s.jsonl")
    said = silr("mine", describe(tmp_path, devices=[BATTERY], scenarios={"load_scale": [0.1, 0.2]}), *command).err
    advised = yaml.safe_load(re.search(r"`(scenarios: \{load_scale.*?)`", " ".join(said.split()))[1])
    (wider := tmp_path / "wider").mkdir()
    domain = get_domain(describe(wider, devices=[BATTERY], **advised))
    assert domain.read([domain.load(domain.sample(random.Random(0), "train"))])[0].severity


def test_mining_says_why_it_finds_little(silr, tmp_path, monkeypatch):
    monkeypatch.setattr(mining, "MAX_MISSES", 10)
    roomy = describe(tmp_path, voltage_band=[0.5, 1.5])
    assert "100% violate no limit" in silr("mine", roomy, "--out", tmp_path / "s.jsonl").err
    assert "flags nothing as controllable" in silr("mine", "grid:case33bw", "--out", tmp_path / "s.jsonl").err


def test_a_series_is_split_by_day_and_outages_leave_every_bus_supplied(tmp_path):
    domain = get_domain(with_series(tmp_path, scenarios={"outages": 1, "outage_of": ["line_0", "line_12"]}))
    rng, splits = random.Random(0), defaultdict(set)
    for split in ("train", "dev", "test") * 8:
        fields = domain.sample(rng, split)
        splits[fields["time_step"] // 24].add(split)
        assert (fields["outage"], fields["tie"]) in {("line_12", "line_33"), ("line_12", "line_35")}
    assert all(len(own) == 1 for own in splits.values())
    with pytest.raises(InputError, match="nothing supplies bus 13, 14"):
        domain.load({"outage": "line_12"})


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["planner", "greedy:geometric", "blind", "rule", "opf"])
@pytest.mark.parametrize("kind", ["grid", "anm"])
def test_at_night_only_reactive_power_lifts_the_voltage(policy, kind, tmp_path):
    night = {
        "domain": describe(tmp_path, devices=[{"kind": "solar", "bus": 17, "p_mw": 3, "q_mvar": 1}]),
        "load_scale": 0.65,
        "generation_scale": 0,
    }
    if kind == "anm":
        network = feeders.chain() | {"device": [feeders.SLACK, feeders.load(1, 3, 4), feeders.generator(2, 2, 5)]}
        network["branch"] = [[*ends, 0.05, 0.2, 0, None, 1, 0] for ends in ((0, 1), (1, 2), (1, 3))]
        night = {
            "domain": f"anm:{feeders.save(tmp_path / 'g.json', network)}",
            "load_mw": {"1": -3},
            "potential_mw": {"2": 0},
        }
    suite = write_lines(tmp_path / "night.jsonl", [{"id": "night", **night}])
    [trace] = evaluate(policy, suite, beside_opf=False).traces()
    assert trace["outcome"] == "recovered"
    assert trace["proposals"][-1]["call"]["arguments"]["q_mvar"] > 0


def test_inspect_shows_a_scenario_of_a_gym_anm_grid(silr):
    found = json.loads(
        silr("inspect", "anm", "--suite", "anm", "--scenario", "anm-0-test-0", "--backend", "gym-anm", "--json").out
    )
    over = {f"loading/{line}": value - 100 for line, value in found["loading_percent"].items() if value > 100}
    assert over == pytest.approx(load_suite("anm").start().violations.severity, abs=0.02)
    assert [*found["voltage_pu"]] == [*"012345"]
    assert "violated" in silr("inspect", "anm").out
    assert "is for the domain anm" in silr("inspect", "grid:case9", "--suite", "anm", "--scenario", "anm-0-test-0").err


@pytest.mark.slow
def test_a_model_trains_on_a_users_network(quick, silr, tmp_path):
    silr("mine", describe(tmp_path), "--out", suite := tmp_path / "s.jsonl", *SMALL)
    settings = {
        "suite": str(suite),
        "prompt": "readings",
        "constrained": True,
        "grpo.max_steps": 2,
        "warm_start.steps": 1,
    }
    summary = run_training(load_config(overrides=quick | settings), tmp_path / "run")
    assert summary["ungated"]["trained"]["invalid_calls"] == 0
    assert summary["ungated"]["planner"]["recovery"] == 1
