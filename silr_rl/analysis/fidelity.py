"""Do a reward's advantages order a state's calls as their values do? docs/analysis.md has the method."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.analysis.controls import run_controls
from silr_rl.analysis.groups import Group, enumerated_groups, sampled_groups, steps_saved
from silr_rl.analysis.rankings import LOGGED, ScoredGroup, score, summarize
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import network_names
from silr_rl.domains.situations import by_domain
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.errors import InputError, require_positive
from silr_rl.rewards.advantages import TIE_TOLERANCE, check_advantage, standardize
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import get_rewards
from silr_rl.runtime.progress import with_progress
from silr_rl.store.records import FORMAT
from silr_rl.store.runs import RunFolder

MAX_POINTS = 500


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
    sampled = groups[0].logged is not None
    trained_with = RunFolder(Path(name).expanduser()).read_config()["advantage"] if sampled else None
    advantage = check_advantage(advantage or trained_with or "reward")
    if sampled and LOGGED in chosen:
        raise InputError(f"the name {LOGGED!r} stands for the run's own rewards; rename your function")
    scorer = partial(score, arms=chosen, advantage=advantage)
    scored = [scorer(group) for group in groups]
    to_search = with_progress("searching for recoveries, state", groups) if search else ()
    searched = [steps_saved(group) for group in to_search]

    def figures(places: Sequence[int]) -> dict[str, Any]:
        some = [scored[place] for place in places]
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
        "controls": run_controls(scored, scorer) if controls else None,
        "points": _points(scored),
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


def _against_value(groups: Sequence[ScoredGroup]) -> dict[str, Any]:
    summary = summarize([scored.admitted() for scored in groups], list(groups[0].rewards), paired=True)
    for arm, found in summary["arms"].items():
        found["tied_groups"] = fmean(np.ptp(scored.rewards[arm]) <= TIE_TOLERANCE for scored in groups)
    return {"distinct_starts": len({_rounded(scored.group) for scored in groups}), **summary}


def _against_search(groups: Sequence[ScoredGroup], found: Sequence[tuple[list[float | None], bool]]) -> dict[str, Any]:
    rankings = [scored.ranking(saved) for scored, (saved, _) in zip(groups, found, strict=True)]
    summary = summarize(rankings, list(groups[0].rewards), paired=True)
    return {**summary, "exhaustive": all(whole for _, whole in found)}


def _points(groups: Sequence[ScoredGroup]) -> dict[str, Any]:
    """A sample of the admitted calls. Values are standardised within a group as rewards are, so that states overlay."""
    arms, points = list(groups[0].rewards), []
    for scored in groups:
        steps = scored.group.steps
        valued = [place for place, step in enumerate(steps) if step.value is not None]
        values = standardize([steps[place].value or 0.0 for place in valued])
        advantages = np.array([standardize(scored.rewards[arm]) for arm in arms])
        points += [(v, *advantages[:, place]) for place, v in zip(valued, values, strict=True) if steps[place].safe]
    kept = np.sort(np.random.default_rng(0).permutation(len(points))[:MAX_POINTS])
    value, *columns = np.reshape(points, (-1, 1 + len(arms)))[kept].round(4).T.tolist()
    return {"value": value, "advantage": dict(zip(arms, columns, strict=True))}
