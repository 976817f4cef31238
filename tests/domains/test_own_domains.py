import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, Verdict, audit_rewards, check_domain, evaluate, load_suite, measure, reward_func
from silr_rl.domains.registry import get_domain
from silr_rl.env.rows import dataset_row
from silr_rl.env.rules import Env
from tests.support import ROOT, WINDY, own_code, start_of, write_lines

EXAMPLE = ROOT / "rewards" / "custom_domain.py"
TIGHT = {
    "id": "tight",
    "requests": {"web": 200, "api": 30, "search": 20},
    "replicas": {"web": 2, "api": 1, "search": 5},
    "memory_gb": 10,
}


def variant(folder, *methods):
    """The example with some methods overridden."""
    body = "".join(f"    {line}\n" for method in methods for line in method.splitlines())
    head = "import itertools, math, random\nfrom silr_rl import Shorthand\nticks = itertools.count()\n"
    own_code(folder / "variant.py", f"{head}{EXAMPLE.read_text()}\nclass Variant(Services):\n{body}")
    return f"{folder / 'variant.py'}:Variant"


def test_the_example_by_hand():
    _, start = start_of({**TIGHT, "domain": f"{EXAMPLE}:Services"})
    assert start.violations.severity == {"busy/web": 20, "memory/host": 2}  # 100% busy; 1 + 1 + 10 GB
    trials = Env().step([start] * 4, ["scale(web,3)", "scale(search,1)", "scale(web,10)", "scale(db,1)"])
    assert [trial.step.verdict for trial in trials] == ["FAIL", "SAFE_PROGRESS", "ERROR", "ERROR"]
    assert [trial.step.reason for trial in trials[2:]] == [
        "replicas must meet maximum: 9",
        "service must meet enum: ['web', 'api', 'search']",
    ]
    assert len(EXAMPLE.read_text().splitlines()) <= 65


VALUES = st.none() | st.booleans() | st.integers(-3, 12) | st.floats() | st.sampled_from(["web", "EVIL", ""])


@given(st.sampled_from(["scale", "EVIL"]), st.dictionaries(st.sampled_from(["service", "replicas", "EVIL"]), VALUES))
def test_only_calls_that_meet_the_schema_reach_the_domain(name, arguments):
    _, start = start_of({**TIGHT, "domain": f"{EXAMPLE}:Services"})
    [trial] = Env().step([start], [json.dumps({"name": name, "arguments": arguments})])
    count = arguments.get("replicas")
    legal = name == "scale" and arguments == {"service": "web", "replicas": count}
    legal = legal and not isinstance(count, bool) and count in range(1, 10)
    assert (trial.step.verdict is not Verdict.ERROR) == legal
    assert "EVIL" not in trial.step.reason


def test_what_the_domain_raises_becomes_a_verdict_for_that_call_alone(tmp_path, caplog):
    name = variant(
        tmp_path,
        "def apply(self, state, call):\n    1 / (call.arguments['replicas'] - 7)\n"
        "    return super().apply(state, call)",
        "def read(self, states):\n    [1 / (s.replicas[2] - 8) for s in states]\n    return super().read(states)",
    )
    _, start = start_of({**TIGHT, "domain": name})
    with caplog.at_level(logging.WARNING):
        trials = Env().step([start] * 4, [f"scale(search,{n})" for n in (7, 7, 8, 1)])
    assert [trial.step.verdict for trial in trials] == ["ERROR", "ERROR", "FAIL", "SAFE_PROGRESS"]
    assert trials[2].step.after.severity == start.violations.severity
    assert caplog.text.count("ZeroDivisionError") == 2


