"""MATPOWER's cases against PYPOWER."""

import random
from copy import deepcopy

import numpy as np
import pandapower as pp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandapower import networks
from pypower import api as pypower

from silr_rl import Call, InputError, load_suite
from silr_rl.domains.registry import get_domain
from silr_rl.domains.suites import suite_digest
from tests.controlled import after
from tests.networks import as_matpower, describe
from tests.support import write_lines


def saved(folder, case, *statements):
    (path := folder / "case.m").write_text(as_matpower(case, *statements))
    return f"grid:{path}"


def assert_agrees(domain, case, state=None):
    """A branch's loading is the larger current at its two ends, over its rating in MVA at 1 p.u."""
    solution = domain.inspect(state or domain.load({})).tables
    solved, success = pypower.runpf(deepcopy(case), pypower.ppoption(VERBOSE=0, OUT_ALL=0))
    assert success
    voltages = {row[0]: row[7] for row in solved["bus"] if row[1] != 4}
    assert solution["voltage_pu"] == pytest.approx({f"{bus:.0f}": own for bus, own in voltages.items()}, abs=1e-6)
    for name, loading in solution["loading_percent"].items():
        row = solved["branch"][int(name.partition("_")[2]) - 1]
        currents = np.hypot(row[[13, 15]], row[[14, 16]]) / [voltages.get(bus, 1) for bus in row[:2]]
        assert loading == (pytest.approx(100 * currents.max() / row[5], abs=1e-3) if row[5] else None)


def awkward_case():
    """Bases of 0 kV, taps with ratings, a shift, charging on a transformer, and a generator that is out."""
    case = pypower.case14()
    case["bus"][:, 9], case["bus"][8, 9] = 0, 400
    case["branch"][:, 5] = 60
    case["branch"][8, [4, 9]] = 0.05, 4
    case["branch"][7, 8] = 1.08
    case["gen"] = np.vstack([case["gen"][1], case["gen"]])
    case["gen"][0, [1, 7]] = 500, 0
    for table, columns in (("bus", [0]), ("gen", [0]), ("branch", [0, 1])):
        case[table][:, columns] *= 10
    del case["gencost"]
    return case


def tight_reactive_limits():
    case = pypower.case9()
    case["gen"][:, 3:5] = 1, -1
    return case


def isolated_bus():
    case = pypower.case9()
    case["bus"][4, 1] = 4  # with its load, and two lines that have much charging
    return case


def idle_reference():
    case = pypower.case9()
    case["gen"][0, 7] = 0
    return case


@pytest.mark.slow
@pytest.mark.parametrize(
    "make", [awkward_case, tight_reactive_limits, isolated_bus, pypower.case24_ieee_rts, pypower.case57]
)
def test_a_case_agrees_with_pypower(make, tmp_path):
    assert_agrees(get_domain(saved(tmp_path, make())), make())


def test_the_first_generator_bus_stands_in_for_a_reference_without_one(tmp_path):
    expected = idle_reference()
    expected["bus"][:2, 1] = 1, 3  # as MATPOWER's bustypes does
    assert_agrees(get_domain(saved(tmp_path, idle_reference())), expected)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["batched", "pandapower"])
def test_a_transformer_that_is_out_takes_its_charging_with_it(backend, tmp_path):
    domain = get_domain(saved(tmp_path, case := awkward_case()), backend)
    assert_agrees(domain, case)
    case["branch"][8, 10] = 0
    assert_agrees(domain, case, domain.load({"outage": "trafo_9"}))


def test_a_case_starts_from_the_solution_that_it_holds(tmp_path):
    """Around a ring whose angles wind once, the solution is another than a flat start finds."""
    count = 12
    bus = np.tile([0, 2, 0, 0, 0, 0, 1, 1, 0, 100, 1, 1.1, 0.9], (count, 1))
    bus[:, 0], bus[:, 8], bus[0, 1] = range(1, count + 1), np.arange(count) * 360 / count, 3
    gen = np.array([[n, 0, 0, 999, -999, 1, 100, 1, 10, 0, *[0] * 11] for n in bus[:, 0]])
    branch = np.array([[n, n % count + 1, 0, 0.5, 0, 100, 0, 0, 0, 0, 1, -360, 360] for n in bus[:, 0]])
    case = {"version": "2", "baseMVA": 100.0, "bus": bus, "gen": gen, "branch": branch}
    assert_agrees(get_domain(saved(tmp_path, case)), case)


def at_its_limits():
    case = tight_reactive_limits()
    case["bus"][1:3, 1], case["gen"][1:, 2] = 1, (1, -1)
    return case


def test_reactive_limits_are_enforced_on_request(tmp_path):
    free = get_domain(saved(tmp_path, tight_reactive_limits()))
    assert_agrees(free, at_its_limits(), free.load({"enforce_q_lims": True}))
    assert_agrees(get_domain(describe(tmp_path, network="case.m", devices=[], enforce_q_lims=True)), at_its_limits())


