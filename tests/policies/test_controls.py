"""The baselines, the briefing and mining with taps, capacitors and switches."""

import random
from itertools import product

import networkx as nx
import numpy as np
import pandapower as pp
import pytest
from pandapower.topology import create_nxgraph

from silr_rl import evaluate, load_suite
from silr_rl.domains.power.optimum import descend
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env
from silr_rl.policies.loading import load_policy
from silr_rl.search.mining import mine
from tests.controlled import DEVICES, TAPS, cigre, solved
from tests.small_feeder import grid


def ring(scale):
    """Two thin feeders from one transformer, with a tie between their ends. The first carries most of the load."""
    net = pp.create_empty_network()
    pp.create_buses(net, 6, [110, *[20] * 5])
    pp.create_ext_grid(net, 0)
    taps = TAPS | {"tap_min": -2.0, "tap_max": 1.0, "tap_changer_type": "Ratio"}
    pp.create_transformer_from_parameters(net, 0, 1, 25, 110, 20, 0.2, 12, 0, 0, **taps)
    pp.create_lines_from_parameters(net, [1, 2, 3, 1, 5], [2, 3, 4, 5, 4], 6, 0.5, 0.35, 10, 0.15)
    pp.create_switches(net, [2, 3, 5], [1, 2, 4], "l", [True, True, False], name=["A", "B", "Tie"])
    pp.create_loads(net, [2, 3, 4, 5], np.array([2, 1.2, 1.5, 0.5]) * scale, 0.5 * scale)
    pp.create_shunt(net, 3, -0.8, step=0, max_step=2)
    return net


CONTROLS = [{"kind": kind, "name": "*"} for kind in ("tap", "capacitor", "switch")]


def played(policy, domain, **fields):
    [found] = domain.read([state := domain.load(fields)])
    assert found.severity
    return run_episodes(Env(), load_policy(policy), [Situation("", domain, state, found, found)])[0]


@pytest.mark.parametrize("scale", [0.8, pytest.param(1.15, marks=pytest.mark.slow)])
def test_opf_equals_a_search_of_every_setting_with_runpp(scale, tmp_path):
    net, costs = ring(scale), {}
    for tap, step, closed in product(range(-2, 2), range(3), product([False, True], repeat=3)):
        net.trafo.tap_pos, net.shunt.step, net.switch.closed = tap, step, closed
        if nx.is_tree(create_nxgraph(net)):
            result = solved(net)
            if result.res_bus.vm_pu.between(0.95, 1.05).all() and result.res_line.loading_percent.max() <= 100:
                operations = 0.01 * (abs(tap) + step) + 0.02 * 2 * closed[2]
                costs[tap, step, *closed] = result.res_ext_grid.p_mw[0] - net.load.p_mw.sum() + operations
    assert len(costs) > 3
    domain = grid(tmp_path, ring(scale), devices=CONTROLS, radial=True)
    state = domain.load({})
    for call in domain.opf(state):
        state = domain.apply(state, call)
    assert state.set_points == min(costs, key=costs.get)
    assert domain.read([state])[0].cost == pytest.approx(min(costs.values()), abs=1e-6)


@pytest.mark.slow
def test_with_set_points_too_opf_is_no_dearer_than_the_best_under_each_setting(tmp_path):
    net = cigre()
    net.trafo = net.trafo.assign(tap_min=-2.0, tap_max=1.0, controllable=[True, False])
    domain = grid(tmp_path, net, devices=DEVICES, voltage_band=[0.965, 1.04], scenarios={"load_scale": [0.9, 1.15]})
    rng = random.Random(0)
    for state in (domain.load(domain.sample(rng, "dev")) for _ in range(3)):
        settings = product(*(domain.levers[n].listed for n in domain.controls))
        starts = [domain.moved(state, dict(zip(domain.controls, each, strict=True))) for each in settings]
        best = min(descend(domain, each, np.array(each.set_points), frozen=domain.controls) for each in starts)
        assert domain.optimum(state)[:2] <= (0, 1.001 * best.cost)


@pytest.mark.parametrize("policy", ["rule", "first", "thrifty", "opf", "planner"])
@pytest.mark.parametrize(("scale", "kind"), [(0.72, "tap"), (0.72, "capacitor"), (1.15, "switch")])
def test_each_baseline_recovers_where_only_a_control_can(policy, scale, kind, tmp_path):
    keys = {"voltage_band": [0.9, 1.1], "radial": True} if kind == "switch" else {}
    episode = played(policy, grid(tmp_path, ring(scale), devices=[{"kind": kind, "name": "*"}], **keys))
    assert episode.end.violations.recovered
    assert all(made.applied for made in episode.proposals)


def test_the_rule_takes_a_tap_before_it_sheds(tmp_path):
    episode = played("rule", grid(tmp_path, cigre(), devices=DEVICES[2:]))
    assert {made.step.call.name for made in episode.proposals} == {"set_position"}


def test_a_briefing_lists_a_tie_once_and_its_words_hold(tmp_path):
    domain = grid(tmp_path, ring(1.15), devices=CONTROLS[2:], radial=True, voltage_band=[0.9, 1.1])
    briefing = domain.briefing(state := domain.load({}))
    assert briefing.text.splitlines()[1:] == ["tie/b all cheap safe A"]
    assert domain.read([reached := domain.apply(state, briefing.calls["A", "full"])])[0].recovered
    assert briefing.nearest(reached).arguments["lever"] == "A"
    assert "transfer(tie,b)" in domain.describe(state, domain.read([state])[0])


def test_mining_keeps_what_takes_several_controls(tmp_path):
    domain = grid(tmp_path, ring(1), devices=CONTROLS, radial=True, scenarios={"load_scale": [1, 1.4]})
    assert len(mine(domain.name, {"test": 2}).scenarios) == 2


@pytest.mark.slow
def test_the_generated_networks_have_controls_that_the_baselines_use():
    suite = load_suite("feeders-controls:dev")
    assert all(domain.controls for domain in suite.domains)
    for policy in ("rule", "first"):
        traces = evaluate(policy, suite, limit=50, beside_opf=False).traces()
        proposals = [made for trace in traces for made in trace["proposals"]]
        assert {made["call"]["name"] for made in proposals} == {"set_power", "set_position", "switch"}
        assert "ERROR" not in {made["verdict"] for made in proposals}
