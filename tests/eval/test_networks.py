"""Evaluating on several networks: every policy, and results for each network and for all."""

import csv
import json
import re
from statistics import median

import pytest

from silr_rl import InputError, compare_runs, evaluate, load_policy, load_suite, write_report
from silr_rl.policies.baselines import baselines_of
from silr_rl.report.episodes import traced_episodes
from tests.mixed import busy, crowded, spelling_model, three_networks, windy
from tests.serving import says
from tests.support import write_lines

NETWORKS = {"anm": "w", "feeder": "b", "Services": "c"}  # with the first letter of their scenarios


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return load_suite(three_networks(tmp_path_factory.mktemp("mixed")))


def alone(suite, network):
    return suite.only(scenario.id for scenario in suite.scenarios if scenario.id[0] == NETWORKS[network])


def completions(evaluation):
    return {trace["scenario"]: [made["completion"] for made in trace["proposals"]] for trace in evaluation.traces()}


def only_services(observation):
    return "scale(web,3)"


@pytest.mark.parametrize("policy", ["random", "greedy", "planner", "rule", "blind", only_services])
def test_each_network_gets_the_results_that_it_gets_alone(suite, policy):
    summary = evaluate(policy, suite, max_steps=2, beside_opf=False).summary
    assert [*summary["networks"]] == [*NETWORKS]
    for network, figures in summary["networks"].items():
        expected = evaluate(policy, alone(suite, network), max_steps=2, beside_opf=False).summary
        assert figures == {key: expected[key] for key in figures}


def test_counts_are_added_and_costs_are_not(suite):
    summary = evaluate(only_services, suite, max_steps=1).summary
    assert (summary["recovered"], summary["episodes"], summary["invalid_calls"]) == (3, 9, 6 * 3)  # 3 a step
    assert [found["recovery"] for found in summary["networks"].values()] == [0, 0, 1]
    summary = evaluate("planner", suite).summary
    priced = [summary["networks"][name]["beside_opf"] for name in ("anm", "feeder")]
    assert (summary["cost"], summary["beside_opf"]["cost"], summary["residual"]) == (None, None, {})
    assert summary["beside_opf"]["cost_ratio"] == median(each["cost"] / each["opf_cost"] for each in priced)
    assert summary["networks"]["Services"]["beside_opf"] is None


@pytest.mark.parametrize("options", [{"constrained": True, "max_tokens": 64}, {"prompt": "tools", "max_tokens": 4}])
def test_a_local_model_answers_in_one_batch_as_it_does_on_each_network(suite, tmp_path, options):
    policy = load_policy(spelling_model(tmp_path), **options)
    rules = {"max_steps": 1, "max_proposals": 1, "beside_opf": False}
    together, expected = evaluate(policy, suite, limit=3, **rules), {}
    for network in NETWORKS:
        expected |= completions(evaluate(policy, alone(suite, network), limit=1, **rules))
    assert completions(together) == expected
    assert together.summary["invalid_calls"] == (0 if "constrained" in options else 3)


def test_a_served_model_is_offered_each_network_s_own_tools(suite, server):
    server.behave = lambda handler, _: handler.reply(200, says("scale(web,3)"))
    assert evaluate(server.url, suite, max_steps=1, max_proposals=1).summary["recovered"] == 3
    offers = [("web" in str(asked["messages"]), asked["tools"][0]["function"]["name"]) for asked in server.requests]
    assert sorted(offers) == [(False, "set_power")] * 6 + [(True, "scale")] * 3


def test_a_baseline_that_a_network_lacks_is_refused_before_any_work(suite, tmp_path):
    with pytest.raises(InputError, match="no `opf` baseline for Services;"):
        evaluate("opf", suite, out=tmp_path / "out")
    assert not (tmp_path / "out" / "eval_config.json").exists()
    assert baselines_of(suite) == ["blind", "random", "rule", "planner"]


def test_blind_is_never_fitted_on_a_held_out_network(tmp_path):
    rows = [*windy(1, split="train"), *windy(1, split="test", id="w1"), *crowded(1, split="test")]
    suite = load_suite(write_lines(tmp_path / "by-network.jsonl", rows))
    with pytest.raises(InputError, match=r"there are none of Services$"):
        evaluate("blind", suite)
    assert "blind" not in baselines_of(suite)
    assert evaluate("blind", suite, scenario="w1", beside_opf=False).summary["recovered"] == 1


def test_the_command_takes_several_suites_and_prints_a_row_for_each_network(silr, tmp_path):
    files = [write_lines(tmp_path / "north.jsonl", windy(2)), write_lines(tmp_path / "hosts.jsonl", crowded(3))]
    shown = silr("eval", "--policy", "rule", "--suite", files[0], "--suite", files[1], "--no-beside-opf").out
    assert "rule on north, hosts" in shown
    assert re.search(r"anm +rule +2/2 +1.000 \(0.342 to 1.000\)", shown)  # Wilson's interval
    assert re.search(r"Services +rule +3/3", shown)
    assert str(tmp_path) not in shown


def test_policies_are_compared_on_each_network_and_over_all(tmp_path):
    file = write_lines(tmp_path / "s.jsonl", [*windy(2), *crowded(8)])
    for name, policy in {"a": only_services, "b": lambda _: "nothing"}.items():
        evaluate(policy, file, max_steps=1, out=tmp_path / name)
    [pair] = compare_runs([tmp_path / "a", tmp_path / "b"], tmp_path / "compared")["differences"]
    assert (pair["difference"], pair["separated"]) == (0.8, False)
    services = pair["networks"]["Services"]
    assert (services["p"], services["p_holm"], services["better"]) == (2**-7, 2**-6, "only_services")
    write_report(tmp_path / "compared", export=tmp_path / "tables")
    rows = csv.DictReader((tmp_path / "tables" / "differences_networks.csv").open(encoding="utf-8-sig"))
    assert [(row["network"], float(row["difference"])) for row in rows] == [("anm", 0), ("Services", 1)]


def test_the_viewer_holds_episodes_of_every_network_each_with_its_own_diagram(suite, tmp_path):
    evaluate("planner", suite, beside_opf=False, out=tmp_path / "out")
    viewed = traced_episodes("", tmp_path / "out" / "traces.jsonl", 3)
    assert [episode["network"] for episode in viewed.episodes] == [*NETWORKS]
    assert [len(viewed.diagrams[name]["buses"]) for name in ("anm", "feeder")] == [6, 4]


def test_a_table_of_many_networks_shows_the_hardest_and_exports_all(tmp_path, silr):
    rows = [row for n in range(44) for row in busy(1, tmp_path / f"feeder{n}.json", id=f"s{n}")]
    file = write_lines(tmp_path / "s.jsonl", [*rows, *crowded(1, requests={"web": 9000, "api": 1, "search": 1})])
    shown = silr("eval", "--policy", "rule", "--suite", file, "--no-beside-opf", "--out", tmp_path / "out").out
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["networks"]["Services"]["recovered"] == 0
    assert (shown.count("feeder"), "40 of 45 networks" in shown, "Services" in shown) == (39, True, True)
    write_report(tmp_path / "out", export=tmp_path / "tables")
    [table] = (tmp_path / "tables").glob("*recovery_networks.csv")
    assert len(table.read_text().splitlines()) == 1 + 45
