import json

import pytest
from scipy.stats import binomtest

from silr_rl import InputError, compare_runs, evaluate, write_report
from tests.support import WINDY, edit_json, write_lines


def evaluated(folder, policy, suite="anm:dev", **options):
    evaluate(policy, suite, out=folder, **{"limit": 30, **options})
    return folder


def test_any_two_policies_get_a_paired_test(silr, tmp_path):
    folders = [evaluated(tmp_path / "all" / name, name) for name in ("random", "planner")]
    result = json.loads(silr("compare", *folders, "--out", tmp_path / "out", "--json").out)
    missed = 30 - result["policies"]["random"]["recovered"]
    [pair] = result["differences"]
    assert (pair["wins"], pair["losses"], pair["better"]) == (0, missed, "planner")
    assert pair["p"] == pytest.approx(binomtest(0, missed).pvalue)
    assert compare_runs(tmp_path / "all", tmp_path / "again")["differences"][0]["wins"] == missed
    assert "planner is better" in write_report(tmp_path / "out").read_text()


def test_a_run_stands_for_its_trained_policy(finished_run, tmp_path):
    same = evaluated(tmp_path / "same", finished_run, "paper24", limit=3)
    [pair] = compare_runs([finished_run, same], tmp_path / "out")["differences"]
    assert (pair["wins"], pair["losses"], pair["separated"]) == (0, 0, False)


def test_an_unanswered_episode_has_no_pair(tmp_path):
    first, second = (evaluated(tmp_path / str(seed), "random", seed=seed) for seed in (0, 1))
    _, *rest = (outcomes := json.loads((first / "summary.json").read_text())["outcomes"])
    edit_json(first / "summary.json", "outcomes", {name: outcomes[name] for name in rest})
    edit_json(first / "summary.json", "unanswered", {next(iter(outcomes)): "HTTP 503"})
    result = compare_runs([first, second], tmp_path / "out")
    assert (result["scenarios"], [*result["policies"]]) == (29, [str(first), str(second)])


def test_evaluations_that_differ_in_more_than_the_policy_are_refused(tmp_path):
    first = evaluated(tmp_path / "first", "random")
    for name, options, message in [
        ("few", {"limit": 5}, "different scenarios"),
        ("gated", {"gate": "support"}, "--vary gate"),
    ]:
        with pytest.raises(InputError, match=message):
            compare_runs([first, evaluated(tmp_path / name, "random", **options)], tmp_path / "out")
    with pytest.raises(InputError, match="at least two"):
        compare_runs([first, first], tmp_path / "out")
    assert compare_runs([first, tmp_path / "gated"], tmp_path / "out", vary=["gate"])["scenarios"] == 30
    suites = ([WINDY], [{**WINDY, "soc_mwh": {"6": 1}}])
    edited = [
        evaluated(tmp_path / str(n), "random", write_lines(tmp_path / "s.jsonl", s)) for n, s in enumerate(suites)
    ]
    with pytest.raises(InputError, match="content of the scenarios differs"):
        compare_runs(edited, tmp_path / "other")
