from itertools import product

import numpy as np
import pytest

from silr_rl import evaluate, load_policy, load_suite, observe
from tests.support import WINDY, start_of


@pytest.mark.slow
@pytest.mark.parametrize(("suite", "least"), [("anm", 0.97), ("anm-hard", 0.85), ("anm-dual", 0.85), ("city", 0.85)])
def test_the_rule_recovers_most_and_the_optimiser_all(suite, least):
    rule, opf = (evaluate(name, f"{suite}:dev", limit=60).summary for name in ("rule", "opf"))
    assert (rule["recovery"] >= least, opf["recovery"], rule["invalid_calls"] + opf["invalid_calls"]) == (True, 1, 0)


def test_the_rule_simulates_no_state_but_the_live_one(monkeypatch):
    (domain, start), solved = start_of(WINDY), []
    solve = domain.flows
    monkeypatch.setattr(domain, "flows", lambda states: solved.extend(states) or solve(states))
    domain.rule(start.state)
    assert solved == [start.state]


def optimum_of(domain, state):
    for call in domain.opf(state):
        state = domain.apply(state, call)
    return state


@pytest.mark.slow
def test_no_safe_point_of_a_grid_of_set_points_is_cheaper_and_gym_anm_agrees_that_it_is_safe():
    suite, reference = load_suite("anm-dual:dev"), load_suite("anm-dual:dev", backend="gym-anm").domains[0]

    def cost(state):
        return (
            sum(state.potential_mw) - sum(state.p_mw[:2]) + 0.1 * abs(state.p_mw[2]) + 0.01 * np.abs(state.q_mvar).sum()
        )

    for start in suite.starts(6):
        best, tops = optimum_of(start.domain, start.state), np.minimum(start.state.potential_mw, (30, 50))
        ranges = (*(np.linspace(0, top, 16) for top in tops), np.linspace(-50, 50, 41))
        others = [start.state._replace(set_points=(*p_mw, 0, 0, 0)) for p_mw in product(*ranges)]
        safe = [state for state, read in zip(others, start.domain.read(others), strict=True) if read.recovered]
        assert cost(best) <= min(map(cost, safe)) + 0.1
        assert reference.read([best])[0].recovered


def test_no_safe_neighbour_of_a_districts_optimum_uses_less_power():
    suite, rng, compared = load_suite("city:dev"), np.random.default_rng(0), 0
    for start in suite.starts(10):
        best = optimum_of(start.domain, start.state)
        others = [best._replace(power_kw=tuple(p)) for p in (best.power_kw + rng.normal(0, 0.4, (150, 5))).clip(-5, 5)]
        safe = [state for state, read in zip(others, start.domain.read(others), strict=True) if read.recovered]
        assert all(np.abs(state.power_kw).sum() > np.abs(best.power_kw).sum() - 0.01 for state in safe)
        compared += len(safe)
    assert compared > 100


def test_the_optimiser_dispatches_at_once_if_it_may():
    assert evaluate("opf", "anm-hard:dev", limit=20, joint=True).summary["mean_steps"] == 1
    assert len(load_policy("opf").act(observe(WINDY, joint=True)).parts) > 1
