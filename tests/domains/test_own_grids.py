import json
import random
import re
import shutil

import numpy as np
import pytest
import yaml
from gym_anm.simulator import Simulator

from silr_rl import InputError, check_domain, evaluate, load_suite
from silr_rl.domains.registry import get_domain
from silr_rl.domains.suites import begin
from silr_rl.verifier import Call
from tests.feeders import chain, feeder, save
from tests.support import WINDY, own_code, write_lines

BUSY = {"id": "busy", "load_mw": {"1": -3}, "potential_mw": {"2": 4}, "soc_mwh": {"3": 2}}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return f"anm:{save(tmp_path_factory.mktemp('feeder') / 'feeder.json', feeder())}"


def start_on(folder, source, fields=BUSY):
    suite = load_suite(write_lines(folder / "own.jsonl", [{**fields, "domain": f"anm:{source}"}]))
    return suite.domains[0], begin(suite.scenarios)[0]


@pytest.mark.slow
def test_back_ends_agree_on_a_meshed_feeder_of_120_buses(large):
    fast, reference, rng = get_domain(large), get_domain(large, "gym-anm"), random.Random(0)
    states = []
    for _ in range(12):
        state = fast.load({**fast.sample(rng, "train"), "voltage_band": [0.99, 1.01]})
        for calls in rng.sample(list(fast.calls(state).values()), 5):
            state = fast.apply(state, Call("set_power", {**rng.choice(calls).arguments, "q_mvar": rng.uniform(-1, 1)}))
        states.append(state)
    for mine, theirs, tolerance in zip(
        fast.flows(states), reference.flows(states), (1e-3, 1e-3, 1e-5, 1e-3, 1e-3), strict=True
    ):
        assert np.abs(mine - theirs).max() < tolerance
    families = {element.split("/")[0] for reading in fast.read(states) for element in reading.severity}
    assert families == {"loading", "voltage"}


@pytest.mark.parametrize(("column", "neutral"), [(4, 0), (6, 1), (7, 0)], ids=["charging", "tap", "shift"])
def test_the_feeder_would_show_a_back_end_that_ignored_a_column(large, tmp_path, column, neutral):
    plain = feeder()
    for branch in plain["branch"]:
        branch[column] = neutral
    domain, other = get_domain(large), get_domain(f"anm:{save(tmp_path / 'plain.json', plain)}")
    state = domain.load(domain.sample(random.Random(0), "train"))
    assert np.abs(domain.flows([state]).apparent_mva - other.flows([state]).apparent_mva).max() > 0.05


@pytest.mark.slow
def test_a_large_grid_is_mined_recovered_and_described_briefly(large, silr, tmp_path):
    source = large.removeprefix("anm:")
    assert (
        silr("mine", f"anm-nominal:{source}", "--out", tmp_path / "s.jsonl", "--train", 0, "--dev", 0, "--test", 2).code
        == 0
    )
    assert evaluate("planner", tmp_path / "s.jsonl", gate="structured").summary["recovered"] == 2
    suite = load_suite(tmp_path / "s.jsonl")
    for start in suite.starts():
        devices, violations = suite.domains[0].describe(start.state, start.violations).split("\nViolations:\n")
        listed = {row.split()[0] for row in devices.splitlines()}
        assert listed == set(re.findall(r"(?:gen|battery)\d+", violations))
        assert 0 < len(listed) < 12
        assert max(start.violations.severity, key=start.violations.severity.get).split("/")[1] in violations
    assert check_domain(large, states=2)["ok"]


def test_the_prompt_names_the_devices_behind_each_line_and_the_direction_of_flow(tmp_path):
    save(tmp_path / "grid.json", chain())
    domain, start = start_on(tmp_path, "grid.json")
    assert domain.describe(start.state, start.violations).splitlines() == [
        "gen2 bus 2 now 4 min 0 max 4",
        "battery3 bus 3 now 0 min -2 max 2",
        "Violations:",
        "line 1-2 2>1 +100%: gen2",  # 4 MW on a rating of 2
        "line 3-1 1>3 +54%: battery3",  # 3 MW and 0.6 MVAr, with losses
    ]
    assert [call.arguments["p_mw"] for call in domain.calls(start.state)["gen2"]] == [n / 10 for n in range(41)]


def test_a_device_that_is_used_up_makes_way_for_one_that_can_help(tmp_path):
    network = chain()
    network["device"] += [[number, *network["device"][2][1:]] for number in (4, 5, 6, 7)]
    save(tmp_path / "grid.json", network)
    off = dict.fromkeys("2456", 0)
    domain, start = start_on(tmp_path, "grid.json", {**BUSY, "potential_mw": dict.fromkeys("24567", 4), "p_mw": off})
    assert "line 1-2 2>1 +100%: gen7" in domain.describe(start.state, start.violations).splitlines()