FAULTS = {
    "noisy readings": (
        "deterministic",
        "def read(self, states):\n    return super().read([s._replace(memory_gb=random.random()) for s in states])",
    ),
    "readings that depend on the batch": (
        "deterministic",
        "def read(self, states):\n    return super().read([s._replace(memory_gb=len(states)) for s in states])",
    ),
    "a noisy apply": (
        "deterministic",
        "def apply(self, state, call):\n    shadow = super().apply(state, call)\n"
        "    return shadow if shadow == state else shadow._replace(memory_gb=10 + random.random())",
    ),
    "an unseeded sampler": ("deterministic", "def sample(self, rng, split):\n    return super().sample(random, split)"),
    "a state of lists": (
        "immutable",
        "def load(self, fields):\n    state = super().load(fields)\n"
        "    return state._replace(requests=list(state.requests))",
    ),
    "a shadow that edits a hashable state": (
        "immutable",
        "class Cell(tuple):\n    pass\n"
        "def load(self, fields):\n    state = super().load(fields)\n"
        "    return state._replace(requests=self.Cell(state.requests))\n"
        "def apply(self, state, call):\n    state.requests.touched = call.name\n    return super().apply(state, call)",
    ),
    "a shadow that edits the simulator": (
        "immutable",
        "wear = 0\n"
        "def apply(self, state, call):\n    self.wear += 0.01\n    return super().apply(state, call)\n"
        "def read(self, states):\n    return super().read([s._replace(memory_gb=1 + self.wear) for s in states])",
    ),
    "a dump that rounds": (
        "json",
        "def dump(self, state):\n    return {**super().dump(state), 'memory_gb': state.memory_gb + 1}",
    ),
    "a dump with a set": (
        "json",
        "def dump(self, state):\n    return {**super().dump(state), 'tags': {1}}\ndescribe = lambda *_: ''",
    ),
    "a dump with an id": ("json", "def dump(self, state):\n    return {**super().dump(state), 'id': 1}"),
    "a reading that vanishes": (
        "readings",
        "def read(self, states):\n"
        "    sizes = [1 + s.replicas[0] % 2 for s in states]\n"
        "    return [measure(['a/x', 'a/y'][:n], [[2] * n], high=1, critical=9)[0] for n in sizes]",
    ),
    "a NaN": (
        "readings",
        "def read(self, states):\n"
        "    return measure(['a/x'], [[math.nan if s.replicas[0] > 7 else 2] for s in states], high=1, critical=9)",
    ),
    "a shorthand that drops an argument": (
        "calls",
        "shorthands = {'Scale': Shorthand('scale', {}, ('service', 'replicas'))}",
    ),
    "a listed call outside the schema": (
        "calls",
        "def calls(self, state):\n    return {'web': [Call('scale', {'service': 'web', 'replicas': 10})]}",
    ),
    "a limit kept on the domain": (
        "immutable",
        "def load(self, fields):\n    self.gb = fields['memory_gb']\n    return super().load(fields)\n"
        "def read(self, states):\n    return super().read([s._replace(memory_gb=self.gb / 9) for s in states])",
    ),
    "the first state's limit for a whole batch": (
        "deterministic",
        "def read(self, states):\n    return super().read([s._replace(memory_gb=states[0].memory_gb) for s in states])",
    ),
    "one reading for any batch": ("readings", "def read(self, states):\n    return super().read(states[:1])"),
    "a describe without a return": ("readings", "def describe(self, state, violations):\n    pass"),
    "calls that change places": (
        "calls",
        "def calls(self, state):\n    return {'web': super().calls(state)['web'][state.replicas[0] - 1 :]}",
    ),
    "an apply that does nothing": ("calls", "def apply(self, state, call):\n    return state"),
    "a hold that moves": (
        "calls",
        "def hold(self, state):\n    return Call('scale', {'service': 'web', 'replicas': 1})",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_the_checker_finds_each_fault_and_blames_nothing_else(silr, tmp_path, fault):
    check, code = FAULTS[fault]
    result = silr("check-domain", variant(tmp_path, code), "--states", 6, "--json")
    assert result.code == 1
    assert [name for name, problem in json.loads(result.out)["problems"].items() if problem] == [check]


def test_the_checker_passes_sound_domains(silr):
    assert silr("check-domain", f"{EXAMPLE}:Services").code == 0
    assert check_domain(suite="paper24", states=3)["ok"]


def test_the_table_of_an_evaluation_shows_what_a_recovery_sheds(silr, tmp_path):
    shedding = variant(tmp_path, "def shed_mwh(self, states):\n    return [1.25] * len(states)")
    suite = write_lines(tmp_path / "s.jsonl", [{**TIGHT, "domain": shedding}])
    rows = [" ".join(line.split()) for line in silr("eval", "--policy", "planner", "--suite", suite).out.splitlines()]
    assert {"recovered 1/1", "mean cost in a recovery n/a", "mean MWh shed in a recovery 1.25"} <= set(rows)


def test_a_listed_call_that_the_domain_refuses_stops_no_analysis(tmp_path):
    refusing = "def apply(self, state, call):\n    assert call.arguments['replicas'] != 4\n"
    refusing += "    return super().apply(state, call)"
    suite = write_lines(tmp_path / "s.jsonl", [{**TIGHT, "domain": variant(tmp_path, refusing)}])
    assert evaluate("blind", suite).summary["recovered"] == 1
    assert audit_rewards(suite, ["verdict"])["arms"]["verdict"]["stall"] == 1


def test_the_checker_says_where_the_domain_raised(tmp_path):
    name = variant(tmp_path, "def hold(self, state):\n    import beside\n    return beside.NOTHING[0]")
    (tmp_path / "beside.py").write_text("NOTHING = []")
    line = len((tmp_path / "variant.py").read_text().splitlines())
    assert check_domain(name, states=1)["problems"]["calls"].startswith(
        f"`hold` (variant.py, line {line}) raised Index"
    )


@pytest.mark.parametrize("limits", [{"low": 3}, {"low": [0, None]}, {"elements": ["a/x", "a/x"]}])
def test_limits_that_cannot_be_meant_are_refused(limits):
    with pytest.raises(ValueError, match=r"must not exceed|must be numbers|name of its own"):
        measure(**{"elements": ["a/x", "a/y"], "values": [[1, 1]], "high": 2, "critical": 1, **limits})


def test_an_entry_point_and_a_module_name_a_domain(tmp_path, monkeypatch):
    (tmp_path / "installed_services.py").write_text(EXAMPLE.read_text())
    (info := tmp_path / "services-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: services\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[silr_rl.domains]\nservices = installed_services:Services\n")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("services", "Services", "installed_services:Services"):
        assert start_of({**TIGHT, "domain": name})[1].violations.severity["memory/host"] == 2
    with pytest.raises(InputError, match="did you mean 'services'"):
        get_domain("servises")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"domain": "os:abort"}, "unknown subclass of silr_rl.Domain 'abort'"),
        ({"domain": "missing.py:Thing"}, "cannot import a domain from missing.py"),
        ({"domain": f"{EXAMPLE}:Services", "replicas": {"web": 1}}, "'replicas.api' is missing"),
        ({"domain": f"{EXAMPLE}:Services", "memory_gbs": 3}, "unknown key 'memory_gbs'; did you mean 'memory_gb'"),
        ({"domain": f"{EXAMPLE}:Services", "replicas": {**TIGHT["replicas"], "db": 1}}, "unknown key 'replicas.db'"),
        ({"domain": "grid.yaml"}, "anm:FILE for gym-anm"),
    ],
)
def test_a_scenario_names_only_a_domain_and_its_errors_have_a_place(tmp_path, fields, message):
    with pytest.raises(InputError, match=rf"own\.jsonl, line 1: .*{message}"):
        load_suite(write_lines(tmp_path / "own.jsonl", [{**TIGHT, **fields}]))


def test_one_batch_may_mix_domains():
    records = [WINDY, {**TIGHT, "domain": f"{EXAMPLE}:Services"}]
    states = [dataset_row(Env(), start)["state"] for domain, start in map(start_of, records)]
    scores = reward_func("verdict", step_cost=0, refusal_slope=0, rank_by_cost=False)(
        ["scale(search,1)", "scale(search,1)", "wind(12)"], state=[*states, states[0]]
    )
    assert scores == [-1, 0.5, 0.5]
