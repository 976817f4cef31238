"""Groups under several rewards, and the mean agreement over many of them with its intervals and paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.analysis.agreement import Agreement, agreement, is_informative
from silr_rl.analysis.groups import Group
from silr_rl.errors import brief, located
from silr_rl.eval.statistics import add_holm, cluster_difference, cluster_interval
from silr_rl.rewards.advantages import Advantage, Floats, lexicographic_ranks
from silr_rl.rewards.arms import RewardFunction

LOGGED = "logged"

_SPANS = {"tie_rate": (0, 1), "inversion_rate": (0, 1), "spearman": (-1, 1)}


@dataclass(frozen=True)
class Ranking:
    """Some of a group's calls, with their values and with their rewards by arm. A `cluster` is a day, or a scenario."""

    scenario: str
    cluster: str
    values: Floats
    rewards: Mapping[str, Floats]


@dataclass(frozen=True)
class ScoredGroup:
    group: Group
    rewards: Mapping[str, Floats]

    def ranking(self, values: Sequence[float | None]) -> Ranking:
        """The calls that have a value, each once however often it was sampled."""
        kept = list({repr(self.group.steps[i].call): i for i, v in enumerate(values) if v is not None}.values())
        here = self.group.situation
        day = here.domain.scenario_day(here.state)
        return Ranking(
            here.scenario,
            here.scenario if day is None else str(day),
            np.array([values[index] for index in kept], dtype=float),
            {arm: rewards[kept] for arm, rewards in self.rewards.items()},
        )

    def admitted(self) -> Ranking:
        return self.ranking([step.value if step.safe else None for step in self.group.steps])

    def legal(self) -> Ranking:
        return self.ranking([step.value for step in self.group.steps])


def score(group: Group, arms: Mapping[str, RewardFunction], advantage: Advantage) -> ScoredGroup:
    with located(f"scenario {brief(group.situation.scenario)}"):
        rewards = {name: np.array([reward(step) for step in group.steps]) for name, reward in arms.items()}
    if group.logged is not None:
        rewards = {LOGGED: np.array(group.logged), **rewards}
    if advantage == "lexicographic":
        verdicts = [step.verdict for step in group.steps]
        rewards = {name: lexicographic_ranks(verdicts, values) for name, values in rewards.items()}
    return ScoredGroup(group, rewards)


def summarize(rankings: Sequence[Ranking], arms: Sequence[str], *, paired: bool = False) -> dict[str, Any]:
    """Each measure's mean over the states where it is defined. With `paired`, every arm is tested against the first."""
    used = [ranking for ranking in rankings if is_informative(ranking.values)]
    clusters = [ranking.cluster for ranking in used]
    results = {arm: [agreement(ranking.rewards[arm], ranking.values) for ranking in used] for arm in arms}
    summary: dict[str, Any] = {
        "states": len(used),
        "skipped": len(rankings) - len(used),
        "scenarios": len({ranking.scenario for ranking in used}),
        "arms": {arm: _means(results[arm], clusters) for arm in arms},
    }
    if paired:
        first, *others = arms
        tests = {arm: _differences(results[arm], results[first], clusters) for arm in others}
        add_holm(test for by_measure in tests.values() for test in by_measure.values())
        summary |= {"reference": first, "minus_reference": tests}
    return summary


def _means(results: Sequence[Agreement], clusters: Sequence[str]) -> dict[str, Any]:
    defined = {name: _defined([getattr(result, name) for result in results], clusters) for name in Agreement._fields}
    return {
        **{name: fmean(values) if values else None for name, (values, _) in defined.items()},
        "ci95": {name: cluster_interval(*columns, _SPANS.get(name)) for name, columns in defined.items()},
        "defined_at": {name: len(values) for name, (values, _) in defined.items()},
    }


def _differences(results: Sequence[Agreement], others: Sequence[Agreement], clusters: Sequence[str]) -> dict[str, Any]:
    tests = {}
    for name in Agreement._fields:
        pairs = [(getattr(a, name), getattr(b, name)) for a, b in zip(results, others, strict=True)]
        gaps, defined_in = _defined([None if a is None or b is None else a - b for a, b in pairs], clusters)
        span = (_SPANS[name][0] - 1, 1 - _SPANS[name][0]) if name in _SPANS else None
        tests[name] = {"difference": fmean(gaps) if gaps else None, **cluster_difference(gaps, defined_in, span)}
    return tests


def _defined(values: Sequence[float | None], clusters: Sequence[str]) -> tuple[list[float], list[str]]:
    return [v for v in values if v is not None], [s for v, s in zip(values, clusters, strict=True) if v is not None]
