import copy
import json
import random

import numpy as np
import pytest
from gym_anm.envs import ANM6Easy
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, load_suite
from silr_rl.domains.anm.state import sample_scenario
from silr_rl.domains.registry import get_domain
from silr_rl.verifier import Call, InvalidCall
from tests.support import WINDY

BACKENDS = ("power-grid-model", "gym-anm")
FIELDS = {key: value for key, value in WINDY.items() if key not in ("id", "domain")}
DIVERGING = {**FIELDS, "p_mw": {"2": 0, "4": 0, "6": -30}, "q_mvar": {"2": -30, "4": -50, "6": -50}}
# Limits so tight that every element is violated, and so every reading shows as a severity.
EXPOSED = {"rating_mva": dict.fromkeys(["0-1", "1-2", "1-3", "2-4", "2-5"], 0.001), "voltage_band": [0.1, 0.2]}

domain = get_domain("anm")


def random_fields(rng, soc):
    fields = sample_scenario(domain.grid, rng)
    potential = fields["potential_mw"]
    return {
        **fields,
        "soc_mwh": {"6": soc},
        "p_mw": {"2": rng.uniform(0, potential["2"]), "4": rng.uniform(0, potential["4"]), "6": rng.uniform(-50, 50)},
        "q_mvar": {"2": rng.uniform(-30, 30), "4": rng.uniform(-25, 50), "6": rng.uniform(-25, 50)},
    }


