"""Any domain, with orders. Each order that has a form is one more element, of the family `order`.

A prompt gets the texts and never the forms, so it is the same under an order as under a note with the same words.
"""

import random
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from silr_rl.domains.briefings import Briefing, message
from silr_rl.domains.diagrams import Change, Diagram
from silr_rl.domains.fields import by_key
from silr_rl.domains.orders.enforcers import Enforcer
from silr_rl.domains.orders.forms import Form, Order, dump_order, read_orders
from silr_rl.domains.protocol import Domain, Inspection
from silr_rl.errors import InputError, brief
from silr_rl.verifier import ORDER, Call, Level, ViolationState, breaks_order, verify

KEYS = ("orders", "moved_from")
CRITICAL_PERCENT = 20.0
_HEED = "Heed these messages from the control room:"


class UnderOrders(NamedTuple):
    """
    Attributes:
        state: the inner domain's.
        tick: which says what is in force, if the state has a time.
        moved_from: each locked setting that a call has moved, with where it stood.
    """

    state: Any
    orders: tuple[Order, ...]
    tick: int | None = None
    moved_from: tuple[tuple[str, Any], ...] = ()

    @property
    def in_force(self) -> list[Order]:
        return [order for order in self.orders if order.holds_at(self.tick)]

    @property
    def forms(self) -> list[Form]:
        return [form for order in self.in_force for form in order.forms]

    @property
    def locked(self) -> list[str]:
        return [name for form in self.forms if form.kind == "lock" for name in form.settings]


def plain(state: Any) -> Any:
    return state.state if isinstance(state, UnderOrders) else state


def orders_of(state: Any) -> Sequence[Order]:
    """In the state of any domain, whether they are in force or not."""
    return state.orders if isinstance(state, UnderOrders) else ()


def texts_of(state: Any) -> list[str]:
    """Of the orders and notes in force."""
    return [order.text for order in state.in_force] if isinstance(state, UnderOrders) else []


def has_note(state: Any) -> bool:
    return any(not order.forms for order in orders_of(state))


def count_orders(states: Sequence[Any]) -> dict[str, int]:
    """For a summary, from one state of each episode."""
    ordered = sum(any(order.forms for order in orders_of(state)) for state in states)
    return {"episodes_with_orders": ordered, "notes_not_enforced": sum(map(has_note, states))}


def require_time(state: Any) -> None:
    if any(order.is_timed for order in orders_of(state)) and state.tick is None:
        raise InputError("orders: `start` and `end` have no effect on a state without a time")


