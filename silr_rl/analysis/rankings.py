"""Groups under several rewards, and the mean agreement over many of them with its intervals and paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.analysis.agreement import Agreement, agreement, is_informative
from silr_rl.analysis.groups import Group
from silr_rl.errors import brief, located
from silr_rl.eval.statistics import add_holm, cluster_interval, signed_rank_p
from silr_rl.rewards.advantages import Advantage, Floats, lexicographic_ranks
from silr_rl.rewards.arms import RewardFunction

LOGGED = "logged"


@dataclass(frozen=True)
class Ranking:
    """Some of a group's calls, with their values and with their rewards by arm."""

    scenario: str
    values: Floats
    rewards: Mapping[str, Floats]


@dataclass(frozen=True)
class ScoredGroup:
    group: Group
    rewards: Mapping[str, Floats]

    def ranking(self, values: Sequence[float | None]) -> Ranking:
        """The calls that have a value, each once however often it was sampled."""
        kept = list({repr(self.group.steps[i].call): i for i, v in enumerate(values) if v is not None}.values())
        return Ranking(
            self.group.situation.scenario,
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
    scenarios = [ranking.scenario for ranking in used]
    results = {arm: [agreement(ranking.rewards[arm], ranking.values) for ranking in used] for arm in arms}
    summary: dict[str, Any] = {
        "states": len(used),
        "skipped": len(rankings) - len(used),
        "scenarios": len(set(scenarios)),
        "arms": {arm: _means(results[arm], scenarios) for arm in arms},
    }
    if paired:
        first, *others = arms
        tests = {arm: _differences(results[arm], results[first], scenarios) for arm in others}
        add_holm(test for by_measure in tests.values() for test in by_measure.values())
        summary |= {"reference": first, "minus_reference": tests}
    return summary


def _means(results: Sequence[Agreement], scenarios: Sequence[str]) -> dict[str, Any]:
    defined = {name: _defined([getattr(result, name) for result in results], scenarios) for name in Agreement._fields}
    return {
        **{name: fmean(values) if values else None for name, (values, _) in defined.items()},
        "ci95": {name: cluster_interval(*columns) for name, columns in defined.items()},
        "defined_at": {name: len(values) for name, (values, _) in defined.items()},
    }


def _differences(results: Sequence[Agreement], others: Sequence[Agreement], scenarios: Sequence[str]) -> dict[str, Any]:
    tests = {}
    for name in Agreement._fields:
        pairs = [(getattr(a, name), getattr(b, name)) for a, b in zip(results, others, strict=True)]
        gaps, clusters = _defined([None if a is None or b is None else a - b for a, b in pairs], scenarios)
        tests[name] = {
            "difference": fmean(gaps) if gaps else None,
            "ci95": cluster_interval(gaps, clusters),
            "p": signed_rank_p(gaps, clusters),
        }
    return tests


def _defined(values: Sequence[float | None], scenarios: Sequence[str]) -> tuple[list[float], list[str]]:
    return [v for v in values if v is not None], [s for v, s in zip(values, scenarios, strict=True) if v is not None]
