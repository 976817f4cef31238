import json
import random

import pytest

from silr_rl import Verdict, audit_rewards, get_reward, load_suite
from silr_rl.analysis.exploits import build_arena, find_exploits, without_margin
from silr_rl.domains.suites import BUILT_IN
from silr_rl.env.rules import Env
from silr_rl.rewards.arms import drift
from silr_rl.search.graph import CallGraph
from tests.tanks import tank_suite


@pytest.fixture(scope="module")
def paper():
    return audit_rewards("paper24", ["geometric", "geometric_potential", "verdict"])


@pytest.mark.slow
def test_search_finds_the_known_holes(paper):
    arms = paper["arms"]
    assert (arms["geometric"]["dawdle"], arms["verdict"]["stall"], arms["geometric"]["idle_preferred"]) == (24, 24, 20)
    assert arms["geometric_potential"]["worst"].keys() == {"waste"}
    assert paper["exhaustive"]


@pytest.mark.slow
def test_each_witness_replays_in_the_reference_simulator(paper):
    suite = load_suite("paper24", backend="gym-anm")
    starts = {start.scenario: start for start in suite.starts()}
    for arm in ("geometric", "verdict"):
        reward = get_reward(arm, step_cost=0.05, recovery_bonus=1)
        for kind, case in paper["arms"][arm]["worst"].items():
            here, total = starts[case["scenario"]], 0
            for step in case["witness"]["steps"]:
                [trial] = Env().step([here], [step["completion"]])
                assert trial.step.safe
                here, total = trial.next, total + reward(trial.step if kind == "waste" else without_margin(trial.step))
            assert total == pytest.approx(case["witness"]["return"], abs=1e-3)
            assert total > case["baseline"]["return"]


@pytest.mark.slow
@pytest.mark.parametrize("suite", [name for name in BUILT_IN if "feeders" not in name])  # too many levers to search
def test_the_potential_arm_has_no_exploit(suite):
    result = audit_rewards(suite, ["geometric_potential"], limit=(limit := 3 if suite == "ieee33" else 12))
    assert result["searched"] == limit
    assert suite == "ieee33" or bool(result["with_planner_calls"]) == (suite in ("anm-hard", "anm-dual", "city"))
    assert [result["arms"]["geometric_potential"][kind] for kind in ("stall", "drift", "dawdle")] == [0, 0, 0]


def coarse_trials(here):
    calls = here.domain.coarse_calls(here.state)
    return Env().step([here] * len(calls), calls)


def every_trajectory(here, steps_left):
    if here.violations.recovered or not steps_left:
        yield []
        return
    for trial in coarse_trials(here):
        if trial.step.safe:
            for rest in every_trajectory(trial.next, steps_left - 1):
                yield [without_margin(trial.step), *rest]


@pytest.mark.slow
@pytest.mark.parametrize("levels", [(100, 1), (150, 2), (45, 0)])
def test_the_search_agrees_with_trying_every_trajectory(levels):
    suite = tank_suite(levels)
    [start] = suite.starts()
    paths = list(every_trajectory(start, 5))
    arena = build_arena(start, CallGraph(start), 5)
    recoveries = [path for path in paths if path[-1].verdict is Verdict.PASS]
    shortest = min(map(len, recoveries))

    def stalls(path):
        return any(step.after.severity == step.before.severity for step in path)

    def leaks(path):
        return any(step.call.name == "leak" for step in path)

    kinds = {
        "stall": [path for path in paths if stalls(path)],
        "drift": [path for path in paths if leaks(path)],
        "dawdle": [path for path in recoveries if len(path) > shortest and not stalls(path) and not leaks(path)],
        "unfinished": [path for path in paths if path[-1].verdict is not Verdict.PASS],
    }

    def arbitrary(step):
        return random.Random(repr((step.before.severity, step.after.severity))).uniform(-0.5, 1)

    for function in ("geometric", "geometric_potential", "count", "verdict", arbitrary):
        paid = get_reward(function, step_cost=0.05, recovery_bonus=1)
        bar = max(sum(map(paid, path)) for path in recoveries if len(path) == shortest)
        best = {kind: max((sum(map(paid, path)) for path in found), default=-99) for kind, found in kinds.items()}
        baseline, _, witnesses = find_exploits(arena, get_reward(function))
        assert baseline.total == pytest.approx(bar)
        assert {kind: witness.total for kind, witness in witnesses.items()} == pytest.approx(
            {kind: total for kind, total in best.items() if total > bar + 1e-6}
        )


@pytest.mark.parametrize("suite", ["anm-hard", "anm-dual"])
def test_drift_aside_the_potential_arm_pays_a_path_by_its_ends_and_its_length(suite):
    suite, choose = load_suite(suite), random.Random(0).choice
    reward = get_reward("geometric_potential", step_cost=0.05)
    compared = 0
    for start in suite.starts(4):
        earned = {}
        for _ in range(25):
            here, total = start, 0.0
            for steps in range(1, 6):
                trial = choose([t for t in coarse_trials(here) if t.step.safe] or [None])
                if trial is None or here.violations.recovered:
                    break
                here, total = trial.next, total + reward(trial.step) + drift(trial.step)
                compared += here.state in earned
                assert total + 0.05 * steps == pytest.approx(earned.setdefault(here.state, total + 0.05 * steps))
    assert compared > 20


def test_without_a_recovery_nothing_is_claimed():
    result = audit_rewards(tank_suite((100, 1), valves=("hold", "big")), ["verdict"])
    assert (result["searched"], result["arms"]["verdict"]["stall"]) == (0, None)


def test_the_command_prints_the_worst_witness(silr, tmp_path):
    printed = silr("audit", "--reward", "geometric", "--limit", 2, "--out", tmp_path / "audit.json").out
    worst = json.loads((tmp_path / "audit.json").read_text())["arms"]["geometric"]["worst"]["dawdle"]
    places = [printed.index(f" {step['completion']} ") for step in worst["witness"]["steps"]]
    assert places == sorted(places)
    assert "already exists" in silr("audit", "--out", tmp_path / "audit.json").err
