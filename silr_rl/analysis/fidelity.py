"""Do a reward's advantages order a state's calls as their values do? docs/analysis.md has the method."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.analysis.groups import LOGGED, Group, enumerated_groups, sampled_groups, steps_saved, visited_groups
from silr_rl.analysis.rankings import (
    Measurements,
    Ranking,
    admitted_calls,
    best_binary_tie_rate,
    is_informative,
    misordered_under_noise,
    ranking_of,
    score,
    summarize,
)
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import network_names
from silr_rl.domains.situations import by_domain
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.errors import InputError, require_positive
from silr_rl.policies.baselines import greedy_policy, random_policy
from silr_rl.rewards.advantages import TIE_TOLERANCE, check_advantage, standardize
from silr_rl.rewards.arms import RewardFunction, count, geometric
from silr_rl.rewards.lookup import get_rewards
from silr_rl.runtime.progress import with_progress
from silr_rl.store.records import FORMAT
from silr_rl.store.runs import RunFolder

MAX_POINTS = 500
NOISE_LEVELS = np.arange(41) / 20


def measure_fidelity(
    source: SuiteSpec | Suite = "paper24",
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    limit: int | None = None,
    stall_guard: bool = False,
    advantage: str | None = None,
    search: bool = True,
    controls: bool = True,
) -> dict[str, Any]:
    """What `silr fidelity --json` prints.

    Args:
        source: a suite, whose start states' coarse calls are the groups; or a run folder, whose sampled groups are.
        rewards: arms or `file.py:function`, also with commas between them; by default every arm. The others are tested
            against the first.
        limit: use only the first scenarios of a suite, or the first groups of a run.
        stall_guard: score -1 for a step that does nothing. A run's `logged` rewards stay as they were.
        advantage: `reward`, or `lexicographic` to rank by verdict first. By default a run's own, or `reward`.
        search: also take the steps to recovery as a value.
        controls: also run the controls.
    """
    require_positive(limit=limit)
    chosen = get_rewards(rewards, stall_guard=stall_guard)
    name, groups, names = _load_groups(source, limit)
    sampled = LOGGED in groups[0].rewards
    trained_with = RunFolder(Path(name).expanduser()).read_config()["advantage"] if sampled else None
    advantage = check_advantage(advantage or trained_with or "reward")
    if sampled and LOGGED in chosen:
        raise InputError(f"the name {LOGGED!r} stands for the run's own rewards; rename your function")
    scorer = partial(score, arms=chosen, advantage=advantage)
    groups = [scorer(group) for group in groups]
    to_search = with_progress("searching for recoveries, state", groups) if search else ()
    searched = [steps_saved(group) for group in to_search]

    def figures(places: Sequence[int]) -> dict[str, Any]:
        some = [groups[place] for place in places]
        against_search = _against_search(some, [searched[place] for place in places]) if search else None
        return {**_against_value(some), "steps_to_recovery": against_search}

    networks = by_domain((group.situation.domain for group in groups), everywhere := range(len(groups)))
    return {
        "format": FORMAT,
        "kind": "fidelity",
        "run" if sampled else "suite": name,
        "stall_guard": stall_guard,
        "advantage": advantage,
        **figures(everywhere),
        "networks": {names[domain]: figures(places) for domain, places in networks.items() if len(networks) > 1},
        "controls": _controls(groups, scorer, sampled) if controls else None,
        "points": _points(groups),
    }


def _load_groups(source: SuiteSpec | Suite, limit: int | None) -> tuple[str, list[Group], dict[Domain[Any], str]]:
    """With the source's name, and those of its networks."""
    if not isinstance(source, str | Path) or not (folder := Path(source).expanduser()).is_dir():
        suite = as_suite(source)
        return suite.name, enumerated_groups(suite.starts(limit)), suite.networks
    if not (run := RunFolder(folder)).is_run():
        raise InputError(f"{source}: not a run folder, since it has no {run.config.name}")
    if not (groups := list(islice(sampled_groups(run), limit))):
        raise InputError(f"{source}: this run has sampled no group yet")
    domains = {group.situation.domain for group in groups}
    names = network_names(domain.name for domain in domains)
    return str(source), groups, {domain: names[domain.name] for domain in domains}


