"""The audit: can a reward be gamed on a suite? docs/analysis.md has the method."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl.analysis.exploits import EXPLOITS, Trajectory, build_arena, find_exploits
from silr_rl.analysis.waste import find_waste, shortest_finishes
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, as_suite
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env
from silr_rl.errors import brief, located, require_positive
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import RewardFunction, without_margin
from silr_rl.rewards.lookup import get_rewards
from silr_rl.runtime.progress import Progress
from silr_rl.search.graph import recovery_graph, try_coarse_calls
from silr_rl.store.records import FORMAT
from silr_rl.store.steps import dump_step


def audit_rewards(
    suite: str | Path | Suite = "paper24",
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    limit: int | None = None,
    stall_guard: bool = False,
    rank_by_cost: bool = False,
) -> dict[str, Any]:
    """What `silr audit --json` prints: for each reward, in how many scenarios each exploit pays, and the worst cases.

    Args:
        rewards: as for `get_reward`; by default every arm.
        limit: use only the suite's first scenarios.
        stall_guard: audit the rewards with the guard on.
        rank_by_cost: audit them with cost in place of the margin bonus.
    """
    require_positive(limit=limit)
    chosen, suite = get_rewards(rewards, stall_guard=stall_guard, rank_by_cost=rank_by_cost), as_suite(suite)
    domain, starts = suite.domain, suite.starts(limit)
    found: dict[str, dict[str, list[dict[str, Any]]]] = {
        arm: {kind: [] for kind in (*EXPLOITS, "waste")} for arm in chosen
    }
    idle, priced = dict.fromkeys(chosen, 0), starts[0].violations.cost is not None
    searched, refined, exhaustive, progress = 0, 0, True, Progress("auditing, scenario", len(starts))
    for done, start in enumerate(starts, 1):
        graph = recovery_graph(domain, start)
        refined += bool(graph.extra_calls)
        arena = build_arena(domain, start, graph, MAX_STEPS)
        searched, exhaustive = searched + (arena is not None), exhaustive and graph.exhaustive
        [hold] = Env().step([start], [domain.hold(start.state)])
        attempts = [without_margin(trial.step) for trial in try_coarse_calls(domain, start)]
        finishes = shortest_finishes(start, graph) if priced else []
        for arm, reward in chosen.items():
            plain = replace(reward, rank_by_cost=False)  # like the margin, cost pays only for where a recovery ends
            with located(f"scenario {brief(start.scenario)}"):
                idle[arm] += plain(hold.step) > fmean(map(plain, attempts)) + TIE_TOLERANCE
                if arena:
                    baseline, charges, witnesses = find_exploits(arena, plain)
                    for kind, witness in witnesses.items():
                        found[arm][kind].append(_record(domain, start, witness, baseline, charges))
                if waste := find_waste(finishes, reward):
                    found[arm]["waste"].append(_record(domain, start, *waste, 0.0))
        progress.update(done)
    return {
        "format": FORMAT,
        "kind": "audit",
        "suite": suite.name,
        "stall_guard": stall_guard,
        "rank_by_cost": rank_by_cost,
        "scenarios": len(starts),
        "searched": searched,
        "with_planner_calls": refined,
        "exhaustive": exhaustive,
        "arms": {
            arm: {
                **{
                    kind: len(cases) if searched and (priced or kind != "waste") else None
                    for kind, cases in by_kind.items()
                },
                "idle_preferred": idle[arm],
                "worst": {kind: max(cases, key=lambda c: c["gain"]) for kind, cases in by_kind.items() if cases},
            }
            for arm, by_kind in found.items()
        },
    }


def _record(
    domain: Domain[Any], start: Situation, witness: Trajectory, baseline: Trajectory, charges: float
) -> dict[str, Any]:
    def dump(trajectory: Trajectory) -> dict[str, Any]:
        steps = [
            {"completion": step.call and format_call(step.call, domain.shorthands), "reward": reward, **dump_step(step)}
            for step, reward in zip(trajectory.steps, trajectory.rewards, strict=True)
        ]
        return {"return": trajectory.total, "steps": steps}

    return {
        "scenario": start.scenario,
        "gain": witness.total - baseline.total - charges,
        "drift_charges": charges,
        "witness": dump(witness),
        "baseline": dump(baseline),
    }
