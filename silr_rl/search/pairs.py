"""Pairs of scenarios: one state under an order that forbids its best plan, and under a harmless note on that device."""

import math
import random
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import accumulate, compress, pairwise
from typing import Any

from silr_rl.domains.orders.domain import Ordered
from silr_rl.domains.orders.drawing import Subject, draw_orders, whole_kind
from silr_rl.domains.orders.forms import Form
from silr_rl.domains.orders.wordings import forms_worded
from silr_rl.domains.power.levers import Device
from silr_rl.domains.registry import with_orders
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import MAX_STEPS
from silr_rl.errors import InputError
from silr_rl.search.planner import find_recovery
from silr_rl.verifier import Call, InvalidCall

_WHOLE_KIND, _OTHER_FORM, _SECOND_DEVICE = 0.08, 0.4, 0.3
_DEVICES_TRIED = 3

Orders = list[dict[str, Any]]


def draw_pair(domain: Any, state: Hashable, wordings: str, rng: random.Random) -> tuple[Orders, Orders] | None:
    """The `orders` of the two scenarios, or None. `wordings` is the split that the texts come from.

    The order is on the device that the best plan would miss most, among those that some other plan can do without.
    """
    ordered = with_orders(domain)
    if not (plan := best_plan(ordered, state)):
        return None
    devices = ordered.enforcer.devices(state)
    used, reached = _missed(ordered, state, plan, devices), reduce(ordered.apply, plan, state)
    for device in sorted(filter(used.get, used), key=lambda device: -used[device])[:_DEVICES_TRIED]:
        subject = _subject(ordered, device, (state, reached), wordings, rng)
        subjects = {subject: True}
        if rng.random() < _SECOND_DEVICE and (others := [other for other in devices if other not in subject.devices]):
            # It is bound only where the best plan does without it, so that the note stays harmless.
            other = rng.choice(others)
            subjects = dict(
                rng.sample([(subject, True), (Subject((other,)), other not in used and rng.random() < 0.7)], 2)
            )
        seed = rng.random()
        order, note = (draw_orders({**subjects, subject: binds}, devices, wordings, seed) for binds in (True, False))
        bound = ordered.with_orders(state, {"orders": order})
        if _left(ordered, bound, plan) and best_plan(ordered, bound):
            return order, note
    return None


def best_plan(domain: Ordered, state: Hashable) -> Sequence[Call]:
    """The calls of a recovery by `opf` or, in a domain without one, by the planner. There are none if it fails."""
    [found] = domain.read([state])
    if found.recovered or not found.complete:
        return []
    if "opf" in domain.baselines:
        return calls if len(calls := domain.opf(state)) <= MAX_STEPS and _left(domain, state, calls) == 0 else []
    return [
        made.step.call for made in find_recovery(Situation("", domain, state, found, found)) or () if made.step.call
    ]


def _left(domain: Ordered, state: Hashable, calls: Sequence[Call]) -> float:
    """The violations after these calls, as shares of their limits."""
    try:
        [found] = domain.read([reduce(domain.apply, calls, state)])
    except InvalidCall:  # a switching may rest on another
        return math.inf
    return found.normalized if found.complete else math.inf


def _missed(domain: Ordered, state: Hashable, plan: Sequence[Call], devices: Sequence[Device]) -> dict[Device, float]:
    """For each device that the plan moves, what the plan would leave without it."""
    path, left = [*accumulate(plan, domain.apply, initial=state)], {}
    for device, settings in _settings(domain, state, devices):
        stays = [a == b for a, b in pairwise(domain.enforcer.settings(each, settings) for each in path)]
        if not all(stays):
            left[device] = _left(domain, state, [*compress(plan, stays)])
    return left


def _settings(domain: Ordered, state: Hashable, devices: Sequence[Device]) -> Iterator[tuple[Device, Sequence[str]]]:
    for device in devices:
        try:
            yield device, domain.enforcer.resolved(Form("lock", device.name), state).settings
        except InputError:  # an actuator that has no field of its own
            continue


def _subject(domain: Ordered, device: Device, path: Sequence[Hashable], wordings: str, rng: random.Random) -> Subject:
    way, form = rng.random(), domain.enforcer.against(device, path[0], path[-1], rng)
    if way < _OTHER_FORM and form and form.kind in forms_worded(wordings):
        return Subject((device,), form)
    # The held-out wordings are all in the singular.
    if way > 1 - _WHOLE_KIND and wordings == "train":
        return whole_kind(device, domain.enforcer.devices(path[0]))
    return Subject((device,))
