"""`silr advise`, checked as an engineer would: with `runpp` on the file that it saves."""

import json
import os
import subprocess
import sys
from copy import deepcopy

import pandapower as pp
import pytest
import yaml
from pandapower import networks

from silr_rl import InputError, advise
from tests.controlled import DEVICES, cigre
from tests.networks import describe, with_series
from tests.support import Script


@pytest.fixture(scope="module")
def taps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taps")
    pp.to_json(cigre(), str(folder / "net.json"))
    return describe(folder, network="net.json", devices=DEVICES).removeprefix("grid:")


def assert_as_advised(path, advice):
    net = pp.from_json(str(path))
    pp.runpp(net, numba=False, run_control=len(net.controller) > 0)
    assert {str(bus): v for bus, v in net.res_bus.vm_pu.items()} == pytest.approx(
        advice["after"]["voltage_pu"], abs=1e-6
    )
    return net


def test_it_says_what_is_wrong_and_what_to_do(taps, silr, tmp_path):
    result = silr("advise", taps, "--policy", "rule")
    words = " ".join(result.out.split())
    assert result.code == 0
    assert "bus 6 low 0.944 p.u. 0.95 p.u." in words
    assert "Trafo 0-1: tap 0 → −1 bus 6: 0.944 → 0.958 p.u.; clears 9 rule" in words
    assert "figure now after the plan rule opf" in words
    advice = json.loads(silr("advise", f"grid:{taps}", "--policy", "rule", "--json", "--save", tmp_path / "a.json").out)
    assert advice["calls"] == [{"name": "set_position", "arguments": {"device": "Trafo 0-1", "position": -1}}]
    net = assert_as_advised(tmp_path / "a.json", advice)
    assert (advice["recovered"], net.res_bus.vm_pu.min() > 0.95, net.trafo.tap_pos.tolist()) == (True, True, [-1, 0])
    assert silr("advise", taps, "--policy", "rule", "--save", tmp_path / "a.json").code == 2


@pytest.mark.slow
@pytest.mark.pretrained
def test_by_default_the_assistant_plans(taps, tmp_path):
    advice = advise(taps, save=tmp_path / "after.json")
    assert (advice["recovered"], {step["by"] for step in advice["steps"]}) == (True, {"assistant"})
    assert assert_as_advised(tmp_path / "after.json", advice).res_bus.vm_pu.min() >= 0.95


def test_a_network_in_memory_stays_as_it_is_and_the_saved_one_keeps_what_the_plan_did_not_touch(tmp_path):
    net = cigre()
    net.load.scaling = 1.12
    pp.control.DiscreteTapControl(net, 0, 0.99, 1.02)
    before, devices = deepcopy(net), [{"kind": "shed", "name": "Load R*", "share": 0.5, "group": "homes"}]
    advice = advise(net, policy="opf", description={"devices": devices}, save=tmp_path / "after.json")
    assert pp.toolbox.nets_equal(net, before)
    after, homes = assert_as_advised(tmp_path / "after.json", advice), net.load.name.str.startswith("Load R")
    assert advice["recovered"]
    assert max(after.res_line.loading_percent.max(), after.res_trafo.loading_percent.max()) <= 100
    assert (after.load.scaling[~homes] == 1.12).all()
    shed = 1.12 * net.load.p_mw.sum() - after.res_load.p_mw.sum()
    assert advice["after"]["shed_mwh"] == pytest.approx(shed)
    [action] = (action for step in advice["steps"] for action in step["actions"] if "homes" in action)
    old, new = (float(action.split()[n]) for n in (2, 4))
    assert (action.split()[1], old - new) == ("demand", pytest.approx(shed, abs=0.01))


@pytest.mark.parametrize(
    "texts", [["nonsense"], ["trafo_0_1(9)"], ["cap_6(0)"], ["load_r5(0.01)", "load_r5(0.0101)", "load_r5(0.01)"]]
)
def test_the_fallback_takes_over_from_a_policy_that_fails(texts, taps):
    advice = advise(taps, policy=Script(*texts), fallback="rule")
    assert advice["recovered"]
    assert [step["by"] for step in advice["steps"]] == ["policy"] * 2 * (len(texts) > 1) + ["rule"]
    assert {step["verdict"] for step in advice["steps"]} <= {"SAFE_PROGRESS", "PASS"}


def test_without_a_plan_it_gives_the_best_safe_progress_and_fails(silr, tmp_path):
    name = describe(tmp_path, devices=[{"kind": "shed", "bus": 17, "share": 0.5}])
    result = silr("advise", name, "--policy", "first", "--save", tmp_path / "after.json")
    assert result.code == 1
    assert all(words in result.out for words in ("no plan was found", "Best safe progress", "Still violated"))
    advice = advise(name, policy="first")
    net = assert_as_advised(tmp_path / "after.json", advice)
    assert net.load.p_mw[net.load.bus == 17].tolist() == pytest.approx([0.045])
    assert {each["name"] for each in advice["remaining"]} == {
        f"bus {n}" for n in net.bus.index[net.res_bus.vm_pu < 0.95]
    }


def test_at_a_time_of_the_series(silr, tmp_path):
    name = with_series(tmp_path, days=2)
    result = silr("advise", name, "--time", "2024-06-01 00:00")
    assert (result.code, "All is well" in result.out) == (0, True)
    advice = advise(name, time="2.6.2024 12:40", policy="rule", save=tmp_path / "after.json")
    assert (advice["time"], advice["violations"][0]["fault"]) == ("2024-06-02 12:00", "high")
    net = assert_as_advised(tmp_path / "after.json", advice)
    assert net.res_load.p_mw.sum() == pytest.approx(0.74 * networks.case33bw().load.p_mw.sum())
    assert advise(name, time=36, policy="rule")["calls"] == advice["calls"]
    for time, message in (
        ("12:00", r"may mean 2024-06-01 12:00 \(row 12\)"),
        (48, "in no row"),
        ("noon", "not written"),
    ):
        with pytest.raises(InputError, match=message):
            advise(name, time=time)


@pytest.mark.parametrize(
    "network",
    [
        "cigre_mv",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("mv_oberrhein", "case33bw", "cigre_lv")),
    ],
)
def test_a_network_without_devices_gets_a_description_that_works(network, tmp_path):
    bare = advise(network)
    assert (bare["calls"], bare["recovered"]) == ([], not bare["violations"])
    text = bare["could_mark"]["description"].replace("# - ", "- ")
    (tmp_path / "grid.yaml").write_text(text)
    assert len(yaml.safe_load(text)["devices"]) > 1
    marked = advise(tmp_path / "grid.yaml", policy="opf")
    assert marked["could_mark"] is None
    assert marked["before"]["voltage_pu"] == pytest.approx(bare["before"]["voltage_pu"], abs=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--time", "12:00"], "has no time series"),
        (["--save", "after.xlsx"], "a .json file of its own"),
        (["--policy", "rulle"], "rulle"),
        (["--policy", "rule", "--temperature", "1"], "no effect"),
        (["--policy", "rule", "--max-steps", "0"], "at least 1"),
    ],
)
def test_bad_input_is_refused(arguments, message, taps, silr):
    result = silr("advise", taps, *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.slow
def test_the_example_prints_its_arrows_whatever_the_locale():
    command = [sys.executable, "-m", "silr_rl", "advise", "cigre", "--policy", "thrifty"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True, check=True)
    assert "Cap 6: step 0 → 4" in done.stdout.decode()
