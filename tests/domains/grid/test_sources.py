import json
import sys

import numpy as np
import pandapower as pp
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandapower import networks
from pandapower.control import ConstControl
from pypower import api as pypower

from silr_rl import InputError
from silr_rl.domains.grid.matpower import read_case
from silr_rl.domains.registry import get_domain
from tests.networks import BATTERY, SOLAR, as_matpower, describe, sun, with_series


def voltages(name, **fields):
    domain = get_domain(name)
    return domain.solution(domain.load(fields))["voltage_pu"]


def awkward_case():
    """Bases of 0 kV, a tap and a shift on the low side, charging on a transformer, and a generator that is out."""
    case = pypower.case14()
    case["bus"][:, 9], case["bus"][8, 9] = 0, 400
    case["branch"][8, [4, 9]] = 0.05, 4
    case["gen"] = np.vstack([case["gen"][1], case["gen"]])
    case["gen"][0, [1, 7]] = 500, 0
    for table, columns in (("bus", [0]), ("gen", [0]), ("branch", [0, 1])):
        case[table][:, columns] *= 10
    del case["gencost"]
    return case


@pytest.mark.parametrize("make", [awkward_case, pypower.case24_ieee_rts, pypower.case57])
def test_a_matpower_case_agrees_with_pypower(make, tmp_path):
    case = make()
    case["gen"][:, 3:5] = 9999, -9999  # PYPOWER cannot enforce reactive limits under today's NumPy
    (path := tmp_path / "case.m").write_text(as_matpower(case))
    solved, success = pypower.runpf(case, pypower.ppoption(VERBOSE=0, OUT_ALL=0))
    assert success
    assert voltages(f"grid:{path}") == pytest.approx({f"{row[0]:.0f}": row[7] for row in solved["bus"]}, abs=1e-6)


def test_ohms_and_kilowatts_are_converted_and_any_other_statement_refused(tmp_path):
    net = networks.case33bw()
    bus, branch = np.tile([0, 1, 0, 0, 0, 0, 1, 1, 0, 12.66, 1, 1.1, 0.9], (33, 1)), np.zeros((37, 13))
    bus[:, 0], bus[0, 1], bus[1:, 2:4] = range(1, 34), 3, 1e3 * net.load[["p_mw", "q_mvar"]]
    branch[:, [0, 1, 2, 3, 10]] = net.line[["from_bus", "to_bus", "r_ohm_per_km", "x_ohm_per_km", "in_service"]]
    branch[:, :2] += 1
    case = {"baseMVA": 10, "bus": bus, "gen": np.array([[1, 0, 0, 10, -10, 1, 100, 1, 10, 0]]), "branch": branch}
    statements = (
        "[PQ, PV, REF, NONE, BUS_I, BUS_TYPE, PD, QD, ...\n   GS] = idx_bus;",
        "Vbase = mpc.bus(1, BASE_KV) * 1e3;  %% in Volts\nSbase = mpc.baseMVA * 1e6;",
        "mpc.branch(:, [BR_R BR_X]) = mpc.branch(:, [BR_R BR_X]) / (Vbase^2 / Sbase);",
        "mpc.bus(:, [PD, QD]) = mpc.bus(:, [PD, QD]) / 1e3;",
    )
    (path := tmp_path / "feeder.m").write_text(as_matpower(case, *statements))
    assert voltages(f"grid:{path}")["18"] == pytest.approx(0.9131, abs=1e-4)  # as Baran and Wu published it
    for statement in ("mpc.bus(:, PD) = mpc.bus(:, PD) * 0.85;", "system('ls');", "mpc.dcline = [1 2 1];"):
        path.write_text(as_matpower(case, statement))
        with pytest.raises(InputError, match=r"cannot honour the statement|mpc.dcline: cannot be modelled"):
            read_case(path)


