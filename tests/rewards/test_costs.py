"""Cost ranks within a verdict, and never across verdicts."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, audit_rewards, evaluate, get_reward
from silr_rl.env.rules import Env
from silr_rl.rewards.arms import ARMS
from silr_rl.rewards.upkeep import Upkeep
from tests.support import WINDY, Script, start_of, step_between, write_lines

COSTS = st.floats(-1e9, 1e9)


def priced(step, cost):
    return replace(step, before=replace(step.before, cost=0.0), after=replace(step.after, cost=cost))


def test_the_margin_pays_for_curtailing_and_cost_does_not():
    _, start = start_of({**WINDY, "potential_mw": {"2": 5.0, "4": 40.0}})
    steps = [made.step for made in Env().step([start] * 2, ["wind(22)", "wind(5)"])]
    assert steps[1].after.cost - steps[0].after.cost == pytest.approx(17 / 4, abs=0.1)  # for a quarter of an hour
    assert get_reward("geometric")(steps[0]) < get_reward("geometric")(steps[1])
    for arm in ARMS:
        assert get_reward(arm, rank_by_cost=True)(steps[0]) > get_reward(arm, rank_by_cost=True)(steps[1])


@given(st.sampled_from([*ARMS]), COSTS, COSTS, st.floats(0.001, 30))
def test_no_saving_buys_a_violation(arm, first, second, left):
    recovered, violated = (step_between({"big/a": 9, "small/x": 1}, after) for after in ({}, {"small/x": left}))
    for reward in (get_reward(arm, rank_by_cost=True), Upkeep(-1, 5, 2)):
        assert reward(priced(recovered, first)) > reward(priced(violated, second))
        assert reward(priced(recovered, min(first, second))) >= reward(priced(recovered, max(first, second)))


def test_a_domain_without_prices_is_refused():
    with pytest.raises(InputError, match="without prices"):
        get_reward("count", rank_by_cost=True)(step_between({"big/a": 1}, {}))


def test_the_audit_finds_waste_until_cost_ranks():
    found = audit_rewards("paper24", ["geometric", "binary"], limit=2)["arms"]
    assert (found["geometric"]["waste"], found["binary"]["waste"]) == (2, 0)
    dearer, cheaper = (found["geometric"]["worst"]["waste"][role] for role in ("witness", "baseline"))
    assert dearer["return"] > cheaper["return"]
    assert dearer["steps"][-1]["after"]["cost"] > cheaper["steps"][-1]["after"]["cost"]
    assert audit_rewards("paper24", ["geometric"], limit=2, rank_by_cost=True)["arms"]["geometric"]["waste"] == 0


def test_an_evaluation_sets_its_cost_beside_the_optimisers(tmp_path):
    suite = write_lines(tmp_path / "windy.jsonl", [WINDY])
    summary = evaluate(Script("wind(0)", "solar(0)"), suite).summary
    assert summary["curtailed_mwh"] == (30 + 40) / 4
    beside, optimum = summary["beside_opf"], evaluate("opf", suite).summary["cost"]
    assert [beside[key] for key in ("scenarios", "cost", "opf_cost")] == [1, summary["cost"], optimum]
    assert beside["cost_ratio"] == summary["cost"] / optimum > 2