def _rounded(group: Group) -> frozenset[tuple[str, float]]:
    """Scenarios that start with the same violations are near copies, and make intervals look tighter than they are."""
    return frozenset((element, round(sigma, 6)) for element, sigma in group.situation.start.severity.items())


def _against_value(groups: Sequence[Group]) -> dict[str, Any]:
    """`tied_groups` is the share of whole groups, refused calls included, that give no gradient."""
    summary = summarize([admitted_calls(group) for group in groups], list(groups[0].rewards), paired=True)
    for arm, found in summary["arms"].items():
        found["tied_groups"] = fmean(np.ptp(group.rewards[arm]) <= TIE_TOLERANCE for group in groups)
    return {"distinct_starts": len({_rounded(group) for group in groups}), **summary}


def _against_search(groups: Sequence[Group], found: Sequence[tuple[list[float | None], bool]]) -> dict[str, Any]:
    rankings = [ranking_of(group, saved) for group, (saved, _) in zip(groups, found, strict=True)]
    summary = summarize(rankings, list(groups[0].rewards), paired=True)
    return {**summary, "exhaustive": all(whole for _, whole in found)}


def _points(groups: Sequence[Group]) -> dict[str, Any]:
    """A sample of the admitted calls. Values are standardised within a group as rewards are, so that states overlay."""
    arms, points = list(groups[0].rewards), []
    for group in groups:
        steps = group.steps
        valued = [place for place, step in enumerate(steps) if step.value is not None]
        values = standardize([steps[place].value or 0.0 for place in valued])
        advantages = np.array([standardize(group.rewards[arm]) for arm in arms])
        points += [(v, *advantages[:, place]) for place, v in zip(valued, values, strict=True) if steps[place].safe]
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:MAX_POINTS])
    value, *columns = np.reshape(points, (-1, 1 + len(arms)))[kept].round(4).T.tolist()
    return {"value": value, "advantage": dict(zip(arms, columns, strict=True))}


def _controls(groups: Sequence[Group], scorer: Callable[[Group], Group], sampled: bool) -> dict[str, Any]:
    """Checks that a difference in fidelity is not an artefact of which calls, states or rewards were looked at.

    - `all_calls` includes the refused calls.
    - `best_binarisation` is the best two-level reward, whose threshold is chosen at each state knowing the values.
    - `visited` takes the states that three policies pass through under the gate.
    - `by_violations` splits those states by the number of violated elements.
    - `noise` adds Gaussian noise to the rewards, in units of their standard deviation at the state.
    """
    arms = list(groups[0].rewards)
    visited = {} if sampled else _visit(groups, scorer)  # a run's states are visited ones already
    everywhere = {(g.situation.scenario, g.situation.state): g for some in visited.values() for g in some}
    by_size: dict[int, list[Ranking]] = {}
    for group in everywhere.values() or groups:
        by_size.setdefault(len(group.situation.violations.severity), []).append(admitted_calls(group))
    informative = [ranking for ranking in map(admitted_calls, groups) if is_informative(ranking.values)]
    return {
        "all_calls": summarize([ranking_of(group, [step.value for step in group.steps]) for group in groups], arms),
        "best_binarisation": _best_binarisation(informative),
        "visited": {policy: summarize([*map(admitted_calls, at)], arms) for policy, at in visited.items()},
        "by_violations": {str(size): summarize(by_size[size], arms) for size in sorted(by_size)},
        "noise": _noise(informative, arms),
    }


def _visit(groups: Sequence[Group], scorer: Callable[[Group], Group]) -> dict[str, list[Group]]:
    policies = {
        "greedy:geometric": greedy_policy(geometric, 0),
        "greedy:count": greedy_policy(count, 0),
        "random": random_policy(0),
    }
    visited: dict[str, list[Group]] = {name: [] for name in policies}
    for group in with_progress("visiting states, scenario", groups):
        for name, policy in policies.items():
            visited[name] += map(scorer, visited_groups(group.situation, policy))
    return visited


def _best_binarisation(rankings: Sequence[Ranking]) -> dict[str, Any]:
    rates = Measurements([best_binary_tie_rate(ranking.values) for ranking in rankings], rankings, (0, 1))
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
