import csv
import json
import shutil

import pytest
from matplotlib.figure import Figure

from silr_rl import InputError, evaluate, write_report
from silr_rl.report.contents.training import learning_curves
from silr_rl.store.runs import RunFolder
from silr_rl.train.measures import RECOVERY
from tests.support import edit_json, write_lines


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
        assert (rows[name]["recovered"], rows[name]["recovered out of"]) == (str(found["recovered"]), "3")


def test_a_band_stays_where_its_measure_can_be(tmp_path):
    """Seeds at 0.1 and 0.9 give an interval of 0.5 ± 5.08."""
    keys = ("reward", *RECOVERY.curves, "groups/tied", "entropy", "dev/recovery", "dev/unsafe_steps")
    runs = [RunFolder(tmp_path / str(value)) for value in (0.1, 0.9)]
    for run in runs:
        run.path.mkdir()
        line = {"format": 2, **dict.fromkeys(keys, float(run.path.name))}
        write_lines(run.path / "metrics.jsonl", [{**line, "step": step} for step in (1, 2)])
    bands = {}
    for figure in learning_curves({"arm": runs}, RECOVERY):
        figure.draw(canvas := Figure(figsize=(9, 1)))
        for axes in canvas.axes:
            bands[axes.get_title()] = axes.collections[0].get_paths()[0].get_extents().intervaly.round(2).tolist()
    assert bands.pop("mean reward") == [-4.58, 5.58]
    assert bands.pop("entropy") == bands.pop("unsafe steps") == [0, 5.58]
    assert [*bands.values()] == [[0, 1]] * 5


def test_a_killed_run_still_has_a_report(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run", ignore=shutil.ignore_patterns("summary.json", "traces"))
    for name in ("metrics", "groups", "steps"):
        log = run / f"{name}.jsonl"
        log.write_bytes(log.read_bytes()[:-20])
    page = write_report(run).read_text()
    assert "has not finished" in page
    assert 'data-name="learning_curves"' in page


def test_options_that_would_do_nothing_are_refused(silr, tmp_path):
    for policy in ("rule", "random"):
        evaluate(policy, "paper24", limit=1, out=tmp_path / policy, beside_opf=False)
    for command, option in [
        (("compare", tmp_path, "--out", tmp_path / "out"), "--gated"),
        (("compare", "--set", "task=operation", "--set", "policy=numeric", "--seeds", 0), "--gated"),
        (("report", tmp_path / "rule" / "summary.json"), "--episodes=3"),
    ]:
        assert f"{option.partition('=')[0]} has no effect" in silr(*command, option).err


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
        ("format", 3, "upgrade"),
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
