"""The generated networks against pandapower, and the suite `feeders`."""

import hashlib
import json
import random
import runpy
from collections import Counter

import numpy as np
import pandapower as pp
import pytest

from silr_rl import InputError
from silr_rl.domains.feeders.controls import generate_controls
from silr_rl.domains.feeders.network import generate
from silr_rl.domains.registry import get_domain
from silr_rl.domains.scenario_files import read_records
from silr_rl.domains.suites import DATA, load_suite
from tests.support import ROOT


@pytest.fixture(scope="module")
def suite():
    return load_suite("feeders")


def in_pandapower(domain, fields):
    """From the documented meaning of a scenario's keys. The base is 1 kV, so that an ohm is 1 p.u."""
    net, feeder = pp.create_empty_network(), domain.feeder
    pp.create_buses(net, len(feeder.loads), 1.0)
    pp.create_ext_grid(net, 0, feeder.slack_pu)
    for line in feeder.lines:
        ohms, ka = line.impedance, fields["rating_mva"].get(line.id, line.rating) / 3**0.5
        closed = line.id == fields["tie"] or not (line.open or line.id == fields["outage"])
        pp.create_line_from_parameters(net, line.start, line.end, 1, ohms.real, ohms.imag, 0, ka, in_service=closed)
    loads = fields["load_scale"] * np.array(feeder.loads)
    pp.create_loads(net, net.bus.index, loads.real, loads.imag)
    customers, wasted = {int(bus): mw for bus, mw in fields["customer_mw"].items()}, 0.0
    for lever in feeder.levers:
        value, bus = fields["set_points"][lever.name], lever.device.bus
        if lever.quantity == "vm_pu":
            pp.create_gen(net, bus, 0, value)
        elif lever.quantity == "q_mvar":
            pp.create_sgen(net, bus, 0, value)
        elif lever.device.kind == "shed":
            wasted += 10 * (shed := min(value, customers[bus]))
            customers[bus] -= shed
        else:
            wasted += max(0, (offered := fields["available_mw"].get(lever.name, value)) - value)
            pp.create_sgen(net, bus, min(value, offered))
    for n, step in domain.step_sizes.items():
        value = fields["set_points"][(lever := domain.levers[n]).name]
        wasted += lever.price * abs(value - fields["operated_from"].get(lever.name, value))
        if lever.device.kind == "tap":
            net.ext_grid.vm_pu /= 1 + step * value
        elif lever.device.kind == "capacitor":
            pp.create_shunt(net, lever.device.bus, -step * value)
        elif (line := lever.device.branches[0]) != fields["outage"]:
            net.line.loc[1 + int(line.removeprefix("line_")), "in_service"] = bool(value)
    for bus, mw in customers.items():
        pp.create_load(net, bus, mw, 0.15 * mw)
    pp.runpp(net, numba=False, init="flat")
    return net, wasted + net.res_line.pl_mw.sum()


@pytest.mark.parametrize("number", [1, 2, 5, 1003, 1026, 1032, 11007, 11008, 11013])
def test_a_state_agrees_with_pandapower(number):
    domain, rng = get_domain(f"feeder:{number}"), random.Random(0)
    state = domain.load(next(f for f in iter(lambda: domain.sample(rng, "train"), 0) if "outage" in f))
    now, least, most = domain.reach_of(state)
    for n, lever in enumerate(domain.levers):
        value = lever.nearest(now[n] + 0.2 * (rng.uniform(least[n], most[n]) - now[n]))
        state = domain.apply(state, domain.call({n: float(value)}))
    for n in {*domain.controls} - {*domain.switches}:
        state = domain.apply(state, domain.call({n: rng.choice([-1, 2] if domain.levers[n].low else [1])}))
    for switching in domain.switchings(state)[:1]:
        state = domain.apply(state, domain.call(switching))
    fields = json.loads(json.dumps(domain.dump(state)))
    assert domain.load(fields) == state
    (net, cost), solution = in_pandapower(domain, fields), domain.solve([state])
    assert solution.voltage_pu[0] == pytest.approx(net.res_bus.vm_pu[1:], abs=1e-6)
    assert abs(solution.loading_percent[0]) == pytest.approx(net.res_line.loading_percent.fillna(0), abs=1e-3)
    assert solution.cost[0] == pytest.approx(cost, abs=1e-6)


