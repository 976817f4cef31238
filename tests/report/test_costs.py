"""Every table that shows recovery shows its cost and the energy shed, and nothing unknown as a number."""

import csv
import json
import re
import shutil

import pytest

from silr_rl import evaluate, write_report
from silr_rl.train.export import model_card
from tests.support import edit_json

# For each run: its recoveries of 3, and their mean cost and MWh shed. An earlier release recorded no MWh shed.
RESULTS = {
    "geometric-seed0": (1, 10.0, 0.5),
    "geometric-seed1": (2, 40.0, 2.0),
    "count-seed0": (0, None, None),
    "count-seed1": (3, 7.0, "not recorded"),
}


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return {next(iter(row.values())): row for row in csv.DictReader(file)}


@pytest.fixture
def runs(comparison, tmp_path):
    for name, (won, cost, shed) in RESULTS.items():
        path = shutil.copytree(comparison / name, tmp_path / "runs" / name) / "summary.json"
        trained = json.loads(path.read_text())["ungated"]["trained"]
        outcomes = {key: "recovered" if n < won else "out_of_steps" for n, key in enumerate(trained["outcomes"])}
        trained |= {"outcomes": outcomes, "recovered": won, "cost": cost, "shed_mwh": shed, "curtailed_mwh": 0.0}
        edit_json(path, "ungated.trained", {key: value for key, value in trained.items() if value != "not recorded"})
        for log in path.parent.glob("*.jsonl"):  # nothing to draw, which saves seconds
            log.unlink()
    return tmp_path / "runs"


def test_a_comparison_pools_costs_over_recoveries_and_exports_each_seed_whole(runs, silr, tmp_path):
    printed = silr("compare", runs, "--no-gated", "--out", tmp_path / "out").out
    assert re.search(r"geometric +trained +0\.500 \(.*\) +30 +1\.5 +0 ", printed)  # (10 + 2 × 40) ÷ 3
    assert re.search(r"count +trained +0\.500 \(.*\) +7 +n/a +0 ", printed)
    write_report(tmp_path / "out", export=tmp_path / "files")
    rows = rows_of(tmp_path / "files" / "recovery.csv")
    keys = ("kind", "cost", "MWh shed", "recovery by seed 0", "recovery by seed 1")
    assert [rows["geometric"][key] for key in keys] == ["trained", "30.0", "1.5", repr(1 / 3), repr(2 / 3)]
    assert [rows["count"][key] for key in keys] == ["trained", "7.0", "", "0.0", "1.0"]
    assert rows["blind"]["kind"] == "baseline"
    gap = rows_of(tmp_path / "files" / "differences_ungated.csv")["count − geometric"]
    assert (gap["extra cost"], gap["extra MWh shed"]) == ("-23.0", "")
    assert "& 30 & 1.5 & 0 &" in (tmp_path / "files" / "recovery.tex").read_text()


@pytest.mark.parametrize(("run", "shown"), [("geometric-seed1", "| 40 | 2 | 0 |"), ("count-seed1", "| 7 | n/a | 0 |")])
def test_a_model_card_shows_what_its_recoveries_cost(runs, run, shown):
    config, summary = (json.loads((runs / run / name).read_text()) for name in ("run_config.json", "summary.json"))
    card = model_card(config, summary, None, merged=False)
    assert "| 95% interval | cost | MWh shed | MWh curtailed |" in card
    assert shown in next(line for line in card.splitlines() if line.startswith("| trained |"))


def test_an_incomplete_evaluation_keeps_its_denominator_and_gets_no_rate(tmp_path):
    """As an earlier release stored it, with the unanswered episodes left out of its counts."""
    summary = dict(evaluate("planner", "anm:dev", limit=2, beside_opf=False).summary)
    summary.pop("complete", None)
    unanswered = {"unanswered": {"third": "HTTP 503", "fourth": "HTTP 503"}, "transport_failures": 2}
    (tmp_path / "cut.json").write_text(json.dumps({**summary, **unanswered, "format": 1}))
    page = write_report(tmp_path / "cut.json", export=tmp_path / "files").read_text()
    row = rows_of(tmp_path / "files" / "recovery.csv")["planner (incomplete)"]
    assert [row[key] for key in ("recovered", "recovered out of", "rate (95% interval)")] == ["2", "4", ""]
    assert "from 0.500 to 1.000" in page


def test_the_gates_proposers_show_what_their_recoveries_cost(silr):
    cost = evaluate("planner", "paper24", gate="structured", limit=1, beside_opf=False).summary["cost"]
    assert re.search(rf"honest +structured +1 +{cost:.4g} ", silr("gates", "--gate", "structured", "--limit", 1).out)


def test_a_narrow_terminal_keeps_words_whole_and_costs_beside_recovery(runs, silr, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    printed = silr("compare", runs, "--no-gated", "--out", tmp_path / "out").out
    assert re.search(r"geometric +trained +0\.500 \(.*\) +30 +1\.5 +0 ", printed)
    assert re.search(r"geometric +0\.33 0\.67", printed)
