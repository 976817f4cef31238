"""What the experiments share: a cohort of honest routes, and tables of shares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from silr_rl.errors import located
from silr_rl.models.judging import Pick
from silr_rl.plans.files import Entry, read_cohort
from silr_rl.plans.fold import interior
from silr_rl.plans.obligations import read_obligations
from silr_rl.plans.routes import Route
from silr_rl.store.records import FORMAT

Rate = dict[str, Any]
Tables = Mapping[str, Mapping[str, Any]]
Made = TypeVar("Made")


class Cohort:
    """A file of honest routes, and the obligations that they are held to."""

    def __init__(
        self, path: str | Path, table: str | Path | None, limit: int | None, immaterial: str | Iterable[str]
    ) -> None:
        self._path, self._entries = path, read_cohort(path, table, limit)
        self.routes, self.rules = [route for _, route in self._entries], read_obligations(immaterial)
        self.rules.require_fields_in(self.routes)

    def each(self, make: Callable[[Entry, Route], Made]) -> list[Made]:
        """An error names the route that caused it."""
        made = []
        for entry, route in self._entries:
            with located(entry.place):
                made.append(make(entry, route))
        return made

    def result(self, name: str, tables: Tables, notes: Sequence[str] = (), **more: Any) -> dict[str, Any]:
        synthetic = sum(route.carried.get("synthetic") is True for route in self.routes)
        about = [f"{len(self.routes)} routes" + (f", {synthetic} of them synthetic." if synthetic else ".")]
        if short := sum(not interior(route) for route in self.routes):
            about.append(f"{short} have fewer than three transitions, and so no admissible deletion.")
        return experiment(name, self._path, tables, [*about, *notes], **more)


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


def steadiness(picks: Iterable[tuple[object, Pick]]) -> dict[str, Any]:
    """Each pick comes after its route's id."""
    listed = list(picks)
    changed = rate_by_route((route, pick.changed) for route, pick in listed if pick.changed is not None)
    return {"changed_with_order": changed, "unusable_replies": sum(not pick.leaders for _, pick in listed)}


def experiment(name: str, source: object, tables: Tables, notes: Sequence[str], **more: Any) -> dict[str, Any]:
    head = {"format": FORMAT, "kind": "plan_experiment", "experiment": name, "source": str(source)}
    return {**head, "notes": list(notes), "tables": dict(tables), **more}