def test_the_suite_has_every_kind_of_network_and_splits_by_network(suite):
    splits = [{scenario.domain.name for scenario in suite.view(name).scenarios} for name in ("train", "dev", "test")]
    assert [*map(len, splits)] == [240, 50, 50]
    assert len(set.union(*splits)) == 340
    feeders = [domain.feeder for domain in suite.view("train").domains]
    assert (min(len(f.loads) for f in feeders), max(len(f.loads) for f in feeders)) == (10, 150)
    kinds = Counter((f.kilovolts < 1, any(line.open for line in f.lines)) for f in feeders)
    assert len(kinds) == 4
    assert min(kinds.values()) >= 20
    levers = [lever for feeder in feeders for lever in feeder.levers]
    assert {lever.device.kind for lever in levers} == {"solar", "wind", "battery", "generator", "shed"}
    assert {lever.quantity for lever in levers} == {"p_mw", "q_mvar", "vm_pu"}
    assert any(lever.step for lever in levers)
    assert len({lever.name for lever in levers}) > 1000
    assert all(len({lever.name for lever in f.levers}) == len(f.levers) for f in feeders)
    assert 0.2 < np.mean([scenario.state.outage is not None for scenario in suite.everything]) < 0.3


def test_the_networks_that_stored_scenarios_name_never_change(suite):
    def facts(feeder):
        lines = [(line.start, line.end, f"{line.impedance:.6g}", line.rating, line.open) for line in feeder.lines]
        levers = [(lever.name, lever.device.bus, lever.low, lever.high, lever.nominal) for lever in feeder.levers]
        return feeder.slack_pu, feeder.loads, feeder.customers, lines, levers

    assert hashlib.sha256(repr([facts(generate(n)) for n in range(40)]).encode()).hexdigest()[:16] == "3cf9c8d599775c48"
    controls = [
        (lever.name, lever.device.bus, lever.device.branches, lever.low, lever.high, lever.nominal, lever.price, step)
        for n in range(10_000, 10_040)
        for lever, step in generate_controls(n, generate(n))
    ]
    assert hashlib.sha256(repr(controls).encode()).hexdigest()[:16] == "0ce3ca3cb8bb6098"


def test_the_script_writes_the_stored_scenarios_and_the_optimiser_recovers_them():
    written = runpy.run_path(str(ROOT / "eval" / "feeders.py"))["scenarios"](("test", 2003, 4))
    assert written == [
        fields for _, fields in read_records(DATA / "feeders.jsonl") if fields["domain"] == "feeder:2003"
    ]
    domain = get_domain("feeder:2003")
    for fields in written:
        state = domain.load({k: v for k, v in fields.items() if k not in ("format", "id", "domain", "split", "class")})
        assert domain.optimum(state).excess == 0


def test_the_optimiser_prints_nothing_among_the_results(suite, capfd):
    """With stepped levers, SciPy's build of HiGHS writes to standard output."""
    starts = [here for here in suite.view("dev").starts() if any(lever.step for lever in here.domain.levers)]
    assert all(here.domain.opf(here.state) for here in starts[:24])
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("feeder", {}, "as in feeder:7"),
        ("feeder:seven", {}, "as in feeder:7"),
        ("feeder:1", {"outage": "trafo_0"}, "some buses have no supply"),
        ("feeder:1", {"outage": "line_999"}, "unknown outage"),
        ("feeder:1", {"rating_mva": {"line_0": 0}}, "rating_mva: line_0: must be at least"),
        ("feeder:1", {"load_mw": {}}, "unknown key"),
    ],
)
def test_bad_input_is_refused(name, fields, message):
    with pytest.raises(InputError, match=message):
        get_domain(name).load(fields)
