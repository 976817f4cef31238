import csv
import json
import shutil

import pytest

from silr_rl import InputError, write_report
from tests.support import edit_json


def test_a_runs_tables_and_figures_are_exported(finished_run, tmp_path):
    write_report(finished_run, tmp_path / "run.html", export=tmp_path / "files")
    names = {path.name for path in (tmp_path / "files").iterdir()}
    assert names >= {
        f"{name}.{s}" for name in ("learning_curves", "recovery", "advantage_value") for s in ("svg", "pdf")
    }
    assert names >= {"recovery.tex", "trained_minus.tex", "fidelity.csv"}
    with (tmp_path / "files" / "recovery.csv").open() as file:
        rows = {row["policy"]: row for row in csv.DictReader(file)}
    for name, found in json.loads((finished_run / "summary.json").read_text())["ungated"].items():
        assert [float(rows[name][f"rate (95% interval) {end}"]) for end in ("low", "high")] == found["ci95"]


def test_a_killed_run_still_has_a_report(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json", "traces"))
    for name in ("metrics", "groups", "steps"):
        log = run / f"{name}.jsonl"
        log.write_bytes(log.read_bytes()[:-20])
    page = write_report(run).read_text()
    assert "has not finished" in page
    assert 'data-name="learning_curves"' in page


def test_only_an_earlier_report_is_replaced(silr, tmp_path):
    silr("eval", "--policy", "planner", "--suite", "paper24", "--limit", 1, "--traces", tmp_path / "t.jsonl")
    assert [silr("report", tmp_path / "t.jsonl").out for _ in range(2)] == [f"{tmp_path}/t.html\n"] * 2
    (tmp_path / "t.html").write_text("mine")
    assert "already exists" in silr("report", tmp_path / "t.jsonl").err
    assert "already exists" in silr("report", tmp_path, "--export", tmp_path).err
    assert (tmp_path / "t.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("format", 2, "upgrade"),
        ("kind", "poem", "expected a run"),
        ("arms", None, "not a whole result"),
        ("arms.count.tie_rate", [1], "not a whole result"),
        ("points.value", [1], "not a whole result"),
    ],
)
def test_a_damaged_result_is_named(silr, tmp_path, key, value, message):
    silr("fidelity", "--limit", 1, "--no-search", "--no-controls", "--out", tmp_path / "f.json")
    edit_json(tmp_path / "f.json", key, value)
    with pytest.raises(InputError, match=message) as caught:
        write_report(tmp_path / "f.json")
    assert "f.json" in str(caught.value)
    assert not (tmp_path / "f.html").exists()
