"""The edits that an optimiser may make to a route. None states a number, and none moves the route's two ends."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from silr_rl.plans.fold import interior, splice
from silr_rl.plans.routes import Route, State, Transition, Value, spell


class Edit(NamedTuple):
    verb: str
    at: int

    def __str__(self) -> str:
        return f"{self.verb} {self.at}"

    @property
    def shortens(self) -> bool:
        return self.verb in ("merge", "remove")


def merge(route: Route, k: int) -> Route:
    """Transition k − 1 takes on k's work, and keeps its own numbers until someone prices it."""
    first, second = route.transitions[k - 1 : k + 1]
    both = replace(first, work=f"{first.work} and {second.work}", delivers={**first.delivers, **second.delivers})
    return splice(_replaced(route, k - 1, k, both), k)


def swap(route: Route, k: int) -> Route | None:
    first, second = route.transitions[k - 1 : k + 1]
    if route.deltas(first).keys() & route.deltas(second).keys():
        return None
    route, between = _with_state(route, {**route.states[first.source], **_claimed(route, second)})
    swapped = replace(second, source=first.source, target=between), replace(first, source=between, target=second.target)
    return _replaced(route, k - 1, k + 1, *swapped)


def split(route: Route, k: int) -> Route | None:
    """A transition of its own for the last of several changes."""
    whole = route.transitions[k]
    if len(claimed := _claimed(route, whole)) < 2:
        return None
    last = dict([claimed.popitem()])
    route, between = _with_state(route, {**route.states[whole.source], **claimed})
    first = replace(whole, target=between, delivers={n: v for n, v in whole.delivers.items() if n not in last})
    return _replaced(route, k, k + 1, first, replace(whole, source=between, work=f"get {_listed(last)}", delivers=last))


def restate(route: Route, k: int) -> Route:
    """Transition k delivers whatever its states differ in."""
    return _replaced(route, k, k + 1, replace(route.transitions[k], delivers=_claimed(route, route.transitions[k])))


def revisions(route: Route) -> dict[Edit, Route]:
    """Every edit that changes something."""
    every = range(len(route.transitions))
    edits: Mapping[str, tuple[Callable[[Route, int], Route | None], range]] = {
        "remove": (splice, interior(route)),
        "merge": (merge, every[1:]),
        "swap": (swap, every[1:]),
        "split": (split, every),
        "restate": (restate, every),
    }
    made = {Edit(verb, k): edit(route, k) for verb, (edit, places) in edits.items() for k in places}
    return {key: new for key, new in made.items() if new and new.transitions != route.transitions}


def outline(route: Route) -> str:
    """A route as a model reads it."""
    lines = [f"Start: {_listed(route.states[route.chain[0]])}"]
    for k, transition in enumerate(route.transitions):
        lines.append(f"{k}. {edge(transition)}; p {transition.p:.2g}, cost {transition.cost:.4g}")
    return "\n".join([*lines, f"Goal, worth {route.terminal_value:.4g}: {_listed(route.states[route.chain[-1]])}"])


def edge(transition: Transition) -> str:
    delivers = _listed(transition.delivers) or "nothing"
    return f"{transition.source} -> {transition.target}: {transition.work} (delivers {delivers})"


def _listed(state: State) -> str:
    return ", ".join(f"{name}={value if isinstance(value, str) else spell(value)}" for name, value in state.items())


def _claimed(route: Route, transition: Transition) -> dict[str, Value]:
    return {name: after for name, (_, after) in route.deltas(transition).items()}


def _replaced(route: Route, start: int, stop: int, *new: Transition) -> Route:
    return replace(route, transitions=(*route.transitions[:start], *new, *route.transitions[stop:]))


def _with_state(route: Route, state: State) -> tuple[Route, str]:
    name = next(name for number in count(1) if (name := f"new{number}") not in route.states)
    return replace(route, states={**route.states, name: state}), name
