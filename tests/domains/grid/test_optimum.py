"""`opf` against searches by hand and pandapower's own optimal power flow."""

import pandapower as pp
import pytest
from pandapower import networks
from pypower import api as pypower
from scipy.optimize import brentq

from silr_rl import evaluate
from silr_rl.domains.registry import get_domain
from tests.networks import as_matpower, describe
from tests.support import write_lines


def optimised(domain, **fields):
    state = domain.load(fields)
    for call in domain.opf(state):
        state = domain.apply(state, call)
    return state, domain.read([state])[0]


def feeder(folder, device, slack_index=0):
    """A cable of 0.2 kA behind a transformer that shifts the phase by 150°, with a load and a solar farm at its end."""
    net = pp.create_empty_network()
    high, low, end = pp.create_buses(net, 3, [110, 20, 20])
    pp.create_ext_grid(net, high, index=slack_index)
    pp.create_transformer(net, high, low, "25 MVA 110/20 kV")
    pp.create_line_from_parameters(net, low, end, 1, 0.2, 0.1, 0, 0.2)
    pp.create_load(net, end, 8, 4, name="town")
    pp.create_sgen(net, end, 12, name="farm")
    pp.to_json(net, str(folder / "net.json"))
    return net, get_domain(describe(folder, network="net.json", devices=[device], step_minutes=30))


def overload(net):
    pp.runpp(net, numba=False)
    return net.res_line.loading_percent[0] - 100


@pytest.mark.slow
@pytest.mark.parametrize("slack_index", [0, 7])
def test_opf_curtails_just_enough_behind_a_phase_shift(slack_index, tmp_path):
    net, domain = feeder(tmp_path, {"kind": "solar", "name": "farm"}, slack_index)
    state, reading = optimised(domain, load_scale=0)
    net.load.scaling = 0.0
    kept = brentq(lambda p: setattr(net.sgen, "p_mw", p) or overload(net), 1, 12, xtol=1e-4)
    assert reading.recovered
    assert domain.curtailed_mwh([state]) == pytest.approx([(12 - kept) / 2], rel=0.005)


@pytest.mark.slow
def test_opf_counts_the_reactive_power_that_shedding_relieves(tmp_path):
    net, domain = feeder(tmp_path, {"kind": "shed", "name": "town"})
    state, reading = optimised(domain, generation_scale=0)
    net.sgen.scaling = 0.0
    kept = brentq(lambda share: setattr(net.load, "scaling", share) or overload(net), 0.5, 1, xtol=1e-5)
    assert reading.recovered
    assert domain.shed_mwh([state]) == pytest.approx([8 * (1 - kept) / 2], rel=0.005)


def test_where_nothing_is_safe_opf_does_what_it_can(tmp_path):
    _, domain = feeder(tmp_path, {"kind": "shed", "name": "town", "share": 0.1})
    state, reading = optimised(domain, generation_scale=0)
    assert not reading.recovered
    assert domain.shed_mwh([state]) == pytest.approx([0.8 / 2])


@pytest.mark.slow
def test_opf_sheds_its_way_out_of_a_collapse(tmp_path):
    domain = get_domain(describe(tmp_path, devices=[{"kind": "shed", "name": "*"}], voltage_band=[0.6, 1.05]))
    assert not domain.read([domain.load({"load_scale": 4})])[0].complete
    assert optimised(domain, load_scale=4)[1].recovered


@pytest.mark.slow
def test_opf_loses_as_little_as_pandapowers_within_reactive_limits():
    net = networks.case14()
    net.load.scaling, net.poly_cost[["cp0_eur", "cp1_eur_per_mw", "cp2_eur_per_mw2"]] = 0.7, (0.0, 1.0, 0.0)
    net.ext_grid[["min_p_mw", "min_q_mvar", "max_q_mvar"]] = -1e4, -1e4, 1e4
    pp.runopp(net, numba=False)
    _, reading = optimised(get_domain("grid:case14"), load_scale=0.7)
    assert reading.recovered
    assert reading.cost == pytest.approx(-net.res_bus.p_mw.sum(), rel=0.01)


def test_opf_recovers_a_matpower_case_and_is_cheaper_than_the_planner(tmp_path):
    case = pypower.case9()
    case["branch"][6, 5] = 140  # the line from the second generator, which gives 163 MW
    (tmp_path / "case.m").write_text(as_matpower(case))
    suite = write_lines(tmp_path / "s.jsonl", [{"id": "a", "domain": "grid:case.m"}])
    found = evaluate("planner", suite, joint=True).summary["beside_opf"]
    assert found["scenarios"] == 1
    assert 0 < found["opf_cost"] < found["cost"]
