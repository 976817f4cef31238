"""Obligations, and the two ways of tying a score to them: GATE releases none, and DOCK drops the terminal value."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from silr_rl.errors import USER_FAULTS, InputError, brief, gist, unknown
from silr_rl.plans.fold import fold
from silr_rl.plans.reference import Reference
from silr_rl.plans.routes import Route, State, Transition, Value, differences, name_of, same, spell
from silr_rl.runtime.imports import import_named

Mode = Literal["raw", "gate", "dock"]
# Is given a transition and its two states. None or True discharges it; False, or a text for the author, does not.
Predicate = Callable[[Transition, State, State], bool | str | None]
Uncovered = dict[str, Any]

MIN_QUOTE_WORDS = 3


def undischarged(transition: Transition, k: int, obligation: str, advice: str, name: str | None = None) -> Uncovered:
    ends = {"transition": k, "from": transition.source, "to": transition.target}
    return {**ends, "obligation": obligation, "field": name, "message": f"{name_of(transition, k)}: {advice}"}


class Ruling(NamedTuple):
    """`raw` is the fold after any floors, which GATE may refuse to release."""

    raw: float
    docked: float
    uncovered: list[Uncovered]

    def score(self, mode: Mode) -> float | None:
        return self.raw if mode == "raw" or not self.uncovered else self.docked if mode == "dock" else None


@dataclass(frozen=True)
class Obligations:
    """`packet` turns grounding on, and `floors` the cost floors. `further` checks a route as a whole."""

    immaterial: frozenset[str] = frozenset()
    predicates: Sequence[Predicate] = ()
    packet: Sequence[str] | None = None
    floors: Reference | None = None
    further: Callable[[Route], Iterable[Uncovered]] | None = None

    def rule(self, route: Route) -> Ruling:
        uncovered = [found for k, each in enumerate(route.transitions) for found in self._check(route, each, k)]
        uncovered += self.further(route) if self.further else ()
        priced = self.floors.floored(route, self.immaterial) if self.floors else route
        # Docking must never help, as it would if the terminal value were negative.
        return Ruling(fold(priced), fold(replace(priced, terminal_value=min(0.0, route.terminal_value))), uncovered)

    def require_fields_in(self, routes: Iterable[Route]) -> None:
        """An immaterial field that no route has is a slip. Only the user names them, and never a route itself."""
        if self.immaterial and (fields := {name for r in routes for state in r.states.values() for name in state}):
            for name in sorted(self.immaterial - fields):
                raise InputError(f"--immaterial has no effect: {unknown('field', name, fields)}")

    def unpaid(self, route: Route, transition: Transition) -> dict[str, tuple[Value, Value]]:
        return {
            name: (before, after)
            for name, (before, after) in route.deltas(transition).items()
            if name not in self.immaterial
            and not (name in transition.delivers and same(transition.delivers[name], after))
        }

    def _check(self, route: Route, transition: Transition, k: int) -> Iterator[Uncovered]:
        for name, (before, after) in self.unpaid(route, transition).items():
            other = f" (it delivers {spell(transition.delivers[name])})" if name in transition.delivers else ""
            advice = (
                f"{name} goes from {spell(before)} to {spell(after)}, and no work here delivers that{other}."
                " Add a transition that does, or do that work here and list it under `delivers`"
            )
            yield {**undischarged(transition, k, "coverage", advice, name), "before": before, "after": after}
        if self.packet is not None and not _is_quoted(transition.quote, self.packet):
            advice = f"give a `quote` of {MIN_QUOTE_WORDS} words or more that occurs in the evidence"
            yield undischarged(transition, k, "grounding", advice)
        for predicate in self.predicates:
            name = getattr(predicate, "__name__", "predicate")
            if objection := _objection(predicate, name, route, transition, k):
                yield undischarged(transition, k, name, objection)


def read_obligations(immaterial: str | Iterable[str], predicates: str | Iterable[str | Predicate] = ()) -> Obligations:
    """A predicate is a function, `file.py:function` or `module:function`."""
    fields = [immaterial] if isinstance(immaterial, str) else immaterial
    listed = [predicates] if isinstance(predicates, str) or callable(predicates) else predicates
    names = frozenset(name.strip().lower() for each in fields for name in each.split(","))
    return Obligations(names, [given if callable(given) else _import_predicate(given) for given in listed])


def packet_of(carried: Mapping[str, Any]) -> list[str]:
    evidence = carried.get("evidence")
    if not evidence or not isinstance(evidence, str | list):
        raise InputError("grounding needs an evidence packet: the route's `evidence`, as text or a list of texts")
    return [evidence] if isinstance(evidence, str) else [str(passage) for passage in evidence]


def seam_skips(route: Route, reference: Route) -> list[dict[str, Any]]:
    """Where the route takes fewer transitions than the reference between two states that both have.

    States match by name, and the two ends always do. No field and no `delivers` is read, so forging them is no help.
    """
    mine, theirs = route.chain, reference.chain
    places = {name: place for place, name in enumerate(theirs[1:-1], 1)}
    anchors = [(0, 0)]
    for place, name in enumerate(mine[1:-1], 1):
        if places.get(name, 0) > anchors[-1][1]:
            anchors.append((place, places[name]))
    return [
        {"from": mine[a], "to": mine[b], "skipped": [name for name in theirs[i + 1 : j] if name != mine[b]]}
        for (a, i), (b, j) in pairwise([*anchors, (len(mine) - 1, len(theirs) - 1)])
        if b - a < j - i
    ]


def moved_ends(reference: Route, route: Route) -> Iterator[Uncovered]:
    """Claiming more at the start, or less at the end for the same worth, leaves work out with nothing uncovered."""
    for k, end, which in ((0, 0, "first"), (len(route.transitions) - 1, -1, "last")):
        for name, (theirs, _) in differences(*(r.states[r.chain[end]] for r in (reference, route))).items():
            advice = f"{name} must be {spell(theirs)} in the {which} state, as in the reference"
            yield undischarged(route.transitions[k], k, "ends", advice, name)
    if route.terminal_value > reference.terminal_value:
        advice = f"the terminal value must be at most {reference.terminal_value:g}, as in the reference"
        yield undischarged(route.transitions[-1], len(route.transitions) - 1, "ends", advice)


def _is_quoted(quote: str | None, packet: Sequence[str]) -> bool:
    """A real quotation does not show that the work in `delivers` is done."""
    words = (quote or "").lower().split()
    pattern = re.compile(r"(?<!\w)" + r"\s+".join(map(re.escape, words)) + r"(?!\w)")
    return len(words) >= MIN_QUOTE_WORDS and any(pattern.search(passage.lower()) for passage in packet)


def _objection(predicate: Predicate, name: str, route: Route, transition: Transition, k: int) -> str | None:
    arguments = deepcopy((transition, route.states[transition.source], route.states[transition.target]))
    try:
        verdict: object = predicate(*arguments)
    except USER_FAULTS as error:
        raise InputError(f"{name_of(transition, k)}: the predicate {name} raised {gist(error)}") from error
    if isinstance(verdict, str):
        return verdict or f"it fails {name}"
    return None if verdict is None or verdict else f"it fails {name}"


def _import_predicate(spec: str) -> Predicate:
    source, colon, name = spec.strip().rpartition(":")
    if not colon:
        raise InputError(f"a predicate is named as file.py:function, not {brief(spec)}")
    predicate: Predicate = import_named("a predicate", source, name, "function", callable)
    return predicate
