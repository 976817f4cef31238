"""Which operations of switches keep every bus supplied.

A switch is a lever that stands at 1 when closed and at 0 when open. It has no reach of its own, since whether it may
move depends on the others. It moves in a switching: one switch closes, one opens, or both at once, which is a transfer.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product

from scipy.cluster.hierarchy import DisjointSet

from silr_rl.errors import listing

# Switches go by the places of their levers.
Closed = frozenset[int]
Switching = Mapping[int, float]
Link = Sequence[Hashable]


def after(closed: Closed, switching: Switching) -> Closed:
    return closed.difference(switching).union(n for n, value in switching.items() if value)


class Switchgear:
    """A network as a graph. All that `fixed` links join is one part, and so are all slacks, since they share a supply.

    Args:
        switches: the two nodes of each one that is in service. A node is a bus, or any point between buses.
        radial: whether no switch may close a loop.
    """

    def __init__(
        self,
        fixed: Iterable[Link],
        switches: Mapping[int, Link],
        buses: Sequence[int],
        slacks: Sequence[int],
        radial: bool,
    ) -> None:
        links = [*fixed, *((slacks[0], slack) for slack in slacks)]
        parts = DisjointSet([*buses, *(node for link in (*links, *switches.values()) for node in link)])
        for link in links:
            parts.merge(*link)
        self._supply, self._radial, self._part_of = parts[slacks[0]], radial, {bus: parts[bus] for bus in buses}
        self._ends = {n: (parts[start], parts[end]) for n, (start, end) in switches.items()}
        self._leaving = defaultdict[Hashable, list[tuple[int, Hashable]]](list)
        for n, (start, end) in self._ends.items():
            self._leaving[start].append((n, end))
            self._leaving[end].append((n, start))
        self.refusal, self.switchings = lru_cache(4096)(self._refusal), lru_cache(256)(self._switchings)

    def unsupplied(self, closed: Closed) -> list[int]:
        fed = self._feeds(closed)
        return [bus for bus, part in self._part_of.items() if part not in fed]

    def route(self, closed: Closed, goal: Closed) -> list[Switching]:
        """Legal switchings that lead to the goal in this order, with no switch moved twice."""
        closing, opening = [{n: 1.0} for n in sorted(goal - closed)], [{n: 0.0} for n in sorted(closed - goal)]
        for switching in (*(close | open_ for close, open_ in product(closing, opening)), *closing, *opening):
            if not self.refusal(closed, reached := after(closed, switching)):
                return [switching, *self.route(reached, goal)]
        return []

    def _refusal(self, closed: Closed, reached: Closed) -> str:
        """Why the switches may not go from one state to the other, if they may not."""
        if (closed ^ reached) - self._ends.keys():
            return "the branch of that switch is out of service"
        if dark := self.unsupplied(reached):
            return f"it would leave bus {listing(dark, 5)} without supply"
        if self._radial and any({*self._ends[n]} <= self._feeds(reached - {n}).keys() for n in reached - closed):
            return "it would close a loop, and this network must stay radial; a transfer opens a switch in that loop"
        return ""

    def _switchings(self, closed: Closed) -> list[Switching]:
        """All legal ones, but for opening the second end of a line that is open already."""
        feeds = self._feeds(closed)

        def path(part: Hashable) -> set[int]:
            found = set()
            while feed := feeds[part]:
                n, part = feed
                found.add(n)
            return found

        # The loop that a switch makes with those that carry the supply. That of one among them is only itself.
        loops = {n: path(a) ^ path(b) for n, (a, b) in self._ends.items() if a in feeds and b in feeds}
        meshed = {other for n in closed & loops.keys() if n not in loops[n] for other in (n, *loops[n])}
        candidates = [{n: 0.0} for n in sorted(meshed)]
        for n in sorted(self._ends.keys() - closed):
            candidates += [{n: 1.0}, *({n: 1.0, other: 0.0} for other in sorted(loops.get(n, ())))]
        return [switching for switching in candidates if not self.refusal(closed, after(closed, switching))]

    def _feeds(self, closed: Closed) -> dict[Hashable, tuple[int, Hashable] | None]:
        """For each part that is supplied, a switch through which it is, and the part before that."""
        feeds: dict[Hashable, tuple[int, Hashable] | None] = {self._supply: None}
        for part in (reached := [self._supply]):
            for n, beyond in self._leaving[part]:
                if n in closed and beyond not in feeds:
                    feeds[beyond] = n, part
                    reached.append(beyond)
        return feeds
