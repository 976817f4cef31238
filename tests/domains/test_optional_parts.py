"""A user's `rule`, `opf`, `diagram`, `inspect` and `nominal`, on the example with its three services."""

import json

import pytest

from silr_rl import InputError, check_domain, evaluate, operate
from silr_rl.report.episodes import traced_episodes
from tests.domains.test_own_domains import EXAMPLE, TIGHT, variant
from tests.support import WINDY, write_lines

OPF = """def opf(self, state):
    needed = [math.ceil(asked / (0.8 * each)) for asked, each in zip(state.requests, REQUESTS_PER_REPLICA)]
    moves = zip(NAMES, needed, state.replicas)
    return [Call('scale', {'service': name, 'replicas': n}) for name, n, now in moves if n != now]"""
VIEWS = """from silr_rl import Diagram, Inspection
def diagram(self, state):
    return self.Diagram(['host', *NAMES], {f'to {name}': ('host', name) for name in NAMES}, open=['to api'])
def inspect(self, state):
    busy = {name: 100 * state.requests[i] / state.replicas[i] / REQUESTS_PER_REPLICA[i] for i, name in enumerate(NAMES)}
    return self.Inspection({'busy_percent': busy})
def nominal(self):
    return self.dump(State((10, 6, 3), (1, 1, 1), 8))"""
GROWING = """def advance(self, state):
    return state._replace(requests=(state.requests[0] + 30, *state.requests[1:]))"""


def suite_of(folder, *methods):
    return write_lines(folder / "s.jsonl", [{**TIGHT, "domain": variant(folder, *methods)}])


@pytest.mark.parametrize("policy", ["rule", "opf"])
def test_a_users_baselines_are_policies(silr, tmp_path, policy):
    summary = json.loads(silr("eval", "--policy", policy, "--suite", suite_of(tmp_path, OPF), "--json").out)
    assert (summary["recovered"], summary["mean_steps"]) == (
        1,
        2,
    )  # search gives up four replicas, and web gets a third


def test_a_baseline_that_the_domain_lacks_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="no `opf` baseline"):
        evaluate("opf", write_lines(tmp_path / "s.jsonl", [{**TIGHT, "domain": f"{EXAMPLE}:Services"}]))


def test_a_timeline_has_the_baselines_of_its_domain(tmp_path):
    suite = suite_of(tmp_path, OPF, GROWING)
    violated = {
        policy: operate(policy, suite, ticks=5, foresight=True).summary["violation_ticks"]
        for policy in ("hold", "rule", "opf")
    }
    assert violated == {"hold": 5, "rule": 0, "opf": 0}


def test_inspect_prints_a_users_tables(silr, tmp_path):
    suite, name = suite_of(tmp_path, VIEWS), f"{tmp_path / 'variant.py'}:Variant"
    assert json.loads(silr("inspect", name, "--json").out)["busy_percent"] == {"web": 10, "api": 10, "search": 10}
    rows = [line.split() for line in silr("inspect", name, "--suite", suite, "--scenario", "tight").out.splitlines()]
    assert ["web", "100", "violated"] in rows
    assert ["api", "50"] in rows
    assert "no `nominal` method" in silr("inspect", f"{EXAMPLE}:Services").err


def test_the_report_gets_a_users_diagram(silr, tmp_path):
    silr("eval", "--policy", "rule", "--suite", suite_of(tmp_path, VIEWS), "--out", tmp_path / "eval")
    viewed = traced_episodes("rule", tmp_path / "eval" / "traces.jsonl", 1)
    assert viewed.diagrams["Variant"]["buses"] == [["host", 0, 1], ["web", 1, 1], ["api", 1, 0.5], ["search", 1, 0]]
    assert silr("report", tmp_path / "eval", "--out", tmp_path / "page.html").code == 0
    assert "to search" in (tmp_path / "page.html").read_text()


FAULTS = [
    ("baselines", "def rule(self, state):\n    1 / 0", "`rule` raised ZeroDivisionError"),
    ("baselines", "def rule(self, state):\n    return 'scale(web,3)'", "is no silr_rl.Call"),
    ("baselines", "def opf(self, state):\n    return self.hold(state)", "must return a list of calls"),
    ("baselines", "def opf(self, s):\n    return [Call('scale', {'service': 'web', 'replicas': 0})]", "minimum: 1"),
    ("deterministic", "def rule(self, state):\n    return self.calls(state)['web'][next(ticks) % 9]", "`rule` differs"),
    ("views", "def diagram(self, state):\n    return {}", "not a silr_rl.Diagram"),
    ("views", "def diagram(self, state):\n    return self.Diagram(['a'], {'x': ('a', 'b')})", "unknown bus 'b'"),
    ("views", "def diagram(self, state):\n    return self.Diagram([state.requests])", "differs between states"),
    ("views", "def inspect(self, state):\n    return self.Inspection({'busy': [1]})", "not a silr_rl.Inspection"),
    ("views", "def nominal(self):\n    return {}", "'requests' is missing"),
]


@pytest.mark.parametrize(("check", "code", "message"), FAULTS)
def test_the_checker_finds_a_faulty_part(tmp_path, check, code, message):
    problems = check_domain(variant(tmp_path, VIEWS, code), states=3)["problems"]
    assert [name for name, problem in problems.items() if problem] == [check]
    assert message in problems[check]


def test_the_checker_takes_one_network_of_a_mixed_suite(tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [WINDY, {**TIGHT, "domain": (name := f"{EXAMPLE}:Services")}])
    assert check_domain(name, suite)["states"] == 3  # one start, and its walk
    with pytest.raises(InputError, match="check-domain takes one network"):
        check_domain(suite=suite)


def test_a_faulty_rule_stops_an_evaluation_with_one_line(silr, tmp_path):
    result = silr("eval", "--policy", "rule", "--suite", suite_of(tmp_path, FAULTS[0][1]))
    assert (result.code, "the domain's `rule` raised ZeroDivisionError" in result.err) == (2, True)
