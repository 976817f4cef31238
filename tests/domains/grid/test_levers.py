"""A town whose loads may each be shed a little: the rule and the prompt go on once the largest are used up."""

import io

import pandapower as pp
import pytest

from silr_rl import evaluate, load_suite
from silr_rl.env.rules import Env
from tests.support import write_lines


@pytest.fixture
def town(tmp_path, monkeypatch):
    """Four loads of 2 MW and forty of 0.4 MW. Shedding 30% of the first four leaves the line 2% over its rating."""
    monkeypatch.chdir(tmp_path)
    net = pp.create_empty_network()
    source, bus = pp.create_buses(net, 2, 20)
    pp.create_ext_grid(net, source)
    pp.create_line_from_parameters(net, source, bus, 0.1, 0.1, 0.1, 0, max_i_ka=21.6 / 1.02 / 20 / 3**0.5)
    for number, mw in enumerate([2] * 4 + [0.4] * 40):
        pp.create_load(net, bus, mw, name=f"{'mill' if mw == 2 else 'street'}{number}")
    pp.to_json(net, "town.json")
    (tmp_path / "town.yaml").write_text('network: town.json\ndevices: [{kind: shed, name: "*", share: 0.3}]\n')
    return write_lines(tmp_path / "town.jsonl", [{"id": "peak", "domain": "grid:town.yaml"}])


def test_the_rule_goes_on_with_small_levers(town):
    summary = evaluate("rule", town).summary
    assert summary["recovered"] == 1
    assert summary["shed_mwh"] == pytest.approx(4 * 0.6 + 4 * 0.12)


def test_the_prompt_drops_levers_that_are_used_up(town):
    suite = load_suite(town)
    env, [here] = Env(), suite.starts()
    assert "mill0" in suite.domains[0].describe(here.state, here.violations)
    for number in range(4):
        here = env.step([here], [f"mill{number}(0.6)"])[0].next
    text = suite.domains[0].describe(here.state, here.violations)
    assert "mill" not in text
    assert text.splitlines()[-1].count("street") == 4


def test_a_person_is_not_told_that_nothing_is_progress(town, silr, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("mill0(0.6)\nmill0(0.6)\n"))
    first, second = silr("play", "--suite", town).out.split("mill0(0.6)")[1:]
    assert "SAFE_PROGRESS" in first
    assert "PROGRESS" not in second
    assert "no effect" in second
