"""Suites of several sources and several networks."""

import pytest

from silr_rl import InputError, build_dataset, load_suite, observe
from silr_rl.domains.registry import network_names, registered_as
from silr_rl.domains.suites import suite_digest
from tests.mixed import busy, crowded, three_networks, windy
from tests.support import write_lines


def ids(scenarios):
    return [scenario.id for scenario in scenarios]


def test_a_limit_takes_from_each_network_in_turn(tmp_path):
    suite = load_suite(three_networks(tmp_path))
    assert [*suite.networks.values()] == ["anm", "feeder", "Services"]
    assert ids(suite.first(4)) == ["w0", "w1", "b0", "c0"]
    assert [start.scenario for start in suite.starts(8)] == ["w0", "w1", "w2", "b0", "b1", "c0", "c1", "c2"]


def test_each_source_has_its_own_split(tmp_path):
    rows = [{**row, "split": split} for row, split in zip(windy(3), ("train", "dev", "test"), strict=True)]
    north, hosts = write_lines(tmp_path / "north.jsonl", rows), write_lines(tmp_path / "hosts.jsonl", crowded(1))
    suite = load_suite([f"{north}:dev", hosts])
    assert (suite.name, suite.split, ids(suite.scenarios)) == ("north:dev, hosts", None, ["w1", "c0"])
    assert ids(suite.view("train").scenarios) == ["w0", "c0"]
    assert ids(suite.only(["c0", "w2"]).scenarios) == ["c0", "w2"]
    assert "web" in observe([north, hosts], "c0").fields["requests"]
    assert ['"id": "w0"' in row["state"] for row in build_dataset([north, hosts])] == [True, False]


def test_sources_whose_ids_clash_are_told_apart_by_their_names(tmp_path):
    for region in ("east", "west"):
        (tmp_path / region).mkdir()
    files = [write_lines(tmp_path / region / "s.jsonl", windy(1)) for region in ("east", "west")]
    suite = load_suite([*files, write_lines(tmp_path / "hosts.jsonl", crowded(1))])
    assert ids(suite.scenarios) == ["east/s.jsonl/w0", "west/s.jsonl/w0", "c0"]


def test_a_list_of_one_is_that_suite():
    alone, listed = load_suite("paper24"), load_suite(["paper24"])
    assert (listed.name, ids(listed.scenarios)) == ("paper24", ids(alone.scenarios))
    assert suite_digest(listed) == suite_digest(alone)


def test_the_digest_says_which_network_a_scenario_is_on(tmp_path):
    [one], [other] = busy(1, tmp_path / "one.json"), busy(1, tmp_path / "other.json", id="b1")
    swapped = [{**one, "domain": other["domain"]}, {**other, "domain": one["domain"]}]
    digests = {suite_digest(load_suite(write_lines(tmp_path / "s.jsonl", rows))) for rows in ([one, other], swapped)}
    assert len(digests) == 2


def test_a_source_that_is_named_twice_is_refused(tmp_path, monkeypatch):
    file = write_lines(tmp_path / "s.jsonl", windy(1))
    monkeypatch.chdir(tmp_path)
    for specs in (["anm:train", "ANM:test"], [file, "s.jsonl"]):
        with pytest.raises(InputError, match="named twice"):
            load_suite(specs)
    with pytest.raises(InputError, match="empty"):
        load_suite([])


def test_a_back_end_applies_to_the_networks_that_have_it(tmp_path):
    file = write_lines(tmp_path / "s.jsonl", [*crowded(1), *windy(1)])
    assert [registered_as(domain)[1] for domain in load_suite(file, backend="gym-anm").domains] == [None, "gym-anm"]
    for idle in ("pandapower", "gym-amn"):
        with pytest.raises(InputError, match=r"back ?end"):
            load_suite(file, backend=idle)


def test_a_network_gets_the_shortest_name_that_no_other_has():
    expected = {
        "anm": "anm",
        "grid:ieee33": "ieee33",
        "grid:/data/lv/town.json": "town",
        "grid:/data/east/net.json": "east/net.json",
        "grid:/data/west/net.json": "west/net.json",
        "grid:/data/case.m": "case.m",
        "anm:/data/case.json": "case.json",
        "/code/plants.py:Boiler": "Boiler",
    }
    assert network_names(expected) == expected
