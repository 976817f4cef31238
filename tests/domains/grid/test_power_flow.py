"""Our power flow against pandapower's own, on networks that never pass through our code."""

import json
import random

import numpy as np
import pandapower as pp
import pytest
import simbench
from pandapower import networks

from silr_rl import Call
from silr_rl.domains.registry import get_domain
from silr_rl.domains.situations import Situation
from silr_rl.env.parsing import parse_call
from silr_rl.policies.baselines import random_call
from silr_rl.verifier import InvalidCall
from tests.networks import BATTERY, SOLAR, describe

NETWORKS = {
    **{name: getattr(networks, name) for name in ("case14", "case30", "case33bw", "case118", "example_multivoltage")},
    "case145": networks.case145,  # its shunts take much of the power
    "cigre_mv": networks.create_cigre_network_mv,
    "cigre_lv": networks.create_cigre_network_lv,
    "1-LV-rural1--0-sw": lambda: simbench.get_simbench_net("1-LV-rural1--0-sw"),
}


def assert_agrees(solution, net):
    pp.runpp(net, enforce_q_lims=True, numba=False)
    voltages = {str(bus): value for bus, value in net.res_bus.vm_pu.dropna().items()}
    loadings = {
        f"{table}_{row}": value
        for table in ("line", "trafo", "trafo3w")
        for row, value in net[f"res_{table}"].loading_percent[net[table].in_service].dropna().items()
    }
    assert solution["voltage_pu"] == pytest.approx(voltages, abs=1e-6)
    rated = {name: value for name, value in solution["loading_percent"].items() if value is not None}
    assert rated == pytest.approx(loadings, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_inspect_agrees_with_runpp(name, silr):
    assert_agrees(json.loads(silr("inspect", f"grid:{name}", "--json").out), NETWORKS[name]())


@pytest.mark.parametrize("suffix", ["json", "xlsx"])
def test_a_file_with_all_that_networks_hold(suffix, tmp_path):
    net = networks.create_cigre_network_mv(with_der="pv_wind")
    net.ext_grid.vm_pu = 1.045
    net.trafo[["tap_side", "tap_neutral", "tap_pos", "tap_step_percent", "tap_changer_type"]] = (
        "hv",
        0,
        -2,
        1.5,
        "Ratio",
    )
    net.line.loc[2, ["parallel", "df"]] = 2, 0.8
    net.line.loc[4, "max_i_ka"] = np.nan
    net.load.loc[3, "in_service"], net.load.loc[4, "scaling"] = False, 0.5
    pp.create_line(net, 1, 2, 3, "NA2XS2Y 1x95 RM/25 12/20 kV")
    pp.create_shunt(net, 5, -0.4, 0.01, step=2)
    pp.create_gen(net, 10, 0.5, 1.08, min_q_mvar=-0.2, max_q_mvar=0.2)
    pp.create_switch(net, 9, joined := pp.create_bus(net, 20, index=700), "b")
    pp.create_load(net, joined, 0.3, 0.1)
    pp.create_bus(net, 20, index=41, in_service=False)
    {"json": pp.to_json, "xlsx": pp.to_excel}[suffix](net, str(path := tmp_path / f"net.{suffix}"))
    domain = get_domain(f"grid:{path}")
    assert_agrees(solution := domain.inspect(domain.load({})).tables, net)
    assert solution["loading_percent"]["line_4"] is None
    assert net.res_gen.q_mvar[0] == pytest.approx(0.2)


def test_calls_scales_and_an_outage_do_what_one_would_do_by_hand(tmp_path):
    shed = {"kind": "shed", "name": "load_23", "share": 0.5}
    domain = get_domain(describe(tmp_path, devices=[SOLAR, BATTERY, shed], ratings_ka={"all": 0.2}))
    fields = {"load_scale": 1.2, "load_factors": {"load_5": 3}, "outage": "line_12", "tie": "line_35"}
    state = domain.load(fields | {"available_mw": {"Roof 17": 2}, "soc_mwh": {"store": 0.5}})
    for text in (
        "roof_17(1.5, -0.2)",
        "store(1)",
        '{"name": "set_power", "arguments": {"device": "load_23", "p_mw": 0.1}}',
    ):
        state = domain.apply(state, parse_call(text, domain))
    net = networks.case33bw()
    net.load.scaling, net.line.max_i_ka = 1.2, 0.2
    net.load.loc[[5, 23], "scaling"] = 3.6, 1.2 - 0.1 / 0.42
    net.line.loc[[12, 35], "in_service"] = False, True
    pp.create_sgens(net, [17, 32], [1.5, 0.45], [-0.2, 0])  # the battery has 0.5 MWh, and gives 90% of it
    assert_agrees(domain.inspect(state).tables, net)
    assert domain.read([state])[0].cost == pytest.approx(0.5 + 10 * 0.1 + net.res_line.pl_mw.sum(), abs=1e-6)
    assert domain.load(json.loads(json.dumps(domain.dump(state)))) == state


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ieee33", "case118"])
def test_the_two_back_ends_agree_on_a_batch_after_random_calls(name):
    batched, reference, rng = get_domain(f"grid:{name}"), get_domain(f"grid:{name}", "pandapower"), random.Random(0)
    states = [batched.load(batched.sample(rng, "train")) for _ in range(6)]
    for _ in range(3):
        states = [batched.apply(state, random_call(Situation("", batched, state, None, None), rng)) for state in states]
    for ours, theirs in zip(batched.read(states), reference.read(states), strict=True):
        assert ours.severity == pytest.approx(theirs.severity, abs=1e-5)
        assert ours.cost == pytest.approx(theirs.cost, abs=1e-5)


def test_a_point_without_a_solution_spoils_no_other(tmp_path):
    domain = get_domain(describe(tmp_path, devices=[BATTERY]))
    states = [domain.load({"load_scale": scale}) for scale in (1, 3.55, 30)]  # the feeder collapses at about 3.6
    usual, strained, impossible = domain.read(states)
    assert (usual.complete, strained.complete, impossible.complete) == (True, True, False)
    assert usual.severity == pytest.approx(domain.read(states[:1])[0].severity, abs=1e-8)


def test_a_generators_voltage_is_a_lever():
    domain, net = get_domain("grid:case14"), networks.case14()
    net.gen.loc[2, "vm_pu"] = 1.03
    state = domain.apply(domain.load({}), Call("set_power", {"device": "gen_2", "vm_pu": 1.03}))
    assert_agrees(domain.inspect(state).tables, net)


@pytest.mark.slow
@pytest.mark.parametrize("holder", [0, 1], ids=["slack", "generator"])
def test_a_generator_cannot_move_a_voltage_that_another_holds_through_switches(holder, tmp_path):
    net = networks.case9()
    far, *_ = chain = [*pp.create_buses(net, 2, 345), holder]
    pp.create_switches(net, chain[:2], chain[1:], "b")
    pp.create_gen(net, far, 10, 1.0, name="joined", min_p_mw=0, max_p_mw=50)
    pp.to_json(net, str(path := tmp_path / "net.json"))
    domain = get_domain(f"grid:{path}")
    with pytest.raises(InvalidCall, match="this device takes p_mw"):
        domain.apply(domain.load({}), Call("set_power", {"device": "joined", "vm_pu": 1.04}))
    assert_agrees(domain.inspect(domain.load({})).tables, net)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["batched", "pandapower"])
def test_what_motors_and_wards_take_is_no_loss(backend, tmp_path):
    net = networks.case9()
    pp.create_motor(net, 4, 20, 0.9)
    pp.create_ward(net, 6, 10, 1, 0, 0)
    pp.create_asymmetric_load(net, 8, 1, 2, 3)
    pp.to_json(net, str(path := tmp_path / "net.json"))
    pp.runpp(net, numba=False)
    domain = get_domain(f"grid:{path}", backend)
    assert domain.read([domain.load({})])[0].cost == pytest.approx(net.res_line.pl_mw.sum(), abs=1e-5)


def test_inspect_lists_what_has_no_limit(silr, tmp_path):
    net = networks.case9()
    net.line.loc[[1, 2], "max_i_ka"] = np.nan, 99999  # the second is what pandapower's converter writes for none
    pp.create_impedance(net, 3, 5, 0.01, 0.1, 100)
    pp.to_json(net, str(path := tmp_path / "net.json"))
    assert json.loads(silr("inspect", f"grid:{path}", "--json").out)["no_limit"] == ["line_1", "line_2", "impedance_0"]
    assert "overloads are not seen: line_1, line_2, impedance_0" in silr("inspect", f"grid:{path}").out