@settings(max_examples=25)
@given(st.integers(0, 1500), st.integers(0, 40), st.text("[];%'\n.e-0 ={}", max_size=3))
def test_a_damaged_case_is_read_or_refused(tmp_path_factory, place, length, text):
    whole = as_matpower(pypower.case9())
    (path := tmp_path_factory.mktemp("case") / "case.m").write_text(whole[:place] + text + whole[place + length :])
    try:
        name = get_domain(f"grid:{path}").name
    except InputError as error:
        name = str(error)
    assert "case.m" in name or "slack" in name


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: pp.create_dcline(net, 3, 4, 1, 1, 0, 1, 1), "dcline 0: cannot be modelled"),
        (lambda net: pp.create_svc(net, 3, 1, -10, 1, 90), "svc 0: cannot be modelled"),
        (lambda net: ConstControl(net, "load", "p_mw", [0]), "controller 0: cannot be modelled"),
        (lambda net: pp.create_load(net, 3, 1, const_z_p_percent=30), "load 3: a load that depends on voltage"),
        (lambda net: pp.create_load(net, pp.create_bus(net, 345), 1, name="Far"), "from a slack to Far"),
        (lambda net: pp.create_load(net, 3, np.nan), "load 3: needs a number for p_mw"),
        (lambda net: pp.set_user_pf_options(net, distributed_slack=True), "distributed_slack=True cannot"),
        (lambda net: net.ext_grid.drop(0, inplace=True), "has no slack"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(change, message, tmp_path):
    change(net := networks.case9())
    pp.to_json(net, str(path := tmp_path / "net.json"))
    with pytest.raises(InputError, match=message):
        get_domain(f"grid:{path}")


def test_a_networks_own_flags_and_names_make_the_levers(tmp_path):
    net = networks.create_cigre_network_mv(with_der="all")
    net.sgen["controllable"] = net.sgen.name == "WKA 7"
    net.storage["controllable"], net.storage["max_e_mwh"] = [True, False], 2.0
    pp.to_json(net, str(tmp_path / "net.json"))
    domain = get_domain(describe(tmp_path, network="net.json", devices=[{"name": "pv 1*", "kind": "Solar"}]))
    assert {*domain.calls(domain.load({}))} == {"wka_7", "battery_1", "pv_10", "pv_11"}
    assert "WKA 7" in domain.tools[0]["parameters"]["properties"]["device"]["enum"]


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
        ({"ratings_ka": {"line_99": 1}}, "ratings_ka: unknown branch"),
    ],
)
def test_a_wrong_description_names_the_cause(keys, message, tmp_path):
    with pytest.raises(InputError, match=message):
        get_domain(describe(tmp_path, **keys))


def test_a_missing_pandapower_gets_the_install_command(monkeypatch):
    monkeypatch.setattr("silr_rl.domains.registry.find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install 'silr-rl\[grid\]'"):
        get_domain("grid:case39")


def test_a_series_gives_factors_or_megawatts(tmp_path):
    by_hand = voltages(
        describe(tmp_path, "plain.yaml"), load_scale=0.7, available_mw={"Roof 17": 3 * round(sun(10), 3)}
    )
    assert voltages(with_series(tmp_path), time_step=34) == pytest.approx(by_hand)
    (tmp_path / "own.csv").write_text("Measured in June\n\nLoad;ROOF 17\n1;0\n0,7;2,598\n")
    assert voltages(describe(tmp_path, "own.yaml", series="own.csv", step_minutes=15), time_step=1) == pytest.approx(
        by_hand
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("load,wind\n1,1\n1,1", "no element follows this column"),
        ("load\n1\n1", "needs a column `time`, or step_minutes"),
        ("load,solar\n1,\n1,1", "row 2: solar: needs a value"),
        ("load,solar\n1,3000\n1,1", "must hold factors"),
        ("time,load\n1/2/24 10:00,1\n1/2/24 11:00,1", "is not written as"),
        ("time,load\n2024-01-01 10:00,1\n2024-01-01 11:00,1\n2024-01-01 13:00,1", "even steps"),
    ],
)
def test_a_wrong_series_names_the_cause(text, message, tmp_path):
    (tmp_path / "hours.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        get_domain(describe(tmp_path, series="hours.csv"))
