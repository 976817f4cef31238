"""Groups under several rewards, and the mean agreement over many of them with its intervals and paired tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from silr_rl.analysis.agreement import Agreement, agreement, is_informative
from silr_rl.analysis.groups import Group
from silr_rl.errors import brief, located
from silr_rl.eval import statistics
from silr_rl.rewards.advantages import Advantage, Floats, lexicographic_ranks
from silr_rl.rewards.arms import RewardFunction

LOGGED = "logged"

_SPANS = {"tie_rate": (0, 1), "inversion_rate": (0, 1), "spearman": (-1, 1), "regret": None}


@dataclass(frozen=True)
class Ranking:
    """Some of a group's calls, with their values and with their rewards by arm. A `cluster` is a day, or a scenario."""

    scenario: str
    cluster: str
    network: str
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
            here.domain.name,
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
    results = {arm: [agreement(ranking.rewards[arm], ranking.values) for ranking in used] for arm in arms}
    summary: dict[str, Any] = {
        "states": len(used),
        "skipped": len(rankings) - len(used),
        "scenarios": len({ranking.scenario for ranking in used}),
        "arms": {arm: _means(results[arm], used) for arm in arms},
    }
    if paired:
        first, *others = arms
        tests = {arm: _differences(results[arm], results[first], used) for arm in others}
        statistics.add_holm(test for by_measure in tests.values() for test in by_measure.values())
        summary |= {"reference": first, "minus_reference": tests}
    return summary


class Sample:
    """A measure's values at the states where it is defined, and what they are drawn by: networks, if there are several.

    A measure without a `span` is in its network's own unit, and so has no mean over several.
    """

    def __init__(
        self, values: Sequence[float | None], rankings: Sequence[Ranking], span: statistics.Span | None
    ) -> None:
        self._mixed, self._span = len({ranking.network for ranking in rankings}) > 1, span
        usable = zip(values, rankings, strict=True) if span or not self._mixed else ()
        defined = [(value, ranking) for value, ranking in usable if value is not None]
        self.values = [value for value, _ in defined]
        self._clusters = [ranking.network if self._mixed else ranking.cluster for _, ranking in defined]

    def mean(self) -> float | None:
        return fmean(self.values) if self.values else None

    def interval(self) -> list[float] | None:
        if self._mixed and self.values and self._span:
            return statistics.network_interval(self.values, self._clusters, self._span)
        return statistics.cluster_interval(self.values, self._clusters, self._span)

    def against_zero(self) -> dict[str, Any]:
        """A difference over networks counts as shown only if their interval shows it too."""
        test = {"difference": self.mean(), **statistics.cluster_difference(self.values, self._clusters, self._span)}
        if self._mixed and test["p"] is not None and (bounds := self.interval()):
            p = max(test["p"], statistics.SIGNIFICANCE) if bounds[0] <= 0 <= bounds[1] else test["p"]
            test |= {"ci95": statistics.with_zero(bounds, p), "p": p}
        return test


def _means(results: Sequence[Agreement], rankings: Sequence[Ranking]) -> dict[str, Any]:
    samples = {name: Sample([getattr(r, name) for r in results], rankings, span) for name, span in _SPANS.items()}
    return {
        **{name: sample.mean() for name, sample in samples.items()},
        "ci95": {name: sample.interval() for name, sample in samples.items()},
        "defined_at": {name: len(sample.values) for name, sample in samples.items()},
    }


def _differences(ours: Sequence[Agreement], theirs: Sequence[Agreement], rankings: Sequence[Ranking]) -> dict[str, Any]:
    tests = {}
    for name, span in _SPANS.items():
        pairs = [(getattr(a, name), getattr(b, name)) for a, b in zip(ours, theirs, strict=True)]
        gaps = [None if a is None or b is None else a - b for a, b in pairs]
        tests[name] = Sample(gaps, rankings, span and (span[0] - span[1], span[1] - span[0])).against_zero()
    return tests
