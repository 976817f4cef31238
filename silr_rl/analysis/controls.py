"""Checks that a difference in fidelity is not an artefact of which calls, states or rewards were looked at."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from silr_rl.analysis.agreement import best_binary_tie_rate, is_informative, misordered_under_noise
from silr_rl.analysis.groups import Group, visited_groups
from silr_rl.analysis.rankings import Ranking, Sample, ScoredGroup, summarize
from silr_rl.policies.baselines import greedy_policy, random_policy
from silr_rl.rewards.arms import count, geometric
from silr_rl.runtime.progress import with_progress

NOISE_LEVELS = np.arange(41) / 20


def run_controls(groups: Sequence[ScoredGroup], score: Callable[[Group], ScoredGroup]) -> dict[str, Any]:
    arms, admitted = list(groups[0].rewards), [group.admitted() for group in groups]
    visited = {} if groups[0].group.logged else _visit(groups, score)  # a run's states are visited ones already
    everywhere = {(g.group.situation.scenario, g.group.situation.state): g for gs in visited.values() for g in gs}
    by_size: dict[int, list[Ranking]] = {}
    for group in everywhere.values() or groups:
        by_size.setdefault(len(group.group.situation.violations.severity), []).append(group.admitted())
    informative = [ranking for ranking in admitted if is_informative(ranking.values)]
    return {
        "all_calls": summarize([group.legal() for group in groups], arms),
        "best_binarisation": _best_binarisation(informative),
        "visited": {policy: summarize([group.admitted() for group in at], arms) for policy, at in visited.items()},
        "by_violations": {str(size): summarize(by_size[size], arms) for size in sorted(by_size)},
        "noise": _noise(informative, arms),
    }


def _visit(groups: Sequence[ScoredGroup], score: Callable[[Group], ScoredGroup]) -> dict[str, list[ScoredGroup]]:
    policies = {
        "greedy:geometric": greedy_policy(geometric, 0),
        "greedy:count": greedy_policy(count, 0),
        "random": random_policy(0),
    }
    visited: dict[str, list[ScoredGroup]] = {name: [] for name in policies}
    for scored in with_progress("visiting states, scenario", groups):
        for name, policy in policies.items():
            visited[name] += map(score, visited_groups(scored.group.situation, policy))
    return visited


def _best_binarisation(rankings: Sequence[Ranking]) -> dict[str, Any]:
    rates = Sample([best_binary_tie_rate(ranking.values) for ranking in rankings], rankings, (0, 1))
    return {"tie_rate": rates.mean(), "ci95": rates.interval()}


def _noise(rankings: Sequence[Ranking], arms: Sequence[str]) -> dict[str, Any]:
    """`break_even` is the noise on the first arm at which it misorders as many pairs as another arm does with none."""
    curves = {}
    for arm in arms:
        shares = [misordered_under_noise(ranking.rewards[arm], ranking.values, NOISE_LEVELS) for ranking in rankings]
        if defined := [share for share in shares if share is not None]:
            curves[arm] = np.mean(defined, axis=0)
    break_even: dict[str, float | None] = {}
    for arm in list(curves)[1:]:
        first, target = np.maximum.accumulate(curves[arms[0]]), curves[arm][0]
        break_even[arm] = float(np.interp(target, first, NOISE_LEVELS)) if first[0] < target <= first[-1] else None
    return {
        "levels": NOISE_LEVELS.tolist(),
        "misordered": {arm: curve.tolist() for arm, curve in curves.items()},
        "break_even": break_even,
    }
