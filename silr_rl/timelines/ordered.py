"""Any timeline, with orders that come into force and end as the ticks pass."""

import random
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array
from silr_rl.domains.orders.domain import KEYS, Ordered, UnderOrders, plain, texts_of, without_orders
from silr_rl.domains.orders.forms import Order, dump_order
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import with_orders
from silr_rl.errors import located
from silr_rl.timelines.base import HOLD, Moment, Stretch, Timeline, inner_states
from silr_rl.timelines.power import PowerTimeline
from silr_rl.verifier import Call, ViolationState, join_calls


class OrderedTimeline(Timeline):
    """
    Args:
        own: by its id, the orders of an episode that has its own. Any other has those of the network's description.
        added: to those of every episode.
    """

    inner: Ordered

    def __init__(self, base: Timeline, own: Mapping[str, Sequence[Order]], added: Sequence[Any]) -> None:
        super().__init__(with_orders(base.inner), base.foresight)
        self.base, self._own, self._added = base, own, added
        shared = ("instructions", "tools", "shorthands", "known_names", "ticks_per_day", "held_out", "seeded")
        for name in (*shared, "has_batteries", "name"):
            setattr(self, name, getattr(base, name))

    def stretches(self, split: str | None, count: int | None, seed: int) -> list[Stretch]:
        return [*map(self.with_orders, self.base.stretches(split, count, seed))]

    def with_orders(self, stretch: Stretch) -> Stretch:
        """One of the base timeline's episodes."""
        with located("--orders"):  # alone, so that an error has the number of its item in that file
            self.inner.with_orders(stretch.start.state, {"orders": self._added})
        own = map(dump_order, self._own[stretch.id]) if stretch.id in self._own else self.base.inner.standing_orders
        state = self.inner.with_orders(stretch.start.state, {"orders": [*own, *self._added]})
        return stretch._replace(start=_carrying(state, stretch.start))

    def happen(self, moment: Moment) -> Moment:
        return _carrying(moment.state, self.base.happen(bare(moment)))

    def follow(self, happened: Sequence[Moment]) -> list[Moment]:
        return [*map(_carrying, inner_states(happened), self.base.follow([*map(bare, happened)]))]

    def under_row(self, moment: Moment, row: Array) -> Moment:
        return _carrying(moment.state, base_of(self).under_row(bare(moment), row))

    def held(self, moment: Moment, ticks: int) -> Moment:
        return _carrying(moment.state, base_of(self).held(bare(moment), ticks))

    def anywhere(self, stretch: Stretch, rng: random.Random) -> Moment:
        return _carrying(stretch.start.state, self.base.anywhere(stretch._replace(start=bare(stretch.start)), rng))

    def record(self, happened: Moment) -> dict[str, Any]:
        return self.base.record(bare(happened))

    def operations(self, happened: Moment) -> dict[str, int]:
        return self.base.operations(bare(happened))

    def briefing(self, state: Moment) -> Briefing:
        if not isinstance(self.base, PowerTimeline):
            return super().briefing(state)
        return self.base.briefing(bare(state), tuple(texts_of(state.state)))

    def charge(self, state: Any) -> dict[str, float]:
        return self.base.charge(plain(state))

    def own_measures(self, stretch: Stretch, records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        return self.base.own_measures(stretch._replace(start=bare(stretch.start)), records)

    def rule(self, moment: Moment) -> Call:
        state = moment.state
        if not isinstance(state, UnderOrders) or not state.forms:
            return self.base.rule(bare(moment))
        if (obeying := self.inner.enforcer.obeying(state.forms)) and not self.inner.amends(state):
            if (call := self.over(obeying).rule(bare(moment))) == HOLD:
                return HOLD
            if kept := self.inner.keeping(state, call.parts):
                return join_calls([part for part, _ in kept])
        return super().rule(moment)

    def opf(self, state: Moment) -> Sequence[Call]:
        has_forms = isinstance(state.state, UnderOrders) and state.state.forms
        return super().opf(state) if has_forms else self.base.opf(bare(state))

    def over(self, domain: Domain[Any]) -> Timeline:
        """The base timeline, on a domain whose baselines keep within some orders."""
        restricted = copy(self.base)
        restricted.inner = domain
        return restricted

    def load(self, fields: Mapping[str, Any]) -> Moment:
        moment = self.base.load({key: value for key, value in fields.items() if key not in KEYS})
        return _carrying(self.inner.with_orders(moment.state, {"orders": [], **fields}), moment)

    def dump(self, state: Moment) -> dict[str, Any]:
        return self.base.dump(bare(state)) | self.inner.dump_orders(state.state)

    def apply(self, state: Moment, call: Call) -> Moment:
        reached = self.base.apply(bare(state), call)
        return reached._replace(state=self.inner.reaching(state.state, reached.state))

    def read(self, states: Sequence[Moment]) -> list[ViolationState]:
        return self.inner.judged(inner_states(states), self.base.read([*map(bare, states)]))

    def calls(self, state: Moment) -> Mapping[str, Sequence[Call]]:
        return self.base.calls(bare(state))

    def describe(self, state: Moment, violations: ViolationState) -> str:
        [found] = without_orders(self.base, [bare(state)], [violations])
        return "\n".join([self.base.describe(bare(state), found), *self.inner.messages(state.state)])

    def features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        return self.base.features(own := [*map(bare, states)], without_orders(self.base, own, readings))

    def lasting_features(self, states: Sequence[Moment], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        return self.base.lasting_features(own := [*map(bare, states)], without_orders(self.base, own, readings))


def bare(moment: Moment) -> Moment:
    """As the base timeline knows it."""
    return moment._replace(state=plain(moment.state))


def base_of(timeline: Any) -> Any:
    return timeline.base if isinstance(timeline, OrderedTimeline) else timeline


def _carrying(earlier: Any, moment: Moment) -> Moment:
    """With the orders of an earlier state. A lock that has ended forgets what was moved."""
    if not isinstance(earlier, UnderOrders):
        return moment
    state = earlier._replace(state=moment.state, tick=moment.tick)
    moved = tuple(pair for pair in state.moved_from if pair[0] in state.locked)
    return moment._replace(state=state._replace(moved_from=moved))
