"""Stepped levers: loads that are shed in blocks, and units that run at a few powers."""

import random
from itertools import product

import numpy as np
import pytest

from silr_rl import Call, InputError, InvalidCall, check_domain, evaluate, operate
from silr_rl.domains.registry import get_domain
from tests.networks import describe, with_series
from tests.support import write_lines

# On the 33-bus feeder, whose buses 24, 29 and 31 draw 0.42, 0.2 and 0.21 MW.
BLOCKS = [
    {"kind": "shed", "name": "mill", "bus": 24, "step_mw": 0.1},
    {"kind": "shed", "name": "works", "bus": 29, "step_mw": 0.05},
    {"kind": "shed", "name": "town", "bus": 31, "step_mw": 0.07},
    {"kind": "generator", "name": "diesel", "bus": 16, "p_mw": 0.4, "step_mw": 0.2},
]
STEPS = {
    "mill": [0, 0.1, 0.2, 0.3, 0.4],
    "works": [0, 0.05, 0.1, 0.15, 0.2],
    "town": [0, 0.07, 0.14, 0.21],
    "diesel": [0, 0.2, 0.4],
}
STORE = {"kind": "battery", "name": "store", "bus": 12, "p_mw": 0.3, "mwh": 2}


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    return get_domain(describe(folder, devices=BLOCKS, voltage_band=[0.94, 1.05], ratings_ka={"line_23": 0.02}))


def set_power(device, p_mw):
    return Call("set_power", {"device": device, "p_mw": p_mw})


def test_a_stepped_lever_lists_its_steps_and_takes_nothing_between(blocks):
    state = blocks.load({})
    assert {name: [call.arguments["p_mw"] for call in calls] for name, calls in blocks.calls(state).items()} == STEPS
    assert blocks.dump(blocks.apply(state, set_power("mill", 0.1 + 0.2)))["p_mw"]["mill"] == 0.3
    with pytest.raises(InvalidCall, match=r"p_mw must be a multiple of 0\.1, from 0 to 0\.4"):
        blocks.apply(state, set_power("mill", 0.25))
    with pytest.raises(InputError, match=r"p_mw: town: 0\.1 is no multiple of 0\.07"):
        blocks.load({"p_mw": {"town": 0.1}})


def test_the_prompt_gives_the_steps_and_bounds_that_are_legal(blocks):
    state = blocks.load({"load_factors": {"works": 0.6}})  # 0.12 MW, which the third block sheds whole
    assert "works now 0 min 0 max 0.15 step 0.05" in blocks.describe(state, blocks.read([state])[0])
    assert "diesel, generator, at bus 16: p_mw 0 to 0.4 in steps of 0.2" in blocks.task


def optimum_of(domain, state):
    for call in domain.opf(state):
        state = domain.apply(state, call)
    return domain.read([state])[0]


def cheapest_of(domain, fields, steps):
    states = [domain.load({**fields, "p_mw": dict(zip(steps, row, strict=True))}) for row in product(*steps.values())]
    return min((reading.cost for reading in domain.read(states) if reading.recovered), default=None)


@pytest.mark.parametrize("load_scale", [0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.3])
def test_opf_is_as_cheap_as_the_best_of_all_combinations_of_steps(blocks, load_scale):
    found = optimum_of(blocks, blocks.load(fields := {"load_scale": load_scale}))
    assert (found.cost if found.recovered else None) == pytest.approx(cheapest_of(blocks, fields, STEPS))


def test_opf_sets_a_continuous_lever_beside_the_stepped_ones(tmp_path):
    domain = get_domain(describe(tmp_path, devices=[*BLOCKS[1:], STORE], voltage_band=[0.945, 1.05]))
    steps = {name: STEPS[name] for name in ("works", "town", "diesel")} | {"store": np.linspace(-0.3, 0.3, 7).tolist()}
    found = optimum_of(domain, domain.load({}))
    assert found.recovered
    assert 0.5 < found.cost <= cheapest_of(domain, {}, steps) + 1e-6  # so it has to shed


@pytest.mark.parametrize("policy", ["rule", "opf", "planner"])
def test_the_baselines_land_on_steps(blocks, tmp_path, policy):
    scenarios = [{"id": scale, "domain": blocks.name, "load_scale": scale} for scale in ("0.8", "0.9", "1")]
    summary = evaluate(policy, write_lines(tmp_path / "s.jsonl", scenarios), beside_opf=False).summary
    assert (summary["recovered"], summary["invalid_calls"]) == (3, 0)


def test_the_rule_sheds_the_first_block_that_is_enough(tmp_path):
    """The line carries 0.42 MW and 0.2 MVAr, or 0.0219 kA. To bring that to 90% of 0.02 kA, 0.075 MW must go."""
    mill = {**BLOCKS[0], "step_mw": 0.06}
    domain = get_domain(describe(tmp_path, devices=[mill], voltage_band=[0.9, 1.05], ratings_ka={"line_23": 0.02}))
    assert domain.rule(domain.load({})) == set_power("mill", 0.12)


def test_a_generator_that_follows_the_load_stays_on_its_steps(tmp_path):
    domain = get_domain(
        describe(tmp_path, network="case9", devices=[{"kind": "generator", "name": "*", "step_mw": 20}])
    )
    assert domain.dump(domain.load({}))["p_mw"] == {"gen_0": 160, "gen_1": 80}  # saved at 163 and 85
    drawn = [domain.dump(domain.load(domain.sample(random.Random(n), "train")))["p_mw"]["gen_0"] for n in range(4)]
    assert len({*drawn}) > 1
    assert {power % 20 for power in drawn} == {0}
    assert check_domain(domain.name, states=2)["ok"]


def test_the_rule_of_a_timeline_lands_on_steps(tmp_path):
    devices = [{"kind": "solar", "bus": 17, "p_mw": 1}, *BLOCKS[1:], {**STORE, "step_mw": 0.1}]
    rule, idle = (operate(name, with_series(tmp_path, days=1, devices=devices)).summary for name in ("rule", "hold"))
    assert rule["invalid_calls"] == 0
    assert rule["violation_ticks"] < idle["violation_ticks"]


@pytest.mark.parametrize(
    ("device", "message"),
    [
        ({**BLOCKS[0], "step_mw": 0.5}, r"mill: step_mw: must cut the range 0 to 0\.42 into 1 to 100 whole steps"),
        ({**BLOCKS[0], "step_mw": 1e-320}, "into 1 to 100 whole steps"),
        (
            {"kind": "solar", "bus": 17, "p_mw": 1, "step_mw": 0.5},
            "step_mw has no effect on a device of the kind solar",
        ),
    ],
)
def test_a_step_that_cannot_be_meant_is_refused(tmp_path, device, message):
    with pytest.raises(InputError, match=message):
        get_domain(describe(tmp_path, devices=[device]))
