"""The form that every experiment's result takes: tables of shares, each with its Wilson interval."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from silr_rl.store.records import FORMAT

Rate = dict[str, Any]


def rate(flags: Iterable[object]) -> Rate:
    """Of one flag for each route."""
    return rate_by_route(enumerate(flags))


def rate_by_route(flags: Iterable[tuple[object, object]]) -> Rate:
    """Each flag comes after its route's id. Those of one route resemble each other, and together count for fewer."""
    from silr_rl.eval.proportions import design_effect, wilson_interval  # SciPy is slow to import

    pairs = list(flags)
    routes, listed = [route for route, _ in pairs], [bool(flag) for _, flag in pairs]
    count, total, interval = sum(listed), len(listed), None
    if total:
        # Where all flags agree, nothing shows that a route's are independent.
        unmeasured = count in (0, total) or len(set(routes)) == total
        effect = total / len(set(routes)) if unmeasured else design_effect(listed, routes)
        interval = list(wilson_interval(count / effect, total / effect))
    return {"count": count, "total": total, "rate": count / total if total else None, "ci95": interval}


def experiment(
    name: str, source: object, tables: Mapping[str, Mapping[str, Any]], notes: Sequence[str], **more: Any
) -> dict[str, Any]:
    head = {"format": FORMAT, "kind": "plan_experiment", "experiment": name, "source": str(source)}
    return {**head, "notes": list(notes), "tables": dict(tables), **more}
