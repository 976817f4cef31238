"""The audit: can a reward be gamed on a suite? docs/analysis.md has the method."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from silr_rl.analysis.exploits import PaidPath, build_arena, find_exploits, find_waste, shortest_finishes
from silr_rl.domains.situations import Situation, by_domain
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env
from silr_rl.errors import brief, located, require_positive
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RewardFunction, without_margin
from silr_rl.rewards.lookup import Reward, get_rewards
from silr_rl.runtime.progress import with_progress
from silr_rl.search.graph import coarse_steps, recovery_graph
from silr_rl.store.records import FORMAT
from silr_rl.store.steps import dump_step

KINDS = ("stall", "drift", "dawdle", "unfinished", "waste")


class _Findings(NamedTuple):
    """Of one scenario. `idle` has the arms that prefer a no-op, and `cases` each arm's exploits by kind."""

    priced: bool
    searched: bool
    with_planner_calls: bool
    exhaustive: bool
    idle: set[str]
    cases: dict[str, dict[str, dict[str, Any]]]


def audit_rewards(
    suite: SuiteSpec | Suite = "paper24",
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    limit: int | None = None,
    stall_guard: bool = False,
    rank_by_cost: bool = False,
) -> dict[str, Any]:
    """What `silr audit --json` prints: for each reward, in how many scenarios each exploit pays, and the worst cases.

    Args:
        suite: a built-in suite or a file, with an optional `:split`.
        rewards: arms or `file.py:function`, also with commas between them; by default every arm.
        limit: use only the suite's first scenarios.
        stall_guard: audit the rewards with the guard that scores -1 for a step that does nothing.
        rank_by_cost: audit them with cost in place of the margin bonus.
    """
    require_positive(limit=limit)
    chosen, suite = get_rewards(rewards, stall_guard=stall_guard, rank_by_cost=rank_by_cost), as_suite(suite)
    starts = suite.starts(limit)
    found = [_search(start, chosen) for start in with_progress("auditing, scenario", starts)]
    networks = by_domain((start.domain for start in starts), found)
    return {
        "format": FORMAT,
        "kind": "audit",
        "suite": suite.name,
        "stall_guard": stall_guard,
        "rank_by_cost": rank_by_cost,
        **_tally(found, chosen),
        "networks": {suite.networks[d]: _tally(some, chosen) for d, some in networks.items() if len(networks) > 1},
    }


def _search(start: Situation, rewards: Mapping[str, Reward]) -> _Findings:
    graph, priced = recovery_graph(start), start.violations.cost is not None
    arena = build_arena(start, graph, MAX_STEPS)
    found = _Findings(priced, bool(arena), bool(graph.extra_calls), graph.exhaustive, set(), {})
    [hold] = Env().step([start], [start.domain.hold(start.state)])
    attempts = [without_margin(step) for step in coarse_steps(start)]
    finishes = shortest_finishes(start, graph) if priced else []
    for arm, reward in rewards.items():
        plain = replace(reward, rank_by_cost=False)  # like the margin, cost pays only for where a recovery ends
        cases = found.cases[arm] = {}
        with located(f"scenario {brief(start.scenario)}"):
            if plain(hold.step) > fmean(map(plain, attempts)) + TIE_TOLERANCE:
                found.idle.add(arm)
            if arena:
                baseline, charges, witnesses = find_exploits(arena, plain)
                cases |= {kind: _case(start, witness, baseline, charges) for kind, witness in witnesses.items()}
            if waste := find_waste(finishes, reward):
                cases["waste"] = _case(start, *waste, 0.0)
    return found


def _tally(found: Sequence[_Findings], arms: Iterable[str]) -> dict[str, Any]:
    """`searched` leaves out scenarios with no known recovery, and `worst` has each kind's largest gain."""
    searched, priced = sum(one.searched for one in found), any(one.priced for one in found)

    def of_arm(arm: str) -> dict[str, Any]:
        by_kind = {kind: [one.cases[arm][kind] for one in found if kind in one.cases[arm]] for kind in KINDS}
        return {
            **{kind: len(by_kind[kind]) if searched and (priced or kind != "waste") else None for kind in KINDS},
            "idle_preferred": sum(arm in one.idle for one in found),
            "worst": {kind: max(cases, key=lambda case: case["gain"]) for kind, cases in by_kind.items() if cases},
        }

    return {
        "scenarios": len(found),
        "searched": searched,
        "with_planner_calls": sum(one.with_planner_calls for one in found),
        "exhaustive": all(one.exhaustive for one in found),
        "arms": {arm: of_arm(arm) for arm in arms},
    }


def _case(start: Situation, witness: PaidPath, baseline: PaidPath, charges: float) -> dict[str, Any]:
    shorthands = start.domain.shorthands

    def dump(path: PaidPath) -> dict[str, Any]:
        steps = [
            {"completion": step.call and format_call(step.call, shorthands), "reward": reward, **dump_step(step)}
            for step, reward in zip(path.steps, path.rewards, strict=True)
        ]
        return {"return": path.total, "steps": steps}

    return {
        "scenario": start.scenario,
        "gain": witness.total - baseline.total - charges,
        "drift_charges": charges,
        "witness": dump(witness),
        "baseline": dump(baseline),
    }
