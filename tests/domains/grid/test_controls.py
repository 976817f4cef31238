"""Taps, capacitors, switches and tap controllers against pandapower."""

import json
import random
from contextlib import suppress
from copy import deepcopy
from unittest.mock import patch

import numpy as np
import pandapower as pp
import pytest
from pandapower import networks
from pandapower.topology import unsupplied_buses

from silr_rl import Call, InputError, InvalidCall, Verdict
from silr_rl.domains.grid.domain import GridDomain
from silr_rl.domains.registry import get_domain
from silr_rl.domains.situations import Situation
from silr_rl.env.parsing import format_call, parse_call
from silr_rl.env.rules import Env
from tests.controlled import TAPS, after, assert_solves, cigre, set_by_hand, solved
from tests.networks import describe
from tests.small_feeder import grid

SWITCHES, TAP = {"kind": "switch", "name": "*"}, {"kind": "tap", "name": "*"}


def multivoltage():
    """With switches between buses and on transformers, three windings, and a low-side tap that turns the phase."""
    net = networks.example_multivoltage()
    net.trafo3w = net.trafo3w.assign(tap_changer_type="Ratio", controllable=True)
    net.trafo = net.trafo.assign(**TAPS | {"tap_side": ["hv", "lv"]}, tap_step_degree=[0, 20], controllable=True)
    net.trafo["tap_changer_type"] = "Ratio"
    net.shunt = net.shunt.assign(max_step=3, vn_kv=100.0, p_mw=0.01, controllable=True)
    return net


@pytest.mark.parametrize(
    ("make", "devices"),
    [
        (cigre, [SWITCHES]),
        (networks.case33bw, [SWITCHES]),
        pytest.param(multivoltage, [SWITCHES], marks=pytest.mark.slow),
        pytest.param(networks.mv_oberrhein, [SWITCHES, TAP], marks=pytest.mark.slow),
    ],
)
def test_a_batch_of_states_after_random_calls_agrees_with_runpp(make, devices, tmp_path):
    domain, rng = grid(tmp_path, make(), devices=devices), random.Random(0)
    states, nets = [domain.load({})], [make()]
    for _ in range(14):
        calls = [call for listed in domain.calls(states[-1]).values() for call in listed]
        tool = rng.choice(sorted({call.name for call in calls} - {"set_power"}))
        call = rng.choice([call for call in calls if call.name == tool and abs(call.arguments.get("position", 0)) < 6])
        assert parse_call(format_call(call, domain.shorthands), domain) == call
        set_by_hand(net := deepcopy(nets[-1]), domain, call)
        with suppress(pp.LoadflowNotConverged):  # a thin line cannot carry a whole town
            solved(net)
            states.append(domain.apply(states[-1], call))
            nets.append(net)
        assert domain.load(json.loads(json.dumps(domain.dump(states[-1])))) == states[-1]
    assert len({domain.closed(state) for state in states}) > 3
    with patch.object(pp.pandapowerNet, "__deepcopy__", side_effect=AssertionError):
        domain.solve(states)
    assert_solves(domain, states, nets)
    reference = GridDomain(domain.network, "pandapower").solve(states[-3:])
    assert reference.cost == pytest.approx(domain.solve(states[-3:]).cost, abs=1e-5)


def test_a_tap_lifts_the_voltage_and_each_step_has_its_price(tmp_path):
    domain, net = grid(tmp_path, cigre(), prices={"tap": 0.5, "capacitor": 0.03}), cigre()
    lowest = domain.solve([after(domain), after(domain, "trafo_0_1(-1)")]).voltage_pu.min(axis=1)
    assert lowest == pytest.approx([0.944, 0.958], abs=5e-4)
    net.trafo.loc[0, "tap_pos"], net.shunt.loc[0, "step"] = -2, 3
    losses = sum(solved(net)[f"res_{table}"].pl_mw.sum() for table in ("line", "trafo"))
    calls = ("trafo_0_1(-3)", "trafo_0_1(-2)", "cap_6(3)")
    states = [after(domain, *calls), after(domain, *calls, position={"TRAFO 0-1": -3, "shunt_0": 3})]
    assert domain.solve(states).cost == pytest.approx([losses + 2 * 0.5 + 3 * 0.03, losses + 0.5], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("trafo_0_1(-10)", "from -9 to 9"),
        ("trafo_0_1(0.5)", "multiple of 1"),
        ("cap_6(5)", "from 0 to 4"),
        ('{"name": "set_position", "arguments": {"device": "S1", "closed": 1}}', "takes the tool switch"),
        ("open(switch_6)", "leave bus 1, 2, 3, 4, 5 and 6 more without supply"),
        ("close(S1)", "close a loop"),
        ("transfer(S2, switch_7)", "leave bus 12, 13, 14 without supply"),
        ("transfer(S1, S1)", "two different switches"),
        ("close(cap_6)", "no such switch"),
        ('{"name": "switch", "arguments": {}}', "name a switch"),
    ],
)
def test_a_call_that_cannot_be_made_is_refused_with_its_reason(text, reason, tmp_path):
    domain = grid(tmp_path, cigre(), devices=[SWITCHES], radial=True)
    [found] = domain.read([state := domain.load({})])
    [made] = Env().step([Situation("", domain, state, found, found)], [text])
    assert (made.step.verdict, made.applied) == (Verdict.ERROR, False)
    assert reason in made.step.reason