class Ordered(Domain[Hashable]):
    """A state without orders is the inner domain's own, so that a suite may mix the two on one network."""

    def __init__(self, inner: Domain[Any], enforcer: Enforcer) -> None:
        self.inner, self.enforcer, self.name = inner, enforcer, inner.name
        self.instructions, self.tools, self.task = inner.instructions, inner.tools, inner.task
        self.shorthands, self.baselines, self.briefs = inner.shorthands, inner.baselines, inner.briefs

    def load(self, fields: Mapping[str, Any]) -> Hashable:
        state = self.inner.load({key: value for key, value in fields.items() if key not in KEYS})
        return self.with_orders(state, fields)

    def with_orders(self, state: Any, fields: Mapping[str, Any]) -> Hashable:
        """Where the fields have no `orders`, those of the network's description stand."""
        given = fields.get("orders", self.inner.standing_orders)
        orders = read_orders(given, lambda form: self.enforcer.resolved(form, state), self.inner.tick_at)
        step = fields.get("time_step") if any(order.is_timed for order in orders) else None
        under, moved = UnderOrders(state, orders, None if step is None else int(step)), fields.get("moved_from") or {}
        if not isinstance(moved, Mapping) or not moved.keys() <= {*under._replace(tick=None).locked}:
            raise InputError(f"moved_from: expected locked settings, each with where it stood, found {brief(moved)}")
        return under._replace(moved_from=tuple(sorted(moved.items()))) if orders else state

    def dump(self, state: Hashable) -> dict[str, Any]:
        return self.inner.dump(plain(state)) | self.dump_orders(state)

    def dump_orders(self, state: Hashable) -> dict[str, Any]:
        if not isinstance(state, UnderOrders):
            return {"orders": []} if self.inner.standing_orders else {}
        moved = {"moved_from": dict(state.moved_from)} if state.moved_from else {}
        return {"orders": [*map(dump_order, state.orders)], **moved}

    def apply(self, state: Hashable, call: Call) -> Hashable:
        return self.reaching(state, self.inner.apply(plain(state), call))

    def reaching(self, state: Hashable, reached: Any) -> Hashable:
        """The state after a call. Only calls break a lock, since time moves a setting that follows a schedule."""
        if not isinstance(state, UnderOrders):
            return reached  # type: ignore[no-any-return]
        if not (locked := state.locked):
            return state._replace(state=reached)
        held = dict(zip(locked, self.enforcer.settings(state.state, locked), strict=True)) | dict(state.moved_from)
        now = dict(zip(locked, self.enforcer.settings(reached, locked), strict=True))
        moved = sorted((name, held[name]) for name in now if now[name] != held[name])
        return UnderOrders(reached, state.orders, state.tick, tuple(moved))

    def read(self, states: Sequence[Hashable]) -> list[ViolationState]:
        return self.judged(states, self.inner.read([*map(plain, states)]))

    def judged(self, states: Sequence[Any], readings: Sequence[ViolationState]) -> list[ViolationState]:
        """The inner domain's readings, with those of the orders."""
        judged = [*readings]
        alike = by_key(
            (state.orders, state.tick) if isinstance(state, UnderOrders) and reading.complete else ((), None)
            for state, reading in zip(states, readings, strict=True)
        )
        for (orders, tick), places in alike.items():
            group = [states[place] for place in places]
            columns = {
                f"{ORDER}/{number}": sum(self._excess(form, group) for form in order.forms)
                if order.holds_at(tick)
                else np.zeros(len(group))
                for number, order in enumerate(orders, 1)
                if order.forms
            }
            for place, row in zip(places, np.array([*columns.values()]).T.tolist(), strict=False):
                judged[place] = _joined(readings[place], dict(zip(columns, row, strict=True)))
        return judged

    def describe(self, state: Hashable, violations: ViolationState) -> str:
        [found] = without_orders(self.inner, [plain(state)], [violations])
        return "\n".join([self.inner.describe(plain(state), found), *self.messages(state)])

    def messages(self, state: Hashable) -> list[str]:
        texts = texts_of(state)
        return [_HEED, *map(message, texts), *self.enforcer.context(plain(state), texts)] if texts else []

    def briefing(self, state: Hashable) -> Briefing:
        briefing = self.enforcer.briefing(plain(state), texts_of(state))
        return briefing._replace(nearest=lambda reached: briefing.nearest(plain(reached)))

    def features(self, states: Sequence[Hashable], readings: Sequence[ViolationState]) -> Sequence[Mapping[str, float]]:
        return self.inner.features(own := [*map(plain, states)], without_orders(self.inner, own, readings))

    def amends(self, state: UnderOrders) -> list[Call]:
        return self.enforcer.amends(state.state, state.forms, dict(state.moved_from))

    def rule(self, state: Hashable) -> Call:
        """It first brings back a device that lies outside an order."""
        if not isinstance(state, UnderOrders) or not state.forms:
            return self.inner.rule(plain(state))
        if obeying := self.enforcer.obeying(state.forms):
            return next(iter(self.amends(state)), None) or obeying.rule(state.state)
        needed = self.inner.read([state.state])[0].severity
        return self._kept(state, [self.inner.rule(state.state)] if needed else [])[0]

    def opf(self, state: Hashable) -> Sequence[Call]:
        if not isinstance(state, UnderOrders) or not state.forms:
            return self.inner.opf(plain(state))
        if obeying := self.enforcer.obeying(state.forms):
            return self.amends(state) if state.moved_from else obeying.opf(state.state)
        calls = self.inner.opf(state.state)
        return self._kept(state, calls) if calls or self.read([state])[0].severity else []

    def calls(self, state: Hashable) -> Mapping[str, Sequence[Call]]:
        return self.inner.calls(plain(state))

    def search_calls(self, state: Hashable, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        return self.inner.search_calls(plain(state), thorough)

    def coarse_calls(self, state: Hashable) -> Sequence[Call]:
        return self.inner.coarse_calls(plain(state))

    def hold(self, state: Hashable) -> Call:
        return self.inner.hold(plain(state))

    def scenario_day(self, state: Hashable) -> int | None:
        return self.inner.scenario_day(plain(state))

    def curtailed_mwh(self, states: Sequence[Hashable]) -> Sequence[float] | None:
        return self.inner.curtailed_mwh([*map(plain, states)])

    def shed_mwh(self, states: Sequence[Hashable]) -> Sequence[float] | None:
        return self.inner.shed_mwh([*map(plain, states)])

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return self.inner.sample(rng, split)

    def diagram(self, state: Hashable) -> Diagram | None:
        return self.inner.diagram(plain(state))

    def changes(self, before: Hashable, after: Hashable) -> Sequence[Change]:
        return self.inner.changes(plain(before), plain(after))

    def readings(self, state: Hashable, elements: Sequence[str]) -> Mapping[str, str]:
        orders = {f"{ORDER}/{number}": order for number, order in enumerate(orders_of(state), 1)}
        found = dict(self.inner.readings(plain(state), [element for element in elements if element not in orders]))
        for element in (element for element in elements if element in orders):
            is_met = element not in self.read([state])[0].severity
            found[element] = f"{'met' if is_met else 'not met'}, {orders[element].text}"
        return found

    def inspect(self, state: Hashable) -> Inspection:
        return self.inner.inspect(plain(state))

    def _excess(self, form: Form, states: Sequence[UnderOrders]) -> Any:
        if form.kind != "lock":
            return self.enforcer.excess(form, [state.state for state in states])

        def moved(state: UnderOrders) -> float:
            held = {name: value for name, value in state.moved_from if name in form.settings}
            now = self.enforcer.settings(state.state, [*held]) if held else []
            return sum(map(self.enforcer.displacement, held, held.values(), now))

        return np.array([*map(moved, states)], float)

    def keeping(self, state: UnderOrders, calls: Sequence[Call]) -> list[tuple[Call, ViolationState]]:
        """Those of some legal calls that break no order, each with what it leads to."""
        before, *afters = self.read([state, *(self.apply(state, call) for call in calls)])
        steps = ((call, verify(call, before, before, after)) for call, after in zip(calls, afters, strict=True))
        return [(call, step.after) for call, step in steps if step.after.complete and not breaks_order(step)]

    def _kept(self, state: UnderOrders, calls: Sequence[Call]) -> list[Call]:
        """Those calls that break no order. Failing that, the listed call that leaves the least violation."""
        if kept := self.keeping(state, calls):
            return [call for call, _ in kept]
        listed = [self.hold(state), *(call for calls in self.search_calls(state).values() for call in calls)]
        return [min(self.keeping(state, listed), key=lambda pair: pair[1].penalty or 0.0)[0]]


def without_orders(
    inner: Domain[Any], states: Sequence[Any], readings: Sequence[ViolationState]
) -> list[ViolationState]:
    """The readings of the inner domain's own states. A level or a penalty alone could betray a form."""
    return inner.read(states) if any(ORDER in reading.margins for reading in readings) else [*readings]


def _joined(reading: ViolationState, excess: Mapping[str, float]) -> ViolationState:
    """A broken order comes first, so that it is the reason that a refusal gives."""
    broken = {element: sigma for element, sigma in excess.items() if sigma > 0}
    total, level = sum(broken.values()), reading.level
    if broken and level is not Level.CRITICAL:
        level = Level.CRITICAL if max(broken.values()) > CRITICAL_PERCENT else Level.VIOLATION
    return ViolationState(
        {**broken, **reading.severity},
        level,
        {**reading.margins, ORDER: float(not broken)},
        (reading.penalty or 0.0) + total,
        reading.normalized + total / 100,
        _union(reading.measured, tuple(excess)),
        reading.cost,
    )


@lru_cache(maxsize=256)  # the verifier is quicker where two states have the very same set
def _union(measured: frozenset[str], orders: tuple[str, ...]) -> frozenset[str]:
    return measured.union(orders)
