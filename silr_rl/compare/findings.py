"""What a comparison shows of each pair of arms: that they differ, that they are equivalent, or neither yet."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from silr_rl.compare.statistics import Clusters, Outcomes, difference, recovery, seeds_needed
from silr_rl.errors import InputError
from silr_rl.eval.cost_columns import COST_COLUMNS
from silr_rl.eval.networks import clusters_of, networks_in
from silr_rl.eval.statistics import SIGNIFICANCE, add_holm
from silr_rl.store.runs import successes
from silr_rl.train.measures import Measures

MARGIN = 0.02

# One policy's results, for each seed.
Summaries = Sequence[Mapping[str, Any]]


def check_margin(margin: float) -> None:
    if not 0 < margin < 1:
        raise InputError(f"margin is a difference of rates, above 0 and below 1, as in 0.02; not {margin}")


def pooled(summaries: Summaries, measures: Measures) -> dict[str, Any]:
    rate = recovery(_outcomes(summaries), *_clusters(summaries))
    means = {key: fmean(summary[key] for summary in summaries) for key in measures.pooled if key not in COST_COLUMNS}
    costs = {key: _pooled_cost(summaries, key) for key in COST_COLUMNS if key in measures.columns}
    each = {name: pooled(_on_network(summaries, name), measures) for name in networks_in(summaries[0])}
    return {measures.rate: rate.pop("recovery"), **rate, **means, **costs, "networks": each}


def _pooled_cost(summaries: Summaries, key: str) -> float | None:
    """A mean over a run's recoveries weighs as many as there were. Unknown for one run is unknown for all."""
    weighed = [(summary.get(key), weight) for summary in summaries if (weight := summary.get("recovered", 1))]
    known = [(cost, weight) for cost, weight in weighed if cost is not None]
    return fmean(*zip(*known, strict=True)) if known and known == weighed else None


def pairs_of(by_arm: Mapping[str, Summaries], margin: float) -> list[dict[str, Any]]:
    """The pairs over all networks are one family of tests, and those of all the single networks are another."""
    names, arms = [*networks_in(next(iter(by_arm.values()))[0])], [*combinations(by_arm, 2)]
    pairs = _judged([(by_arm[a], by_arm[b]) for a, b in arms], margin)
    each = iter(
        _judged([(_on_network(by_arm[a], n), _on_network(by_arm[b], n)) for a, b in arms for n in names], margin)
    )
    return [
        named_pair(a, b, {**pair, "networks": {name: next(each) for name in names}})
        for (a, b), pair in zip(arms, pairs, strict=True)
    ]


def _judged(family: Sequence[tuple[Summaries, Summaries]], margin: float) -> list[dict[str, Any]]:
    pairs = [difference(_outcomes(first), _outcomes(second), *_clusters(first)) for first, second in family]
    add_holm(pairs)
    for pair, (first, second) in zip(pairs, family, strict=True):
        # One seed says nothing of how much training varies, however many scenarios there are.
        add_finding(pair, margin, tested=len(first) > 1 and pair["p_holm"] is not None)
        pair["seeds_needed"] = None
        if not (pair["separated"] or pair["equivalent"]):
            (days, networks), level = _clusters(first), SIGNIFICANCE / len(pairs)
            pair["seeds_needed"] = seeds_needed(_outcomes(first), _outcomes(second), days, margin, level, networks)
    return pairs


def add_finding(pair: dict[str, Any], margin: float, *, tested: bool = True) -> None:
    pair["separated"] = tested and pair["p_holm"] < SIGNIFICANCE
    pair["equivalent"] = tested and pair["ci95"] is not None and max(map(abs, pair["ci95"])) <= margin


def named_pair(first: str, second: str, pair: Mapping[str, Any]) -> dict[str, Any]:
    better = (first if pair["difference"] > 0 else second) if pair["separated"] else None
    each = {name: named_pair(first, second, found) for name, found in networks_in(pair).items()}
    return {"first": first, "second": second, **pair, "better": better, "networks": each}


def beats(arm: Summaries, baseline: Summaries) -> bool:
    """Over all networks or, since a few cannot show that, on each of them."""
    names = networks_in(arm[0])
    if names and all(beats(_on_network(arm, name), _on_network(baseline, name)) for name in names):
        return True
    found = difference(_outcomes(arm), _outcomes(baseline), *_clusters(arm))
    return bool(found["difference"] > 0 and found["p"] is not None and found["p"] < SIGNIFICANCE)


def _outcomes(summaries: Summaries) -> Outcomes:
    return [[won for _, won in sorted(successes(summary).items())] for summary in summaries]


def _clusters(summaries: Summaries) -> tuple[Clusters, Clusters]:
    """The days and the networks, in the order of `_outcomes`."""
    days, networks = ([label for _, label in sorted((found or {}).items())] for found in clusters_of(summaries[0]))
    return days, networks


def _on_network(summaries: Summaries, name: str) -> Summaries:
    return [summary["networks"][name] for summary in summaries]