@pytest.mark.parametrize("radial", [False, True])
def test_a_switching_is_legal_exactly_where_pandapower_finds_all_supplied(radial, tmp_path):
    domain, rng = grid(tmp_path, networks.case33bw(), devices=[SWITCHES], radial=radial), random.Random(1)
    state, net, made = domain.load({}), networks.case33bw(), 0
    for _ in range(60):
        lines = {"close": net.line.index[~net.line.in_service], "open": net.line.index[net.line.in_service]}
        verbs = rng.choice([["close"], ["open"], [*lines], [*lines], [*lines]])
        call = Call("switch", {verb: f"line_{rng.choice([*lines[verb]] or [0])}" for verb in verbs})
        before = net.line.in_service.copy()
        set_by_hand(net, domain, call)
        legal = not unsupplied_buses(net) and not (radial and net.line.in_service.sum() > 32)
        try:
            listed = [*domain.calls(state).values()]
            state, made = domain.apply(state, call), made + 1
            assert legal
            assert [call] in listed or not radial
        except InvalidCall:
            assert not legal
            net.line.in_service = before
    assert made > 8


def test_switches_under_an_outage(tmp_path):
    domain, net = grid(tmp_path, cigre(), devices=[SWITCHES], radial=True), cigre()
    with pytest.raises(InputError, match="without line_1 nothing supplies bus 3"):
        domain.load({"outage": "line_1"})
    with pytest.raises(InputError, match="these switches leave bus 12"):
        domain.load({"closed": {"switch_7": "Open"}})
    state = after(domain, outage="line_1", tie="line_14", load_scale=0.5)
    assert state == after(domain, outage="line_1", closed={"s1": True}, load_scale=0.5)._replace(
        topology=state.topology
    )
    net.line.loc[1, "in_service"], net.switch.loc[4, "closed"], net.load.scaling = False, True, 0.5
    assert_solves(domain, [state], [net])
    with pytest.raises(InvalidCall, match="without supply"):
        domain.apply(state, parse_call("open(S1)", domain))


def test_joining_generators_that_hold_different_voltages_fails_and_spoils_no_other_state(tmp_path):
    net = networks.case9()
    pp.create_switch(net, 1, 2, "b", closed=False, name="coupler")
    net.gen.vm_pu = [1.0, 1.03]
    domain = grid(tmp_path, net, devices=[SWITCHES])
    assert [found.complete for found in domain.read([after(domain, "close(coupler)"), after(domain)])] == [False, True]


def discrete(net):
    pp.control.DiscreteTapControl(net, 0, 0.99, 1.02)


def continuous(net):
    pp.control.ContinuousTapControl(net, [0, 1], 1.02, tol=1e-4)


def in_levels(net):
    net.trafo.loc[1, "tap_side"] = "lv"
    pp.control.DiscreteTapControl.from_tap_step_percent(net, 1, 1.05, level=1)
    pp.control.ContinuousTapControl(net, 0, 1.3)  # it ends at its last tap
    pp.control.ConstControl(net, "load", "p_mw", [0], in_service=False)


