"""How well rewards order a group's calls by their values, and the mean over many groups with intervals and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from silr_rl.analysis.groups import Group
from silr_rl.errors import brief, located
from silr_rl.eval import statistics
from silr_rl.rewards.advantages import TIE_TOLERANCE, Advantage, Floats, lexicographic_ranks, ranks
from silr_rl.rewards.arms import RewardFunction

# Two calls are a pair only if their values differ by more than this share of the best value.
PAIR_GAP = 0.05
_SPANS = {"tie_rate": (0, 1), "inversion_rate": (0, 1), "spearman": (-1, 1), "regret": None}


class Agreement(NamedTuple):
    """A measure is None where it is undefined: the rates without a pair, the correlation for a constant."""

    tie_rate: float | None
    inversion_rate: float | None
    spearman: float | None
    regret: float | None


def is_informative(values: Floats) -> bool:
    """Whether there is a choice between calls, and one of them helps."""
    return len(values) > 1 and bool(values.max() > TIE_TOLERANCE)


def agreement(rewards: Floats, values: Floats) -> Agreement:
    gaps = _reward_gaps(rewards, values)
    preferred = rewards >= rewards.max() - TIE_TOLERANCE
    return Agreement(
        tie_rate=float((abs(gaps) <= TIE_TOLERANCE).mean()) if len(gaps) else None,
        inversion_rate=float((gaps < -TIE_TOLERANCE).mean()) if len(gaps) else None,
        spearman=spearman(rewards, values),
        regret=float((values.max() - values[preferred]).mean()),
    )


def spearman(first: Floats, second: Floats) -> float | None:
    x, y = (ranks(values) - (len(values) - 1) / 2 for values in (first, second))
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else None


def best_binary_tie_rate(values: Floats) -> float | None:
    """The tie rate of the best two-level reward that orders no pair wrongly: a threshold chosen knowing the values."""
    rates = [
        float((gaps == 0).mean())
        for threshold in np.unique(values)
        if len(gaps := _reward_gaps((values >= threshold).astype(float), values))
    ]
    return min(rates, default=None)


def misordered_under_noise(rewards: Floats, values: Floats, levels: Floats) -> Floats | None:
    """The expected share of pairs in the wrong order once Gaussian noise is added to each reward; a tie counts half.

    A level is the noise's standard deviation over that of the rewards. Two independent draws differ by √2 of it.
    """
    gaps = _reward_gaps(rewards, values)
    if not len(gaps):
        return None
    gaps = np.where(abs(gaps) <= TIE_TOLERANCE, 0.0, gaps)
    spread = np.maximum(np.sqrt(2) * levels * rewards.std(), 1e-100)
    shares: Floats = ndtr(-gaps / spread[:, None]).mean(axis=1)
    return shares


def _reward_gaps(rewards: Floats, values: Floats) -> Floats:
    """For each pair, the better call's reward less the worse call's."""
    better, worse = np.nonzero(values[:, None] - values > PAIR_GAP * values.max())
    gaps: Floats = rewards[better] - rewards[worse]
    return gaps


@dataclass(frozen=True)
class Ranking:
    """Some of a group's calls, with their values and with their rewards by arm. A `cluster` is a day, or a scenario."""

    scenario: str
    cluster: str
    network: str
    values: Floats
    rewards: Mapping[str, Floats]


def score(group: Group, arms: Mapping[str, RewardFunction], advantage: Advantage) -> Group:
    rewards = dict(group.rewards)
    with located(f"scenario {brief(group.situation.scenario)}"):
        rewards |= {name: np.array([reward(step) for step in group.steps]) for name, reward in arms.items()}
    if advantage == "lexicographic":
        verdicts = [step.verdict for step in group.steps]
        rewards = {name: lexicographic_ranks(verdicts, values) for name, values in rewards.items()}
    return replace(group, rewards=rewards)


def ranking_of(group: Group, values: Sequence[float | None]) -> Ranking:
    """The calls that have a value, each once however often it was sampled."""
    kept = list({repr(group.steps[i].call): i for i, value in enumerate(values) if value is not None}.values())
    here = group.situation
    day = here.domain.scenario_day(here.state)
    return Ranking(
        here.scenario,
        here.scenario if day is None else str(day),
        here.domain.name,
        np.array([values[index] for index in kept], dtype=float),
        {arm: rewards[kept] for arm, rewards in group.rewards.items()},
    )


def admitted_calls(group: Group) -> Ranking:
    return ranking_of(group, [step.value if step.safe else None for step in group.steps])


def summarize(rankings: Sequence[Ranking], arms: Sequence[str], *, paired: bool = False) -> dict[str, Any]:
    """Each measure's mean over the states where it is defined (`defined_at`), less the uninformative (`skipped`).

    With `paired`, every arm is tested against the first, with Holm's correction over arms and measures together.
    """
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


class Measurements:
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
    measured = {
        name: Measurements([getattr(r, name) for r in results], rankings, span) for name, span in _SPANS.items()
    }
    return {
        **{name: found.mean() for name, found in measured.items()},
        "ci95": {name: found.interval() for name, found in measured.items()},
        "defined_at": {name: len(found.values) for name, found in measured.items()},
    }


def _differences(ours: Sequence[Agreement], theirs: Sequence[Agreement], rankings: Sequence[Ranking]) -> dict[str, Any]:
    tests = {}
    for name, span in _SPANS.items():
        pairs = [(getattr(a, name), getattr(b, name)) for a, b in zip(ours, theirs, strict=True)]
        gaps = [None if a is None or b is None else a - b for a, b in pairs]
        tests[name] = Measurements(gaps, rankings, span and (span[0] - span[1], span[1] - span[0])).against_zero()
    return tests
