"""The structured gate's verdict on every listed call of a state, worked out in tables, for search to choose among.

It is several times as fast as verifying each. Search still verifies the calls that it follows.
"""

from collections.abc import Hashable, Iterator
from itertools import compress
from typing import Any, cast

import numpy as np

from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.variants import Variants, keys_of
from silr_rl.domains.situations import Situation
from silr_rl.verifier import Call
from silr_rl.verifier.verdicts import ALPHA, EPSILON

_PASS = 50_000  # readings at a time, which bounds the memory on a large network

# An admitted call, the penalty after it, whether it recovers, and a key for the state that it leads to.
Admitted = tuple[Call, float, bool, Hashable]


def screen(here: Situation, thorough: bool) -> Iterator[list[Admitted]]:
    """For each actuator, those of its calls that are admitted. The domain is a `PowerDomain`."""
    domain, state, found = cast(PowerDomain, here.domain), cast(Any, here.state), here.violations
    listed, levers = domain.search_calls(state, thorough), {lever.name: n for n, lever in enumerate(domain.levers)}
    ends = np.cumsum([0, *map(len, listed.values())]).tolist()
    table = np.array([state.set_points], float).repeat(ends[-1], axis=0)
    for (name, calls), first, end in zip(listed.items(), ends, ends[1:], strict=False):
        if name in levers:
            table[first:end, levers[name]] = domain.levers[levers[name]].listed[: len(calls)]
        else:  # a switching
            table[first] = domain.apply(state, calls[0]).set_points
    before = np.array([found.severity.get(element, 0.0) for element in domain.elements])
    allowed = np.where(before > 0, np.maximum(ALPHA * before, before + EPSILON), 0)
    size, judged = max(1, _PASS // len(before)), list[tuple[float, bool, Hashable]]()
    admitted: list[bool] = []
    for part in (table[first : first + size] for first in range(0, len(table), size)):
        severity, penalty = domain.severities(Variants(state, part))
        admitted += ((severity <= allowed).all(axis=1) & np.isfinite(penalty)).tolist()
        judged += zip(penalty.tolist(), (severity.sum(axis=1) == 0).tolist(), keys_of(part), strict=True)
    for calls, first, end in zip(listed.values(), ends, ends[1:], strict=False):
        yield [
            (call, *rest) for call, rest in compress(zip(calls, judged[first:end], strict=True), admitted[first:end])
        ]
