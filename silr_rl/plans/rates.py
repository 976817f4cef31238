"""The form that every experiment's result takes: tables of shares, each with its Wilson interval."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from silr_rl.eval.proportions import wilson_interval
from silr_rl.store.records import FORMAT

Rate = dict[str, Any]


def rate(flags: Iterable[object]) -> Rate:
    listed = list(map(bool, flags))
    count, total = sum(listed), len(listed)
    interval = list(wilson_interval(count, total)) if total else None
    return {"count": count, "total": total, "rate": count / total if total else None, "ci95": interval}


def experiment(
    name: str, source: object, tables: Mapping[str, Mapping[str, Any]], notes: Sequence[str], **more: Any
) -> dict[str, Any]:
    head = {"format": FORMAT, "kind": "plan_experiment", "experiment": name, "source": str(source)}
    return {**head, "notes": list(notes), "tables": dict(tables), **more}
