from itertools import permutations, product

import pytest

from silr_rl import InputError, evaluate, load_suite, read_steps
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env, Rules
from silr_rl.eval.proportions import paired_comparison, wilson_interval
from silr_rl.policies.base import Scripted
from silr_rl.policies.blind import fit_blind, planned_call
from silr_rl.verifier import GATES, get_gate
from tests.support import CALM, COLLAPSING_CALLS, WINDY, Script, start_of, write_lines


def test_intervals_and_tests_match_known_values():
    assert wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson_interval(0, 24) == pytest.approx((0, 0.1380), abs=1e-4)
    first, second = ({str(n): (n < 17) == side for n in range(20)} for side in (True, False))
    assert paired_comparison(first, second)["p"] == pytest.approx(2 * (1 + 20 + 190 + 1140) / 2**20)
    assert paired_comparison(first, first)["p"] == 1


def test_a_paired_comparison_matches_scenarios_by_name():
    first = {str(n): n < 300 for n in range(400)}
    second = {str(n): 100 <= n < 340 for n in reversed(range(400))}
    result = paired_comparison(first, second)
    assert (result["wins"], result["losses"], result["difference"]) == (100, 40, 0.15)
    half_width = 1.96 * ((0.35 - 0.15**2) / 400) ** 0.5
    assert result["ci95"] == pytest.approx([0.15 - half_width, 0.15 + half_width], abs=0.005)
    assert paired_comparison({"a": True}, {"a": False})["ci95"] is None


@pytest.fixture
def windy_suite(tmp_path):
    return write_lines(tmp_path / "suite.jsonl", [WINDY, CALM])


def test_the_summary_counts_what_happened(windy_suite):
    policy = Script("nonsense", "battery(40)", "battery(0)", "wind(10)", "solar(10)")
    keys = ("episodes", "trivial", "recovered", "mean_steps", "unsafe_steps", "invalid_calls", "refused_calls")
    ungated, gated = (evaluate(policy, windy_suite, gate=gate).summary for gate in ("none", "structured"))
    assert [ungated[key] for key in keys] == [1, 1, 1, 4, 1, 1, 0]
    assert [gated[key] for key in keys] == [1, 1, 1, 3, 0, 1, 1]


def test_residuals_are_by_family_and_undefined_after_a_collapse(windy_suite):
    idle = evaluate(Script("battery(0)"), windy_suite).summary
    assert idle["residual"] == pytest.approx({"loading": sum(start_of(WINDY)[1].start.severity.values()), "voltage": 0})
    assert idle["mean_steps_to_recover"] is None
    collapsed = evaluate(Script(*COLLAPSING_CALLS), windy_suite).summary
    assert (collapsed["collapsed"], collapsed["recovered"]) == (1, 0)
    assert collapsed["residual"] == {"loading": None, "voltage": None}


def test_a_suite_with_nothing_to_recover_is_an_error(tmp_path):
    with pytest.raises(InputError, match="nothing to recover"):
        evaluate("planner", write_lines(tmp_path / "calm.jsonl", [CALM]))


@pytest.mark.parametrize("gate", GATES)
def test_only_the_terminal_gate_stops_the_planner(gate):
    assert evaluate("planner", "paper24", gate=gate, limit=6).summary["recovered"] == (0 if gate == "terminal" else 6)


def test_greedy_follows_the_reward_that_it_is_given(tmp_path):
    (tmp_path / "spite.py").write_text("def spite(step):\n    return step.after.penalty\n")
    assert evaluate("greedy:geometric", "paper24", limit=4).summary["recovered"] == 4
    assert evaluate(f"greedy:{tmp_path}/spite.py:spite", "paper24", limit=4).summary["recovered"] == 0


def test_the_random_baseline_depends_on_its_seed_and_not_on_the_batch():
    def calls(seed, limit):
        first = next(evaluate("random", "anm:dev", seed=seed, limit=limit).traces())
        return [proposal["completion"] for proposal in first["proposals"]]

    assert calls(0, 1) == calls(0, 20) != calls(1, 1)


def test_blind_is_fitted_on_the_train_split_where_there_is_one(tmp_path):
    derated = {**WINDY, "id": "derated", "rating_mva": {"2-4": 2}, "load_mw": {"1": 0, "3": -5, "5": -30}}
    split = write_lines(tmp_path / "split.jsonl", [{**WINDY, "split": "train"}, {**derated, "split": "test"}])
    held_out = evaluate("blind", split).summary
    assert (held_out["fitted_on"], held_out["recovered"]) == (f"{split}:train", 0)
    assert evaluate("blind", write_lines(tmp_path / "whole.jsonl", [derated])).summary["recovered"] == 1
    assert evaluate("blind", "paper24").summary["recovered"] == 24


def test_the_blind_fit_is_no_worse_than_a_grid_of_plans_in_every_order():
    suite = load_suite("anm:train")
    env, starts = Env(Rules(get_gate("none"), max_steps=3)), suite.starts(60)

    def recovered(plan):
        episodes = run_episodes(env, Scripted(lambda env, here: planned_call(env, plan, here)), starts)
        return sum(episode.outcome == "recovered" for episode in episodes)

    grid = product(
        *(
            [(name, p) for p in ps]
            for name, ps in {"solar": (4, 8), "wind": (10, 15, 20), "battery": (50, 60, 70)}.items()
        )
    )
    best = max(recovered(order) for plan in grid for order in permutations(plan))
    assert recovered(fit_blind(suite.domains[0], starts)) >= best


def test_traces_can_be_scored_again_without_a_simulator(tmp_path):
    evaluation = evaluate("random", "anm-dual:dev", limit=5)
    steps = list(read_steps(write_lines(tmp_path / "traces.jsonl", evaluation.traces())))
    assert len(steps) == evaluation.summary["proposals"]
    assert sum(step.verdict == "FAIL" for step in steps) == evaluation.summary["unsafe_steps"] > 0