@pytest.mark.parametrize(("add", "suffix"), [(discrete, "json"), (continuous, "json"), (in_levels, "xlsx")])
def test_a_networks_own_tap_controllers_act_as_under_run_control(add, suffix, tmp_path):
    add(net := cigre())
    {"json": pp.to_json, "xlsx": pp.to_excel}[suffix](net, str(tmp_path / f"net.{suffix}"))
    domain = get_domain(describe(tmp_path, network=f"net.{suffix}", devices=[SWITCHES]))
    assert "Trafo 0-1" not in [device.name for device in domain.devices]  # it is flagged, but its controller has it
    cases = [(0.2, "cap_6(4)"), (1.0, "cap_6(0)"), (1.3, "cap_6(1)"), (1.1, "close(s1)")]
    states, nets = [after(domain, text, load_scale=scale) for scale, text in cases], [deepcopy(net) for _ in cases]
    for each, (scale, text) in zip(nets, cases, strict=True):
        each.load.scaling = scale
        set_by_hand(each, domain, parse_call(text, domain))
    assert len({tuple(solved(each).trafo.tap_pos) for each in nets}) > 1
    assert_solves(domain, states, nets)
    assert_solves(GridDomain(domain.network, "pandapower"), states[:2], nets[:2])


def test_a_controller_that_hunts_leaves_no_solution(tmp_path):
    pp.control.DiscreteTapControl(net := cigre(), 0, 1.0, 1.001)
    with pytest.raises(pp.ControllerNotConverged):
        solved(net)
    domain = grid(tmp_path, net)
    assert not domain.read([domain.load({})])[0].complete


def test_steps_for_a_transformer_and_a_new_capacitor(tmp_path):
    devices = [TAP | {"steps": 4, "step_percent": 2}, {"kind": "capacitor", "bus": 9, "q_mvar": 1.5, "steps": 3}]
    domain, net = (
        grid(tmp_path, networks.create_cigre_network_mv(), devices=devices),
        networks.create_cigre_network_mv(),
    )
    net.trafo = net.trafo.assign(**TAPS | {"tap_step_percent": 2, "tap_pos": [-4, 0]}, tap_changer_type="Ratio")
    pp.create_shunt(net, 9, -1.0)
    assert_solves(domain, [after(domain, "trafo_0_1(-4)", "capacitor9(2)")], [net])


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        ({"tap_changer_type": None}, {}, "Trafo 0-1: has no tap_changer_type, so pandapower ignores its tap"),
        ({"tap_neutral": np.nan}, {}, "has no tap_neutral"),
        ({"tap_side": None}, {}, "has no tap_side"),
        ({"tap_step_percent": 0.0}, {}, "has no tap_step_percent"),
        ({"tap_max": np.nan, "tap_min": np.nan}, {}, "has no tap changer"),
        ({"tap_pos": 12.0}, {}, "tap_pos of 12 must be a whole step from -9 to 9"),
        ({"tap_pos": [0.0, 1.0]}, {"devices": [TAP | {"group": "both"}]}, "one kind, range and position"),
        ({}, {"devices": [TAP | {"steps": 2, "step_percent": 1}]}, "has a tap changer of its own"),
        ({}, {"devices": [TAP | {"steps": 2}]}, "go together"),
        ({}, {"devices": [TAP | {"bus": 1}]}, "bus has no effect"),
        ({}, {"devices": [TAP | {"name": "Trafo 0-2"}]}, "did you mean 'Trafo 0-1"),
        ({}, {"devices": [{"kind": "capacitor", "bus": 3}]}, "needs `bus` and q_mvar"),
        ({}, {"devices": [{"kind": "capacitor", "name": "*", "steps": 2}]}, "steps of its own"),
        ({}, {"devices": [SWITCHES | {"group": "all"}]}, "group has no effect"),
        ({}, {"radial": True}, "radial has no effect"),
        ({}, {"prices": {"switch": 1}}, "switch has no effect"),
    ],
)
def test_a_control_that_would_do_nothing_is_refused(cells, keys, message, tmp_path):
    net = cigre()
    net.trafo = net.trafo.assign(**cells)
    with pytest.raises(InputError, match=message):
        grid(tmp_path, net, **keys)


def test_other_controllers_and_a_tap_that_has_one_are_refused(tmp_path):
    discrete(net := cigre())
    with pytest.raises(InputError, match="Trafo 0-1 is marked as tap, but follows a tap controller"):
        grid(tmp_path, deepcopy(net), devices=[TAP | {"name": "Trafo 0-1"}])
    pp.control.ConstControl(net, "load", "p_mw", [0])
    with pytest.raises(InputError, match="controller 1: 'ConstControl' cannot be modelled"):
        grid(tmp_path, net)
