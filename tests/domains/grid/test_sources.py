import json
import sys
from copy import deepcopy

import numpy as np
import pandapower as pp
import pandas as pd
import pytest
from pandapower import networks
from pandapower.control import Characteristic, ConstControl, SplineCharacteristic

from silr_rl import InputError
from silr_rl.domains.registry import get_domain
from tests.domains.grid.test_power_flow import assert_agrees
from tests.networks import BATTERY, SOLAR, describe, sun, with_series


@pytest.fixture(scope="module")
def case9():
    return networks.case9()


def voltages(name, **fields):
    domain = get_domain(name)
    return domain.inspect(domain.load(fields)).tables["voltage_pu"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:tap_dependency_table is missing")
@pytest.mark.parametrize("suffix", ["json", "xlsx"])
def test_a_transformers_impedance_follows_its_tap(suffix, tmp_path):
    net = networks.create_cigre_network_mv()
    taps = {"tap_side": "hv", "tap_neutral": 0, "tap_pos": -3, "tap_step_percent": 1.5, "tap_changer_type": "Ratio"}
    net.trafo = net.trafo.assign(**taps)
    vk = SplineCharacteristic(net, np.array([-9, 0, 9]), [4.0, 12.0, 14.0]).index
    vkr = Characteristic(net, (-9, 9), (0.9, 0.1)).index
    net.trafo = net.trafo.drop(columns="tap_dependency_table").assign(
        tap_dependent_impedance=[True, False],
        vk_percent_characteristic=pd.array([vk, None], "Int64"),
        vkr_percent_characteristic=pd.array([vkr, None], "Int64"),
    )
    {"json": pp.to_json, "xlsx": pp.to_excel}[suffix](net, str(path := tmp_path / f"net.{suffix}"))
    domain = get_domain(f"grid:{path}")
    assert_agrees(domain.inspect(domain.load({})).tables, net)


def in_kilowatts():
    """A feeder of three buses, in the columns of pandapower 1. Generation is negative."""
    line = {"from_bus": [0, 1], "to_bus": [1, 2], "length_km": 4.0, "r_ohm_per_km": 0.4, "x_ohm_per_km": 0.3}
    common = {"name": None, "in_service": True}
    power = {"q_kvar": 0.0, "scaling": 1.0, "sn_kva": np.nan, "type": None, **common}
    tables = {
        "bus": {"vn_kv": [20.0] * 3, **common},
        "line": {**line, "c_nf_per_km": 10.0, "max_i_ka": 0.2, "df": 1.0, "parallel": 1, **common},
        "ext_grid": {"bus": [0], "vm_pu": 1.02, "va_degree": 0.0, **common},
        "load": {"bus": [2], "p_kw": 5000.0, **power},
        "sgen": {"bus": [1], "p_kw": -2000.0, **power},
        "gen": dict.fromkeys(["bus", "p_kw", "vm_pu", "scaling", *common], ()),
    }
    return {name: pd.DataFrame(table) for name, table in tables.items()}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This net is saved in older format")
@pytest.mark.parametrize("version", [1.3, 1.5, 1.6])
def test_the_json_of_an_early_pandapower(version, tmp_path):
    tables, head = in_kilowatts(), {"version": version, "f_hz": 50.0, "sn_kva": 1000.0}
    document = {name: json.loads(table.to_json()) for name, table in tables.items()}
    document |= {"parameters": {"parameter": head}} if version == 1.5 else head
    if version == 1.6:
        whole = json.dumps(tables | head, cls=pp.io_utils.PPJSONEncoder)
        document = {"_module": "pandapower.auxiliary", "_class": "pandapowerNet", "_object": whole}
    (path := tmp_path / "net.json").write_text(json.dumps(document))
    domain = get_domain(f"grid:{path}")
    assert_agrees(solution := domain.inspect(domain.load({})).tables, pp.from_json(str(path)))
    assert solution["loading_percent"]["line_0"] == pytest.approx(100 * 3 / 20.4 / 3**0.5 / 0.2, rel=0.06)


@pytest.mark.slow
def test_tables_need_no_names_and_any_other_missing_column_is_named(tmp_path):
    net = networks.case9()
    for table in ("bus", "line", "load", "gen"):
        del net[table]["name"]
    pp.to_json(net, str(tmp_path / "nameless.json"))
    assert voltages(f"grid:{tmp_path / 'nameless.json'}") == pytest.approx(voltages("grid:case9"))
    del net.load["scaling"]
    pp.to_json(net, str(tmp_path / "net.json"))
    with pytest.raises(InputError, match="load has no column scaling"):
        get_domain(f"grid:{tmp_path / 'net.json'}")


@pytest.mark.slow
def test_a_word_that_means_two_lines_must_say_which(tmp_path):
    net = networks.case9()
    net.line["name"] = [f"line_{row + 1}" for row in net.line.index]
    pp.to_json(net, str(tmp_path / "net.json"))
    with pytest.raises(InputError, match="the name of line_0; write id:line_1 or name:line_1"):
        get_domain(describe(tmp_path, network="net.json", devices=[], ratings_ka={"line_1": 0.1}))
    domain = get_domain(describe(tmp_path, network="net.json", devices=[], ratings_ka={"name:line_1": 0.1}))
    net.line.loc[0, "max_i_ka"] = 0.1
    assert_agrees(domain.inspect(domain.load({})).tables, net)


@pytest.mark.slow
def test_a_wide_voltage_band_is_taken_as_given(tmp_path):
    domain = get_domain(describe(tmp_path, devices=[], voltage_band=[0, 2]))
    assert not domain.read([domain.load({})])[0].severity  # the feeder's end is at 0.913 p.u.


@pytest.mark.slow
def test_a_file_runs_no_code_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    planted = {"_module": "planted", "_class": "Thing", "_object": "{}"}
    net = networks.case9()
    net.bus["name"] = [planted] * 9
    document = json.loads(pp.to_json(net))
    document["_object"] |= {"name": planted, "extra": {**planted, "_class": "function"}}
    (tmp_path / "net.json").write_text(json.dumps(document))
    pp.to_excel(networks.case9(), str(tmp_path / "net.xlsx"))
    with pd.ExcelWriter(tmp_path / "net.xlsx", "openpyxl", mode="a") as writer:
        pd.DataFrame({"object": [json.dumps(planted)]}).to_excel(writer, sheet_name="characteristic")
    for name in ("net.json", "net.xlsx"):
        assert voltages(f"grid:{tmp_path / name}") == pytest.approx(voltages("grid:case9"))
    assert "planted" not in sys.modules
    with pytest.raises(InputError, match="a pickle can run any code"):
        get_domain(f"grid:{tmp_path / 'net.p'}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: pp.create_dcline(net, 3, 4, 1, 1, 0, 1, 1), "dcline 0: cannot be modelled"),
        (lambda net: pp.create_svc(net, 3, 1, -10, 1, 90), "svc 0: cannot be modelled"),
        (lambda net: ConstControl(net, "load", "p_mw", [0]), "controller 0: 'ConstControl' cannot be modelled"),
        (lambda net: pp.create_load(net, 3, 1, const_z_p_percent=30), "load 3: a load that depends on voltage"),
        (lambda net: pp.create_load(net, pp.create_bus(net, 345), 1, name="Far"), "from a slack to Far"),
        (lambda net: pp.create_load(net, 3, np.nan), "load 3: needs a number for p_mw"),
        (lambda net: pp.set_user_pf_options(net, distributed_slack=True), "distributed_slack=True cannot"),
        (lambda net: pp.create_line(net, 3, pp.create_bus(net, 345, min_vm_pu=95), 1, "NAYY 4x50 SE"), "limits 95 to"),
        (lambda net: net.ext_grid.drop(0, inplace=True), "has no slack"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(change, message, case9, tmp_path):
    change(net := deepcopy(case9))
    pp.to_json(net, str(path := tmp_path / "net.json"))
    with pytest.raises(InputError, match=message):
        get_domain(f"grid:{path}")


@pytest.mark.slow
def test_a_networks_own_flags_and_names_make_the_levers(tmp_path):
    net = networks.create_cigre_network_mv(with_der="all")
    net.sgen["controllable"] = net.sgen.name == "WKA 7"
    net.storage["controllable"], net.storage["max_e_mwh"] = [True, False], 2.0
    pp.to_json(net, str(tmp_path / "net.json"))
    domain = get_domain(describe(tmp_path, network="net.json", devices=[{"name": "pv 1*", "kind": "Solar"}]))
    assert {*domain.calls(domain.load({}))} == {"wka_7", "battery_1", "pv_10", "pv_11"}
    assert "WKA 7" in domain.tools[0]["parameters"]["properties"]["device"]["enum"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"network": "case33"}, "did you mean 'case3"),
        ({"device": []}, "did you mean 'devices'"),
        ({"devices": [{**SOLAR, "bus": 99}]}, "item 1: no single bus"),
        ({"devices": [{**SOLAR, "mwh": 1}]}, "mwh has no effect"),
        ({"devices": [{**BATTERY, "mwh": None}]}, "needs mwh"),
        ({"devices": [SOLAR, SOLAR]}, "is taken"),
        ({"devices": [{"kind": "shed", "name": "load_99"}]}, "unknown load"),
        ({"voltage_band": [1.05, 0.95]}, "voltage_band: expected"),
        ({"voltage_band": [95, 105]}, r"voltage_band: expected \[low, high\] in p.u."),
        ({"ratings_ka": {"line_99": 1}}, "ratings_ka: unknown branch"),
    ],
)
def test_a_wrong_description_names_the_cause(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        get_domain(describe(tmp_path, **keys))


def test_a_missing_pandapower_gets_the_install_command(monkeypatch):
    monkeypatch.setattr("silr_rl.domains.registry.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install '\.\[grid\]'"):
        get_domain("grid:case39")


@pytest.mark.slow
def test_a_series_gives_factors_or_megawatts(tmp_path):
    by_hand = voltages(
        describe(tmp_path, "plain.yaml"), load_scale=0.7, available_mw={"Roof 17": 3 * round(sun(10), 3)}
    )
    assert voltages(with_series(tmp_path), time_step=34) == pytest.approx(by_hand)
    (tmp_path / "own.csv").write_text("Measured in June\n\nLoad;ROOF 17\n1;0\n0,7;2,598\n")
    assert voltages(describe(tmp_path, "own.yaml", series="own.csv", step_minutes=15), time_step=1) == pytest.approx(
        by_hand
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("load,wind\n1,1\n1,1", "no element follows this column"),
        ("load\n1\n1", "needs a column `time`, or step_minutes"),
        ("load,solar\n1,\n1,1", "row 2: solar: needs a value"),
        ("load,solar\n1,3000\n1,1", "must hold factors"),
        ("time,load\n2024-01-01 10:00,1\n2024-01-01 11:00,1\n2024-01-01 13:00,1", "even steps"),
    ],
)
def test_a_wrong_series_names_the_cause(text, message, tmp_path):
    (tmp_path / "hours.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        get_domain(describe(tmp_path, series="hours.csv"))
