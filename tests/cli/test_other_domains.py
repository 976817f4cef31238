"""Every command, on each kind of domain that is not the built-in grid."""

import json

import pytest

from tests.feeders import chain, save
from tests.support import ROOT, read_lines


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["district", "grid", "simulator"])
def test_every_command_runs(silr, quick, tmp_path, monkeypatch, kind):
    def run(*arguments):
        result = silr(*arguments, "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("silr_rl.report.page.figure_files", lambda *_: {"svg": b""})  # slow, and alike for any domain
    save(tmp_path / "grid.json", chain())
    recipe = {"district": "city", "grid": "anm:grid.json", "simulator": f"{ROOT}/rewards/custom_domain.py:Services"}
    run("mine", recipe[kind], "--out", "s.jsonl", "--train", 6, "--dev", 0, "--test", 2)
    assert run("eval", "--policy", "planner", "--suite", "s.jsonl", "--traces", "t.jsonl")["recovered"] == 2
    assert run("fidelity", "--suite", "s.jsonl", "--out", "f.json")["arms"]["binary"]["tie_rate"] == 1
    assert run("audit", "--suite", "s.jsonl", "--reward", "verdict", "--out", "a.json")["arms"]["verdict"]["stall"] == 2
    gates = run("gates", "--suite", "s.jsonl", "--gate", "none,structured", "--out", "g.json")
    assert gates["admitted"] == {"none": gates["unsafe"], "structured": 0}

    settings = {**quick, "suite": "s.jsonl", "grpo.max_steps": 2, "eval.limit": 1, "warm_start.steps": 3}
    summary = run("train", *(f"--set={key}={value}" for key, value in settings.items()), "--out", "run")
    assert (summary["held_out"], summary["ungated"]["planner"]["recovery"]) == (True, 1)
    assert len(read_lines(tmp_path / "run" / "steps.jsonl")) == 2 * 24
    monkeypatch.chdir("run")  # a run finds its domain from any folder
    assert run("fidelity", ".", "--no-search", "--no-controls")["run"] == "."
    assert silr("report", ".", "../f.json", "../a.json", "../g.json", "../t.jsonl", "--out", "page.html").code == 0
    assert read_lines(tmp_path / "s.jsonl")[-2]["id"] in (tmp_path / "run" / "page.html").read_text()
