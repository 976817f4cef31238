import codecs
import json
from itertools import product

import pytest

from silr_rl import InputError, evaluate, load_suite
from silr_rl.domains.suites import DATA
from silr_rl.env.rules import Env
from silr_rl.search.mining import mine
from silr_rl.search.planner import classify, find_recovery
from silr_rl.verifier import Call, Verdict, by_family
from tests.support import CALM, WINDY, read_lines, start_of, write_lines

# The battery is empty, so nothing can relieve the line to its load.
HOPELESS = {**CALM, "load_mw": {"1": 0, "3": 0, "5": -30}, "soc_mwh": {"6": 0}}

MINED = ("anm", "anm-hard", "anm-dual", "city")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (CALM, "trivial"),
        ({**WINDY, "potential_mw": {"2": 5, "4": 40}}, "single-action"),
        (WINDY, "multi-action"),
        (HOPELESS, "unrecovered"),
    ],
)
def test_classes(fields, expected):
    assert classify(start_of(fields)[1]) == expected


def test_paper24_is_recovered_by_the_published_fixed_set_points():
    suite = load_suite("paper24")
    states = [scenario.state for scenario in suite.scenarios]
    assert len(states) == 24
    assert not any(reading.recovered for reading in suite.domains[0].read(states))
    for device, p in ((2, 18), (4, 21), (6, -3)):
        states = [suite.domains[0].apply(state, Call("set_power", {"device": device, "p_mw": p})) for state in states]
    assert all(reading.recovered for reading in suite.domains[0].read(states))


@pytest.mark.slow
def test_no_operating_point_appears_twice_in_the_mined_suites():
    points = []
    for name, (split, size) in product(MINED[:3], {"train": 1000, "dev": 200, "test": 200}.items()):
        scenarios = load_suite(f"{name}:{split}").scenarios
        assert len(scenarios) == size
        points += [(scenario.state.load_mw, scenario.state.potential_mw) for scenario in scenarios]
    assert len(set(points)) == len(points)


@pytest.mark.slow
@pytest.mark.parametrize("name", MINED)
def test_mining_from_seed_0_gives_the_shipped_suite(name):
    shipped = {row["id"]: row for row in read_lines(DATA / f"{name}.jsonl")}
    mined = mine(name, {"train": 4, "dev": 4, "test": 4}).scenarios
    assert mined == [shipped[row["id"]] for row in mined]
    assert mine(name, {"train": 1}, seed=1).scenarios[0] != {**mined[0], "id": f"{name}-1-train-0"}


@pytest.mark.slow
@pytest.mark.parametrize("name", MINED)
def test_every_test_scenario_needs_several_calls_and_is_recovered_under_the_gate(name):
    suite = load_suite(name)
    for start in suite.starts():
        trials = [trial for options in Env().try_every_call(start).values() for trial in options]
        assert all(trial.step.verdict is not Verdict.PASS for trial in trials)
    summary = evaluate("planner", suite, gate="structured", beside_opf=False).summary
    assert (summary["recovered"], summary["refused_calls"], summary["invalid_calls"]) == (200, 0, 0)


@pytest.mark.slow
def test_the_reference_simulator_confirms_the_planners_paths():
    suite, reference = load_suite("anm-dual"), load_suite("anm-dual", backend="gym-anm").domains[0]
    ends = [find_recovery(start)[-1].shadow for start in suite.starts(25)]
    assert all(reading.recovered for reading in reference.read(ends))


@pytest.mark.slow
def test_each_suite_is_what_its_name_promises():
    for scenario in load_suite("anm").everything:
        assert scenario.state.rating_mva[:2] == (32, 25)
        assert all(0.4 * 18 <= rating <= 18 for rating in scenario.state.rating_mva[2:])
    for split in ("train", "dev", "test"):
        assert all(len(by_family(s.violations.severity)) == 2 for s in load_suite(f"anm-dual:{split}").starts())
    assert evaluate("blind", "anm-hard:test").summary["recovery"] <= 0.40


def test_a_bare_name_means_the_default_split():
    assert load_suite("ANM").name == "anm:test"
    assert load_suite("anm", default_split="train").name == "anm:train"
    assert load_suite("anm:Dev", default_split="train").name == "anm:dev"
    assert load_suite("paper24").name == "paper24"


CLEAN = json.dumps(WINDY) + "\n" + json.dumps(CALM) + "\n"


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        ("\n" + CLEAN.replace("\n", " \n\n")).encode(),
        CLEAN.strip().encode(),
        CLEAN.replace("load_mw", "Load_MW").replace('"anm"', '"ANM"').encode(),
        CLEAN.replace("-0.5", '"-0.5"').encode(),
        CLEAN.replace('"id"', '"format": 1.0, "id"').encode(),
        json.dumps([WINDY, CALM], indent=2).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, data):
    (tmp_path / "saved.jsonl").write_bytes(data)
    read = [(scenario.id, scenario.state) for scenario in load_suite(tmp_path / "saved.jsonl").scenarios]
    assert read == [(fields["id"], start_of(fields)[1].state) for fields in (WINDY, CALM)]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (WINDY, "the id 'windy' is already used at .*line 1"),
        ({**CALM, "domain": "amn"}, "unknown domain 'amn'"),
        ({**CALM, "id": None}, "a scenario needs an"),
        ({**CALM, "split": "test"}, "give every scenario a"),
        ({**CALM, "format": 3}, "format 3 is not one"),
        ({**CALM, "p_mw": {"6": -30}, "q_mvar": {"2": -30, "4": -50, "6": -50}}, "the simulator finds no solution"),
        (3, "expected a JSON object"),
    ],
)
def test_a_bad_scenario_is_named_by_file_and_line(tmp_path, second, message):
    with pytest.raises(InputError, match=f"bad.jsonl, line 2: {message}"):
        load_suite(write_lines(tmp_path / "bad.jsonl", [WINDY, second])).starts()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("anm-hrad", "did you mean 'anm-hard'"),
        ("anm:val", "choose from train, dev, test"),
        ("paper24:test", "it has no splits"),
        ("absent.jsonl", "cannot be read"),
    ],
)
def test_bad_suite_names(spec, message):
    with pytest.raises(InputError, match=message):
        load_suite(spec)