ENVIRONMENT = """
import numpy as np
from gym_anm import ANMEnv
from tests.feeders import chain

network = {key: np.array(value) if key != "baseMVA" else value for key, value in chain().items()}

class Chain(ANMEnv):
    def __init__(self):
        super().__init__(network, "state", 0, 1.0, 0.9, 7)
"""


def test_every_source_gives_the_same_grid_and_an_environment_its_own_penalty(tmp_path):
    headers = ["F_BUS", "T_BUS", "br_r", "BR_X", "BR_B", "RATE"]
    named = {**chain(), "branch": [dict(zip(headers, row, strict=False)) for row in chain()["branch"]]}
    (tmp_path / "grid.YAML").write_text("\ufeff" + yaml.safe_dump(named).replace("0.01", "1e-2"), newline="\r\n")
    own_code(tmp_path / "grid.py", ENVIRONMENT)
    save(tmp_path / "grid.json", chain())
    sources = ("grid.json", "grid.YAML", "grid.py", "grid.py:network", "grid.py:Chain")
    readings = [start_on(tmp_path, source)[1].violations for source in sources]
    assert all(reading.severity == readings[0].severity for reading in readings)
    simulator = Simulator({key: np.array(value) for key, value in chain().items()}, 1.0, 7)
    simulator.devices[3].soc = 0.2
    penalty = simulator.transition({1: -3}, {2: 4}, {2: 4, 3: 0}, {2: 0, 3: 0})[3]
    assert readings[-1].penalty == pytest.approx(penalty, abs=1e-3)


def test_gym_anms_own_environment_class_matches_the_built_in_grid(tmp_path):
    own = start_on(tmp_path, "gym_anm.envs:ANM6Easy", WINDY)[1].violations
    assert own == get_domain("anm").read([get_domain("anm").load({k: WINDY[k] for k in BUSY if k != "id"})])[0]


def test_unlimited_lines_and_reactive_power_survive_json_and_agree_with_gym_anm(tmp_path):
    network = chain()
    network["branch"][0][5] = None
    network["device"][2][6:12] = [None] * 6
    save(tmp_path / "grid.json", network)
    domain, start = start_on(tmp_path, "grid.json", {**BUSY, "q_mvar": {"2": 6}})
    assert domain.load(json.loads(json.dumps(domain.dump(start.state), allow_nan=False))) == start.state
    [theirs] = get_domain(domain.name, "gym-anm").read([start.state])
    assert start.violations.severity == pytest.approx(theirs.severity, abs=0.02)


def test_a_mined_file_moves_together_with_its_grid(silr, tmp_path, monkeypatch):
    (tmp_path / "here" / "suites").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "here")
    save(tmp_path / "here" / "grid.json", chain())
    assert silr("mine", "anm:grid.json", "--out", "suites/s.jsonl", "--train", 1, "--dev", 0, "--test", 2).code == 0
    monkeypatch.chdir(tmp_path)
    shutil.move("here", "there")
    assert evaluate("planner", "there/suites/s.jsonl").summary["recovered"] == 2


def changed(table, row, column, value):
    network = chain()
    network[table][row][column] = value
    return network


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({**chain(), "branch": chain()["branch"][:2]}, "bus row 4: bus 3 is islanded"),
        (changed("branch", 1, 1, 9), "branch row 2: T_BUS: there is no bus 9"),
        (changed("branch", 1, 1, 3), "branch row 3: row 2 already has this branch"),
        (changed("branch", 2, 5, 0), "branch row 3: RATE is 0"),
        (changed("branch", 0, 6, 0), "branch row 1: The TAP value"),
        (changed("branch", 0, 2, "a lot"), "branch row 1: BR_R: expected a finite number"),
        (changed("device", 1, 5, 4), "device row 2: "),
        (changed("device", 2, 2, 7), "device row 3: DEV_TYPE is"),
        (changed("device", 2, 4, None), "device row 3: a controlled device needs a bounded range"),
        ({**chain(), "bus": [row[:4] for row in chain()["bus"]]}, "bus row 1: needs the 5 columns"),
        ({**chain(), "device": chain()["device"][:2]}, "has no generator or battery"),
        ({**chain(), "baseMVA": None}, "baseMVA: needs a value"),
        ({**chain(), "bus": [*chain()["bus"], [9, 1, 20, 1.1, 0.9]]}, "bus row 5: gym-anm needs buses numbered"),
    ],
)
def test_a_bad_grid_is_named_with_its_file_and_row(tmp_path, network, message):
    save(tmp_path / "grid.json", network)
    with pytest.raises(InputError, match=re.escape(f"grid.json: {message}")):
        start_on(tmp_path, "grid.json")
