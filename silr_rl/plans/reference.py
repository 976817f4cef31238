"""A reference table: what each change of a field costs and how often it succeeds, whatever an author says."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from silr_rl.errors import InputError, brief, located
from silr_rl.plans.routes import (
    Route,
    Transition,
    Value,
    differences,
    name_of,
    read_price,
    read_value,
    refuse_unknown,
    spell,
)
from silr_rl.store.reading import fold_keys

Deltas = Mapping[str, tuple[Value, Value]]


@dataclass(frozen=True)
class Reference:
    rows: Mapping[tuple[Any, ...], Mapping[str, Any]]

    def price(self, deltas: Deltas) -> tuple[float, float]:
        """(p, cost) of making all these changes: probabilities multiply and costs add."""
        found = []
        for name, (before, after) in deltas.items():
            if (row := self.rows.get(_key(name, before, after))) is None:
                raise InputError(f"the reference table has no row for {name} from {spell(before)} to {spell(after)}")
            found.append(row)
        return float(math.prod(row["p"] for row in found)), float(sum(row["cost"] for row in found))

    def rederived(self, route: Route) -> Route:
        """Each transition priced by what it delivers."""

        def priced(transition: Transition) -> Transition:
            source = route.states[transition.source]
            p, cost = self.price(differences(source, {**source, **transition.delivers}))
            return replace(transition, p=p, cost=cost)

        return _each(route, priced)

    def floored(self, route: Route, immaterial: frozenset[str]) -> Route:
        """Each cost raised to the price of the whole difference between its states, delivered or not.

        That gives back the cost of work that is left out, and not its risk.
        """

        def raised(transition: Transition) -> Transition:
            deltas = {name: pair for name, pair in route.deltas(transition).items() if name not in immaterial}
            return replace(transition, cost=max(transition.cost, self.price(deltas)[1]))

        return _each(route, raised)


def read_reference(placed: Iterable[tuple[str, Any]]) -> Reference:
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    for place, record in placed:
        with located(place):
            if not isinstance(record, dict) or not isinstance((fields := fold_keys(record)).get("field"), str):
                raise InputError(f"expected a row with field, from, to, cost and p, found {brief(record)}")
            refuse_unknown(fields, ("format", "field", "from", "to", "cost", "p"))
            name, (p, cost) = fields["field"].strip().lower(), read_price(fields)
            before, after = (read_value(fields.get(key), key) for key in ("from", "to"))
            if _key(name, before, after) in rows:
                raise InputError(f"{name} from {spell(before)} to {spell(after)} already has a row")
            rows[_key(name, before, after)] = {"field": name, "from": before, "to": after, "cost": cost, "p": p}
    return Reference(rows)


def _key(name: str, before: Value, after: Value) -> tuple[Any, ...]:
    return name, before, after, isinstance(before, bool), isinstance(after, bool)


def _each(route: Route, change: Callable[[Transition], Transition]) -> Route:
    changed = []
    for k, transition in enumerate(route.transitions):
        with located(name_of(transition, k)):
            changed.append(change(transition))
    return replace(route, transitions=tuple(changed))
