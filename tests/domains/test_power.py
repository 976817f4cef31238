"""The power domain over a third plant, which is small enough to work by hand."""

from typing import NamedTuple

import numpy as np
import pytest

from silr_rl import Call
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import Device, Lever
from silr_rl.domains.power.plant import Reach, Solution, Wiring


class State(NamedTuple):
    demand_mw: float
    voltage_band: None
    soc_mwh: tuple
    set_points: tuple


class Cable(PowerDomain):
    """A lossless cable of 10 MW feeds a town. There, a MW costs 1 from a unit of 4 MW, and 3 from a small engine."""

    def __init__(self):
        unit, engine = (Device(id=name, name=name, kind="generator", bus=1) for name in ("unit", "engine"))
        levers = [
            Lever("unit", unit, "p_mw", 0, 4, 0, ()).in_steps(4),
            Lever("engine", engine, "p_mw", 0, 2, 0, [0, 1, 2]),
        ]
        super().__init__(Wiring([0, 1], [0], {"cable": (0, 1)}, {"cable": 100}, {1: (0.8, 1.2)}), levers, 1)

    def load(self, fields):
        return State(fields["demand_mw"], None, (), tuple(fields.get("p_mw", (0, 0))))

    def dump(self, state):
        return {"demand_mw": state.demand_mw, "p_mw": list(state.set_points)}

    def sample(self, rng, split):
        return {"demand_mw": rng.uniform(10, 16)}

    def solve(self, states):
        given = self.given(states)
        carried = np.array([[state.demand_mw] for state in states]) - given.sum(axis=1, keepdims=True)
        return Solution(10 * carried, 1 - carried / 100, cost=given @ [1, 3])

    def reach(self, states):
        now = np.array([state.set_points for state in states], float)
        return Reach(now, 0 * now, 0 * now + [4, 2])


@pytest.fixture(scope="module")
def cable():
    return Cable()


def test_a_plant_gets_verdicts_a_prompt_features_a_rule_and_an_inspection(cable):
    [reading] = cable.read([state := cable.load({"demand_mw": 12})])
    assert (reading.severity, reading.penalty) == ({"loading/cable": 20}, 20)
    assert cable.describe(state, reading).splitlines() == [
        "unit now 0 min 0 max 4 step 4",
        "engine now 0 min 0 max 2",
        "Violations:",
        "cable +20%: unit engine",
    ]
    assert cable.features([state], [reading])[0]["voltage.1"] == pytest.approx(-0.6)
    assert cable.rule(state) == Call("set_power", {"device": "unit", "p_mw": 4})
    assert cable.inspect(state).tables == {"voltage_pu": {"0": 1, "1": 0.88}, "loading_percent": {"cable": 120}}


@pytest.mark.parametrize(("demand", "best"), [(9, (0, 0)), (11, (0, 1.01)), (11.5, (4, 0)), (15, (4, 1.01))])
def test_opf_starts_the_unit_only_where_the_engine_would_cost_more(cable, demand, best):
    state = cable.load({"demand_mw": demand})
    for call in cable.opf(state):
        state = cable.apply(state, call)
    assert state.set_points == pytest.approx(best, abs=1e-4)