def test_a_suite_keeps_the_reactive_limits_that_it_was_mined_under(tmp_path):
    name, head = saved(tmp_path, tight_reactive_limits()), {"format": 1, "id": "a", "class": "multi-action"}
    stored = load_suite(write_lines(tmp_path / "stored.jsonl", [{**head, "domain": name, "load_scale": 1.0}]))
    assert_agrees(stored.domains[0], at_its_limits(), stored.scenarios[0].state)
    assert suite_digest(stored).startswith("3be308faf487")  # as the runs of version 0.1.0 on this suite recorded it
    fields = stored.domains[0].sample(random.Random(0), "train") | {"load_scale": 1, "generation_scale": 1}
    mined = load_suite(write_lines(tmp_path / "mined.jsonl", [{**head, "domain": name, **fields}]))
    assert_agrees(mined.domains[0], tight_reactive_limits(), mined.scenarios[0].state)


@pytest.mark.parametrize("scheduled", [0, 163])
def test_a_generator_without_an_upper_limit_can_be_raised(scheduled, tmp_path):
    case = pypower.case9()
    case["gen"] = case["gen"].astype(float)
    case["gen"][1, [1, 8]] = scheduled, np.inf
    domain = get_domain(saved(tmp_path, case))
    case["gen"][1, 1] = 400  # more than all the load
    assert_agrees(domain, case, domain.apply(domain.load({}), Call("set_power", {"device": "gen_2", "p_mw": 400})))


@pytest.mark.slow
def test_ohms_and_kilowatts_are_converted(tmp_path):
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
    domain = get_domain(saved(tmp_path, case, *statements))
    assert domain.inspect(domain.load({})).tables["voltage_pu"]["18"] == pytest.approx(
        0.9131, abs=1e-4
    )  # Baran and Wu's


def test_arithmetic_and_an_idle_dc_line_are_read(tmp_path):
    statements = (
        "pf = 0.85;\nmpc.bus(:, QD) = mpc.bus(:, PD) * sin(acos(pf));\nmpc.bus(:, PD) = mpc.bus(:, PD) * pf;",
        "fixed = 0;\nif fixed\n  k = find(isinf(mpc.gen(:, QMIN)));\n  mpc.gen(k, PG) = 0;\nend",
        "mpc.baseMVA = 400/3;",
        "mpc.dcline = [4 9 1 0 0 0 0 1 1 -100 100 -Inf Inf -Inf Inf 0 0];",
        "return\nmpc.baseMVA = 1;",
    )
    case = pypower.case9()
    text = as_matpower(case, *statements).replace("\t0.0576\t", "\t0.1/sqrt(3)\t")
    (tmp_path / "case.m").write_text(text)
    case["baseMVA"], case["branch"][0, 3] = 400 / 3, 0.1 / 3**0.5
    case["bus"][:, 2:4] = np.outer(case["bus"][:, 2], [0.85, (1 - 0.85**2) ** 0.5])
    assert_agrees(get_domain(f"grid:{tmp_path / 'case.m'}"), case)


@pytest.mark.parametrize(
    "statement",
    [
        "system('ls');",
        "x = __import__('os').getpid();",
        "x = 9^(9^(9^9));",
        "x = 2^3^2;",
        "mpc.bus(0, PD) = 1;",
        "mpc = scale_load(2, mpc);",
        "if 0\nx = 1;\nelse\nmpc.baseMVA = 1;\nend",
        "mpc.dcline = [4 9 1 10 9 0 0];",
        "mpc.busdc = [1 2 3];",
    ],
)
def test_what_is_not_arithmetic_on_the_tables_is_refused(statement, tmp_path):
    with pytest.raises(InputError, match=r"case.m: (cannot honour the statement|mpc.\w+: cannot be modelled)"):
        get_domain(saved(tmp_path, pypower.case9(), statement))


def test_inspect_says_what_the_slack_would_have_to_give(silr, tmp_path):
    case = pypower.case9()
    case["bus"][:, 2] *= 10
    assert "the slack at bus 1 must give 2902 MW" in silr("inspect", saved(tmp_path, case)).err


@pytest.mark.slow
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


def test_taps_shunts_and_branches_as_controls_and_the_network_that_is_saved(tmp_path):
    case = pypower.case14()
    case["branch"][7, 4], case["branch"][12, 10] = 0.05, 0
    saved(tmp_path, case)
    devices = [
        {"kind": "tap", "name": "trafo_8", "steps": 5, "step_percent": 1},
        {"kind": "capacitor", "name": "shunt_9", "steps": 4},
        {"kind": "switch", "name": "line_13"},
    ]
    domain = get_domain(describe(tmp_path, network="case.m", devices=devices))
    assert_agrees(domain, case)
    state = after(domain, "trafo_8(-2)", "shunt_9(3)", "close(line_13)")
    case["branch"][7, 8], case["bus"][8, 5], case["branch"][12, 10] = 0.978 - 0.02, 19 * 0.75, 1
    assert_agrees(domain, case, state)
    pp.runpp(net := pp.from_json_string(pp.to_json(domain.as_pandapower(state))), numba=False)
    assert [*net.res_bus.vm_pu] == pytest.approx([*domain.inspect(state).tables["voltage_pu"].values()], abs=1e-6)