@pytest.mark.slow
@pytest.mark.parametrize("soc", [0.0, 2.0, 50.0, 97.0, 100.0], ids=["empty", "low", "half", "high", "full"])
def test_the_back_ends_agree_with_reactive_power_at_any_charge(soc):
    rng = random.Random(soc)
    corners = [
        {**FIELDS, "soc_mwh": {"6": soc}, "p_mw": {"2": 30, "4": 40, "6": p}, "q_mvar": {"2": q, "4": -q, "6": q * 1.5}}
        for p in (-50, 50)
        for q in (-30, 30)
    ]
    states = [
        domain.load({**fields, **EXPOSED}) for fields in [*corners, *(random_fields(rng, soc) for _ in range(25))]
    ]
    for fast, reference in zip(*(get_domain("anm", name).read(states) for name in BACKENDS), strict=True):
        assert fast.complete
        assert fast.severity.keys() == reference.severity.keys()
        for element, sigma in reference.severity.items():
            # 0.005 MVA is 500% of these ratings.
            assert fast.severity[element] == pytest.approx(sigma, abs=500 if "loading" in element else 1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_empty_battery_gives_nothing_and_a_full_one_takes_nothing(backend):
    def reading(soc, p):
        state = domain.load({**FIELDS, "soc_mwh": {"6": soc}, "p_mw": {"6": p}})
        return get_domain("anm", backend).read([state])[0].severity

    idle = reading(50, 0)
    assert reading(0, 20) == pytest.approx(idle, abs=0.02)
    assert reading(100, -20) == pytest.approx(idle, abs=0.02)
    assert "loading/1-2" not in reading(0, -20)
    assert reading(100, 20)["loading/1-2"] > idle["loading/1-2"] + 50


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_diverging_case_does_not_spoil_its_neighbours(backend):
    rng, anm = random.Random(0), get_domain("anm", backend)
    good = [domain.load(random_fields(rng, 50)) for _ in range(3)]
    bad = domain.load(DIVERGING)
    alone = [anm.read([state])[0] for state in good]
    mixed = anm.read([bad, good[0], bad, good[1], good[2], bad])
    assert [reading.complete for reading in mixed] == [False, True, False, True, True, False]
    for together, single in zip([reading for reading in mixed if reading.complete], alone, strict=True):
        assert together.severity == pytest.approx(single.severity)
        assert together.margins == pytest.approx(single.margins)
    assert not anm.read([bad])[0].complete
    assert anm.read(good)[0].complete


def test_the_penalty_is_gym_anms_own():
    rng, pristine = random.Random(1), ANM6Easy().simulator
    penalties = []
    for _ in range(20):
        fields, simulator = random_fields(rng, 50), copy.deepcopy(pristine)
        simulator.devices[6].soc = 0.5
        tables = [{int(k): v for k, v in fields[key].items()} for key in ("load_mw", "potential_mw", "p_mw", "q_mvar")]
        penalties.append(simulator.transition(*tables)[3])
        assert domain.read([domain.load(fields)])[0].penalty == pytest.approx(penalties[-1], abs=0.005)
    assert np.count_nonzero(penalties) > 15


def test_time_is_frozen():
    anm, state = get_domain("anm", "gym-anm"), domain.load({**FIELDS, "soc_mwh": {"6": 3}, "p_mw": {"6": 10}})
    first, *later = anm.read([state] * 3)
    assert later == [first, first]


def test_set_points_persist_and_q_stays_unless_given():
    start = domain.load(FIELDS)
    state = domain.apply(start, Call("set_power", {"device": 4, "p_mw": 10, "q_mvar": -5}))
    state = domain.apply(state, Call("set_power", {"device": "battery", "p_mw": -3.5}))
    state = domain.apply(state, Call("set_power", {"device": "4", "p_mw": 12}))
    assert (state.p_mw, state.q_mvar) == ((30, 12, -3.5), (0, -5, 0))
    assert (start.p_mw, start.q_mvar) == ((30, 40, 0), (0, 0, 0))


@pytest.mark.parametrize(
    "arguments",
    [
        {"device": 4, "p_mw": 40.1},
        {"device": 4, "p_mw": -1},
        {"device": 6, "p_mw": 51},
        {"device": 2, "p_mw": 5, "q_mvar": 31},
        {"device": 3, "p_mw": -1},
        {"device": 0, "p_mw": 1},
        {"device": [4], "p_mw": 1},
        {"device": 4, "p_mw": float("nan")},
        {"device": 4, "p_mw": True},
        {"device": 4, "p_mw": "5"},
        {"device": 4, "p_mw": 10**400},
        {"device": 4},
        {"p_mw": 4},
        {"device": 4, "p_mw": 5, "force": 1},
    ],
)
def test_calls_that_fail_psi1(arguments):
    with pytest.raises(InvalidCall):
        domain.apply(domain.load(FIELDS), Call("set_power", arguments))


@given(st.integers(0, 10**6))
def test_a_state_survives_json_and_its_listed_calls_are_legal(seed):
    state = domain.load(random_fields(random.Random(seed), 10))
    assert domain.load(json.loads(json.dumps(domain.dump(state)))) == state
    for calls in domain.calls(state).values():
        assert len({domain.apply(state, call) for call in calls}) == len(calls)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"load_mw": {"1": 2, "3": -1, "5": 0}}, "load_mw: 1: 2 has the wrong sign"),
        ({"load_mw": {"1": -2, "3": -1}}, "load_mw: needs a value for 5"),
        ({"load_mw": {"1": -500, "3": -1, "5": 0}}, "is it in kW"),
        ({"load_mw": [1, 2]}, "load_mw: expected an object"),
        ({"potential_mw": {"2": 1, "4": 1, "7": 1}}, "'7' does not belong here"),
        ({"potential_mw": {"2": -1, "4": 1}}, "at least 0"),
        ({"soc_mwh": {"6": 101}}, "from 0 to 100"),
        ({"soc_mwh": {"6": float("nan")}}, "finite number"),
        ({"rating_mva": {"2-4": 0}}, "rating_mva: 2-4"),
        ({"voltage_band": [1.02, 0.98]}, "must be below"),
        ({"p_mw": {"4": 45}}, "from 0 to 40"),
        ({"ratings_mva": {}}, "did you mean 'rating_mva'"),
    ],
)
def test_bad_scenario_fields(change, message):
    with pytest.raises(InputError, match=message):
        domain.load({**FIELDS, **change})


@pytest.mark.parametrize("copies", [1, 30])  # the larger batch is solved on every core
def test_a_reading_does_not_depend_on_the_size_of_its_batch(copies):
    suite = load_suite("anm-dual:dev")
    domain, starts = suite.domains[0], suite.starts()
    states = [domain.apply(start.state, domain.coarse_calls(start.state)[-1]) for start in starts]
    states[7] = domain.load(DIVERGING)
    assert domain.read(states * copies) == [domain.read([state])[0] for state in states] * copies
