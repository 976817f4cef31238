"""What is reported of the ticks that were played."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from silr_rl.domains.orders.domain import count_orders, orders_of
from silr_rl.operation.ticks import Tick
from silr_rl.timelines.base import Stretch, Timeline
from silr_rl.verifier import ORDER, by_family

_SHOWN = ("tick", "levels", "charge", "curtailed_mwh", "shed_mwh", "cost", "violated", "intervention")


def summarize(timeline: Timeline, stretches: Sequence[Stretch], ticks: Mapping[str, Sequence[Tick]]) -> dict[str, Any]:
    """Counts and costs are totals. The simulator's own measures are means over the episodes."""
    measures = [timeline.own_measures(stretch, ticks[stretch.id]) for stretch in stretches]
    days = _by_day(timeline, ticks)
    shown = max(days, key=lambda name: (len(days[name]), sum(t["intervention"] + t["violated"] for t in days[name])))
    return {
        **_totals([tick for played in ticks.values() for tick in played], sum(stretch.ticks for stretch in stretches)),
        **_orders(stretches, ticks),
        **_mean(measures),
        "episodes": {
            stretch.id: _totals(ticks[stretch.id], stretch.ticks) | _orders([stretch], ticks) | found
            for stretch, found in zip(stretches, measures, strict=True)
        },
        "day": {"name": shown, **{key: [tick.get(key) for tick in days[shown]] for key in _SHOWN}},
    }


def _orders(stretches: Sequence[Stretch], ticks: Mapping[str, Sequence[Tick]]) -> dict[str, int]:
    ordered = [ticks[stretch.id] for stretch in stretches if orders_of(stretch.start.state)]
    broken = sum(any(ORDER in by_family(tick["severity"]) for tick in played) for played in ordered)
    return {"orders_broken": broken, **count_orders([stretch.start.state for stretch in stretches])}


def _by_day(timeline: Timeline, ticks: Mapping[str, Sequence[Tick]]) -> dict[str, Sequence[Tick]]:
    size = timeline.ticks_per_day
    return {
        f"{name}, day {first // size + 1}": played[first : first + size]
        for name, played in ticks.items()
        for first in range(0, len(played), size)
    }


def _totals(ticks: Sequence[Tick], due: int) -> dict[str, Any]:
    def total(key: str) -> Any:
        return sum(tick[key] or 0 for tick in ticks)

    def amount(key: str) -> float | None:
        """None unless every tick has it, but for one that collapsed."""
        known = [tick[key] is not None for tick in ticks if tick["next"] is not None or tick[key] is not None]
        return float(total(key)) if known and all(known) else None

    kinds = sorted({kind for tick in ticks for kind in tick["operations"]})
    return {
        "ticks": len(ticks),
        "violation_ticks": total("violated"),
        **{key: amount(key) for key in ("curtailed_mwh", "shed_mwh", "cost")},
        "operations": {kind: sum(tick["operations"].get(kind, 0) for tick in ticks) for kind in kinds},
        "interventions": total("intervention"),
        "nearest_calls": sum(bool(tick["nearest_call"]) for tick in ticks),
        "refused_calls": total("refused_calls"),
        "invalid_calls": total("invalid_calls"),
        "out_of_context": total("out_of_context"),
        "collapsed": sum(tick["next"] is None for tick in ticks),
        "lost_ticks": due - len(ticks),
        "seconds_per_decision": total("seconds") / len(ticks),
    }


def _mean(values: Sequence[Any]) -> Any:
    if isinstance(values[0], Mapping):
        return {key: _mean([value.get(key) for value in values]) for key in values[0]}
    return None if None in values else fmean(values)
