"""A word stands for the element that its writer meant. Expected flows are pandapower's."""

import random

import pytest

from silr_rl import Call, InputError
from silr_rl.env.parsing import parse_call
from tests.small_feeder import assert_flows, feeder, grid

LIKE_IDS = ("load_1", "load_2", "load_3")
NUMBERED = ("Load 1", "Load 2", "Load 3")
SHED_ALL = [{"kind": "shed", "name": "*"}]


def series(header, row):
    return f"time,{header}\n2025-05-12 10:00,{row}\n2025-05-12 11:00,{row}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "header", "row", "mw"),
    [
        (LIKE_IDS, "load_1", "8", (8, 2, 3)),
        (("load_1", None, None), "load_1", "8", (8, 2, 3)),
        (NUMBERED, "Load 1,Load 2", "8,1", (8, 1, 3)),
        (NUMBERED, "load_0,load_1", "8,1", (8, 1, 3)),
        (("Load", "b", "c"), "load (MW)", "1.4", (1.4, 2, 3)),
        (("Load", "b", "c"), "load (factor)", "1.4", (1.4, 2.8, 4.2)),
        (("Load", "Load", "Load"), "load", "1.4", (1.4, 2.8, 4.2)),
        (("MV1", "MV1.101", "notes"), "MV1,MV1.101,notes", "3,4,5", (3, 4, 5)),
        (("Восток", "Запад", "Юг"), "ЗАПАД", "5", (1, 5, 3)),
    ],
)
def test_a_column_drives_the_element_of_its_name(names, header, row, mw, tmp_path):
    assert_flows(grid(tmp_path, feeder(names, (1, 2, 3)), series(header, row)), {"time_step": 1}, feeder(names, mw))


@pytest.mark.parametrize(
    ("names", "roof", "header"),
    [
        (("Load", "mill"), "roof", "load"),
        (("town", "mill"), "Generation", "generation"),
        (NUMBERED[:2], "roof", "load_1"),
        (("farm", "mill"), "farm", "farm"),
    ],
)
def test_a_column_that_may_mean_two_things_is_refused(names, roof, header, tmp_path):
    with pytest.raises(InputError, match="is ambiguous"):
        grid(tmp_path, feeder(names, name=roof), series(header, "1.4"))


@pytest.mark.parametrize("names", [LIKE_IDS, NUMBERED])
def test_marks_scenarios_and_calls_take_a_name_that_looks_like_an_id(names, tmp_path):
    marked = grid(tmp_path, feeder(names, (1, 2, 3)), devices=[{"kind": "shed", "name": names[0]}])
    assert_flows(marked, {"load_factors": {names[0]: 4}, "p_mw": {names[0]: 1}}, feeder(names, (3, 2, 3)))
    domain = grid(tmp_path, feeder(names, (1, 2, 3)), devices=SHED_ALL)
    for call in (parse_call("load_1(0.5)", domain), Call("set_power", {"device": names[0], "p_mw": 0.5})):
        assert_flows(domain, domain.dump(domain.apply(domain.load({}), call)), feeder(names, (0.5, 2, 3)))


@pytest.mark.parametrize("names", [LIKE_IDS, NUMBERED])
def test_a_scenario_that_is_written_by_index_is_read_by_index(names, tmp_path):
    domain = grid(tmp_path, feeder(names, (1, 2, 3)), devices=SHED_ALL)
    assert_flows(domain, {"p_mw": {"load_0": 0.25, "load_1": 1, names[2]: 0}}, feeder(names, (0.75, 1, 3)))


@pytest.mark.parametrize("word", ["load_0", "town", "Works"])
def test_a_load_that_is_renamed_for_shedding_keeps_its_other_names(word, tmp_path):
    keys = {"devices": [{"kind": "shed", "bus": 2, "name": "works"}], "scenarios": {"load_factors": {word: [2, 2]}}}
    domain = grid(tmp_path, feeder(), series(word, "2"), **keys)
    assert_flows(domain, {"time_step": 0, "load_factors": {word: 3}, "p_mw": {word: 1}}, feeder(mw=(5, 3)))
    assert domain.sample(random.Random(0), "train")["load_factors"] == {"works": 2}
    with pytest.raises(InputError, match="works appears twice"):
        domain.load({"load_factors": {"town": 2, "load_0": 3}})


@pytest.mark.parametrize("name", ["hold", "set power", "roof q", "Восток"])
def test_a_name_that_a_call_would_misread_gives_way_to_the_id(name, tmp_path):
    devices = [{"kind": "shed", "name": name}, {"kind": "solar", "name": "roof", "q_mvar": 1}]
    domain = grid(tmp_path, feeder((name, "mill")), devices=devices)
    assert {*domain.calls(domain.load({}))} == {"load_0", "roof", "roof_q"}
