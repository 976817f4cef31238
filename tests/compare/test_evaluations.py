import json

import pytest
from scipy.stats import binomtest

from silr_rl import InputError, compare_runs, evaluate, write_report
from tests.support import WINDY, write_lines


def evaluated(folder, policy, suite="anm:dev", **options):
    evaluate(policy, suite, out=folder, **{"limit": 30, **options})
    return folder


@pytest.mark.slow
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


def test_an_evaluation_stored_without_its_unanswered_episode_is_neither_paired_nor_rated_without_it(tmp_path):
    first, second = (evaluated(tmp_path / str(seed), "random", seed=seed) for seed in (0, 1))
    whole = json.loads((first / "summary.json").read_text())
    lost = next(name for name, outcome in whole["outcomes"].items() if outcome != "recovered")
    reduced = {key: value for key, value in whole.items() if key != "complete"} | {
        "format": 1,
        "episodes": 29,
        "recovery": whole["recovered"] / 29,
        "ci95": [0, 1],
        "outcomes": {name: outcome for name, outcome in whole["outcomes"].items() if name != lost},
        "unanswered": {lost: "HTTP 503"},
        "transport_failures": 1,
    }
    (first / "summary.json").write_text(json.dumps(reduced))
    with pytest.raises(InputError, match=r"incomplete.*--resume"):
        compare_runs([first, second], tmp_path / "out")
    page = write_report(first).read_text()
    assert (f"{whole['recovered']}/30" in page, "incomplete" in page) == (True, True)


@pytest.mark.slow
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
