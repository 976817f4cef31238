"""What a comparison shows of each pair of arms: that they differ, that they are equivalent, or neither yet."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from silr_rl.compare.statistics import Days, Outcomes, difference, recovery, seeds_needed
from silr_rl.errors import InputError
from silr_rl.eval.cost_columns import COST_COLUMNS
from silr_rl.eval.statistics import SIGNIFICANCE, add_holm
from silr_rl.store.runs import successes
from silr_rl.train.tasks.base import Measures

MARGIN = 0.02

# One policy's results, for each seed.
Summaries = Sequence[Mapping[str, Any]]


def check_margin(margin: float) -> None:
    if not 0 < margin < 1:
        raise InputError(f"margin is a difference of rates, above 0 and below 1, as in 0.02; not {margin}")


def pooled(summaries: Summaries, measures: Measures) -> dict[str, Any]:
    rate = recovery(_outcomes(summaries), _days(summaries))
    means = {key: fmean(summary[key] for summary in summaries) for key in measures.pooled if key not in COST_COLUMNS}
    costs = {key: _pooled_cost(summaries, key) for key in COST_COLUMNS if key in measures.columns}
    return {measures.rate: rate.pop("recovery"), **rate, **means, **costs}


def _pooled_cost(summaries: Summaries, key: str) -> float | None:
    """A mean over a run's recoveries weighs as many as there were. Unknown for one run is unknown for all."""
    weighed = [(summary.get(key), weight) for summary in summaries if (weight := summary.get("recovered", 1))]
    known = [(cost, weight) for cost, weight in weighed if cost is not None]
    return fmean(*zip(*known, strict=True)) if known and known == weighed else None


def pairs_of(by_arm: Mapping[str, Summaries], margin: float) -> list[dict[str, Any]]:
    won = {arm: _outcomes(summaries) for arm, summaries in by_arm.items()}
    days = _days([summary for summaries in by_arm.values() for summary in summaries])
    pairs = [{"first": a, "second": b, **difference(won[a], won[b], days)} for a, b in combinations(by_arm, 2)]
    add_holm(pairs)
    for pair in pairs:
        # One seed says nothing of how much training varies, however many scenarios there are.
        tested = len(pair["by_seed"]) > 1 and pair["p_holm"] is not None
        pair["separated"] = tested and pair["p_holm"] < SIGNIFICANCE
        pair["better"] = pair["first" if pair["difference"] > 0 else "second"] if pair["separated"] else None
        pair["equivalent"] = tested and max(map(abs, pair["ci95"])) <= margin
        decided, both = pair["separated"] or pair["equivalent"], (won[pair["first"]], won[pair["second"]])
        pair["seeds_needed"] = None if decided else seeds_needed(*both, days, margin, SIGNIFICANCE / len(pairs))
    return pairs


def beats(arm: Summaries, baseline: Summaries) -> bool:
    found = difference(_outcomes(arm), _outcomes(baseline), _days(arm))
    return bool(found["difference"] > 0 and found["p"] is not None and found["p"] < SIGNIFICANCE)


def _outcomes(summaries: Summaries) -> Outcomes:
    return [[won for _, won in sorted(successes(summary).items())] for summary in summaries]


def _days(summaries: Summaries) -> Days:
    return next(([day for _, day in sorted(s["days"].items())] for s in summaries if "days" in s), None)
