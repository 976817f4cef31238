"""Checks of the rules that the package relies on in a domain, on random walks from its start states."""

import json
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from traceback import extract_tb
from typing import Any

from silr_rl.domains.guard import Guarded
from silr_rl.domains.orders.domain import plain
from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import get_domain, with_orders
from silr_rl.domains.suites import OWN_KEYS, load_suite
from silr_rl.env.parsing import format_call, parse_call
from silr_rl.errors import USER_FAULTS, InputError, brief, gist, listing, require_positive
from silr_rl.runtime.progress import with_progress
from silr_rl.store.reading import fold_keys
from silr_rl.store.records import FORMAT
from silr_rl.verifier import Call, InvalidCall, ViolationState

CHECKS = ("deterministic", "immutable", "json", "readings", "calls", "baselines", "views")
WALK_STEPS = 3
SHADOWS = 6

# A check's name, and what is wrong.
Finding = tuple[str, str]


def check_domain(
    domain: str | None = None, suite: str | Path | None = None, *, states: int = 20, seed: int = 0
) -> dict[str, Any]:
    """What `silr check-domain --json` prints: for each check, None or the first problem found.

    Args:
        domain: a built-in name, an entry point, `file.py:Class` or `module:Class`; by default the suite's.
        suite: scenarios to start from; by default the domain's `sample` draws them.
        states: how many start states to walk from.
        seed: for the states and the calls tried.
    """
    require_positive(states=states)
    if domain:
        get_domain(domain)  # named by the user, so the suite may name it too
    loaded = None if suite is None else load_suite(suite)
    target = get_domain(domain) if domain else loaded.sole_domain("check-domain") if loaded else None
    if target is None:
        raise InputError("name a domain, as in file.py:Class, or give --suite")
    target = with_orders(target).inner  # it is the domain that is checked, and not the orders
    given = [plain(each.state) for each in loaded.scenarios if each.domain.name == target.name] if loaded else []
    if loaded and not given:
        raise InputError(f"{suite} holds no scenario of {target.name}")
    checker, rng = _Checker(target), random.Random(seed)
    starts = given[:states] or checker.sample(states, seed)
    checker.across(starts)
    for start in with_progress("checking, state", starts):
        checker.walk(start, rng)
    if not (checker.moved or checker.problems):
        checker.problems["calls"] = "no call that was tried changes the state; `apply` must return the new one"
    if not checker.problems:  # the optional parts rest on the others, whose faults they would repeat
        checker.optional_parts(starts)
    return {
        "format": FORMAT,
        "domain": target.name,
        "states": checker.visited,
        "ok": not checker.problems,
        "problems": {check: checker.problems.get(check) for check in CHECKS},
    }


class _Checker:
    """Calls the user's own methods, since the guard would turn what they raise into verdicts."""

    def __init__(self, domain: Domain[Any]) -> None:
        self._as_used = domain  # behind its guard, if it has one
        self._guard = domain if isinstance(domain, Guarded) else None
        self._domain = self._guard.inner if self._guard else domain
        self.problems: dict[str, str] = {}
        self.visited, self.moved = 0, False
        self._sampled: list[dict[str, Any]] = []

    def sample(self, count: int, seed: int) -> list[Hashable]:
        starts = []
        for number in range(count):
            try:
                fields, again = (self._domain.sample(random.Random(f"{seed}/{number}"), "train") for _ in range(2))
                starts.append(self._domain.load(fields))
            except InputError:
                raise
            except USER_FAULTS as error:
                raise InputError(f"no start state: `sample` or `load` raised {gist(error)}") from error
            self._sampled.append(fields)
            if fields != again:
                self.problems.setdefault("deterministic", "`sample` differs under one seed; draw only from `rng`")
        return starts

    def across(self, starts: Sequence[Hashable]) -> None:
        self._run("readings", starts[0], self._independent, starts)
        self._run("calls", starts[0], self._same_order, starts)

    def optional_parts(self, starts: Sequence[Hashable]) -> None:
        for start in starts:
            self._run("baselines", start, self._baselines)
            self._run("views", start, self._views, starts[0])

    def walk(self, state: Hashable, rng: random.Random) -> None:
        for _ in range(WALK_STEPS):
            self.visited += 1
            calls: list[Call] = []
            shadows: list[Hashable] = []
            self._run("calls", state, self._list_calls, rng, calls)
            self._run("json", state, self._survives_json)
            self._run("readings", state, self._repeats)
            self._run("calls", state, self._shadows, calls, shadows)
            self._run("readings", state, self._readings, calls, shadows)
            if not shadows:
                return
            state = rng.choice(shadows)

    def _run(self, check: str, state: Hashable, look: Callable[..., Iterator[Finding]], *arguments: Any) -> None:
        """An exception counts against the check that met it. No method may change the state, whatever it is asked."""
        before, place = _snapshot(state), f" (at {brief(state, 200)})"
        try:
            for name, problem in look(state, *arguments):
                self.problems.setdefault(name, problem + place)
        except InputError as error:  # the guard's findings
            self.problems.setdefault(check, f"{error}{place}")
        except USER_FAULTS as error:
            self.problems.setdefault(check, f"{_origin(error)} raised {gist(error)}{place}")
        if _snapshot(state) != before:
            self.problems.setdefault("immutable", f"a method changed the state that it was given{place}")

    def _independent(self, _: Hashable, starts: Sequence[Hashable]) -> Iterator[Finding]:
        """A scenario must read the same after others were loaded, and in a batch with them."""
        if not self._is_steady(starts[0]):
            return
        fresh = [self._read(self._domain.load(fields)) for fields in self._sampled]
        alone = [self._read(state) for state in starts]
        if not all(map(_alike, fresh, alone)):
            yield "immutable", "loading one scenario changes another's readings; keep its values in the state"
        yield from self._in_a_batch(starts, alone)

    def _in_a_batch(self, states: Sequence[Hashable], alone: Sequence[ViolationState]) -> Iterator[Finding]:
        if len(together := self._domain.read(states)) != len(states):
            yield "readings", f"`read` gives {len(together)} results for {len(states)} states"
        elif not all(map(_alike, alone, together)):
            yield "deterministic", "`read` gives a state other readings in a batch than alone"

    def _same_order(self, _: Hashable, starts: Sequence[Hashable]) -> Iterator[Finding]:
        seen: dict[tuple[str, int], Call] = {}
        for state in starts:
            for actuator, calls in self._as_used.calls(state).items():
                if any(seen.setdefault((actuator, place), call) != call for place, call in enumerate(calls)):
                    yield "calls", f"the calls of {actuator} change places between states; a list may only end sooner"

    def _is_steady(self, state: Hashable) -> bool:
        return self._read(state) == self._read(state)

    def _list_calls(self, state: Hashable, rng: random.Random, chosen: list[Call]) -> Iterator[Finding]:
        domain = self._domain
        listed = [call for calls in self._as_used.calls(state).values() for call in calls]
        if listed != [call for calls in domain.calls(state).values() for call in calls]:
            yield "deterministic", "`calls` differs when asked again"
        if not listed:
            yield "calls", "`calls` lists no call"
        chosen += [*rng.sample(listed, min(SHADOWS, len(listed))), domain.hold(state)]
        for call in [*listed, *domain.coarse_calls(state), domain.hold(state)]:
            for text in (format_call(call, domain.shorthands), format_call(call, {})):
                try:
                    if (parsed := parse_call(text, domain)) != call:
                        yield "calls", f"{brief(call, 200)} is written as {text} and read back as {brief(parsed, 200)}"
                    if self._guard:
                        self._guard.check_call(parsed)
                except InvalidCall as error:
                    yield "calls", f"the listed call {text} is refused: {error}"

    def _survives_json(self, state: Hashable) -> Iterator[Finding]:
        try:
            hash(state)
        except TypeError:
            yield "immutable", "a state must be hashable, so build it from tuples and not from lists or dictionaries"
        fields = fold_keys(json.loads(json.dumps(self._domain.dump(state), allow_nan=False)))
        if taken := fields.keys() & set(OWN_KEYS):
            yield "json", f"`dump` uses the key {min(taken)!r}, which belongs to the scenario file"
        if (loaded := self._domain.load(fields)) != state:
            yield "json", f"`dump`, JSON and `load` give another state: {brief(loaded, 200)}"

    def _repeats(self, state: Hashable) -> Iterator[Finding]:
        first, second = (self._read(state) for _ in range(2))
        if first != second:
            yield "deterministic", "`read` differs when asked again"
        if not isinstance(text := self._domain.describe(state, first), str):
            yield "readings", f"`describe` must return text, not {brief(text)}"
        if text != self._domain.describe(state, first):
            yield "deterministic", "`describe` differs when asked again"

    def _shadows(self, state: Hashable, calls: Sequence[Call], shadows: list[Hashable]) -> Iterator[Finding]:
        """The last call is `hold`. A change that shows only in the live state's readings is one to hidden state."""
        live, steady = self._read(state), self._is_steady(state)
        for call in calls:
            text, before = format_call(call, self._domain.shorthands), _snapshot(state)
            shadows.append(self._domain.apply(state, deepcopy(call)))
            if shadows[-1] is None:
                yield "calls", f"`apply` returns None for {text}, and not a state"
                shadows.clear()
                return
            self._read(shadows[-1])
            if _snapshot(state) != before or (steady and self._read(state) != live):
                yield "immutable", f"trying {text} changed the live state or its readings"
            elif _snapshot(self._domain.apply(state, deepcopy(call))) != _snapshot(shadows[-1]):
                yield "deterministic", f"`apply` gives another state when {text} is tried again"
        if shadows and _snapshot(shadows[-1]) != _snapshot(state):
            yield "calls", "the call from `hold` changes the state"
        self.moved |= any(_snapshot(shadow) != _snapshot(state) for shadow in shadows)

    def _readings(self, state: Hashable, calls: Sequence[Call], shadows: Sequence[Hashable]) -> Iterator[Finding]:
        states = [state, *shadows]
        alone = [self._read(each) for each in states]
        yield from self._in_a_batch(states, alone)
        moments = ["at the start", *(f"after {format_call(call, self._domain.shorthands)}" for call in calls)]
        for moment, reading in zip(moments, alone, strict=False):
            if not reading.complete:
                lost = sorted(alone[0].measured - reading.measured)
                yield "readings", f"a reading is NaN or infinite {moment}" + (f": {listing(lost)}" if lost else "")
            elif changed := sorted(alone[0].measured ^ reading.measured):
                yield "readings", f"the reading of {listing(changed)} vanishes or appears {moment}"
            if not reading.measured and reading.complete:
                yield "readings", "`read` must build its result with silr_rl.measure"
            if unnamed := sorted(element for element in reading.measured if "/" not in element):
                yield "readings", f"the element {brief(unnamed[0])} needs a name of the form family/id"

    def _baselines(self, state: Hashable) -> Iterator[Finding]:
        domain = self._as_used
        if not self._read(state).severity:
            return
        for name in domain.baselines:
            calls, again = ([domain.rule(state)] if name == "rule" else domain.opf(state) for _ in range(2))
            if calls != again:
                yield "deterministic", f"`{name}` differs when asked again"
            for call in calls:
                try:
                    self._domain.apply(state, deepcopy(call))
                except InvalidCall as error:
                    yield "baselines", f"`apply` refuses {format_call(call, domain.shorthands)} from `{name}`: {error}"

    def _views(self, state: Hashable, first: Hashable) -> Iterator[Finding]:
        domain = self._as_used
        drawn = [diagram and replace(diagram, open=()) for diagram in map(domain.diagram, (state, first))]
        if drawn[0] != drawn[1]:
            yield "views", "`diagram` differs between states in more than its `open` branches"
        if type(self._domain).inspect is not Domain.inspect and self._read(state).complete:
            domain.inspect(state)
        if type(self._domain).nominal is not Domain.nominal:
            domain.load(domain.nominal())

    def _read(self, state: Hashable) -> ViolationState:
        [reading] = self._domain.read([state])
        return reading


def _origin(error: BaseException) -> str:
    """The last place in the user's own code that an exception passed through."""
    ours, frames = str(Path(__file__).parents[1]), extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((ours, sys.prefix, sys.base_prefix, "<"))]
    return f"`{theirs[-1].name}` ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else "a check"


def _snapshot(value: Any, depth: int = 0) -> Any:
    """The value as plain data, so that a change shows even in an object that compares by identity."""
    if isinstance(value, str | bytes | int | float | None) or depth > 8:
        return value if value == value else "nan"
    if hasattr(value, "tolist"):
        return _snapshot(value.tolist(), depth + 1)
    if isinstance(value, dict):
        return {key: _snapshot(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_snapshot(inner, depth + 1) for inner in (*value, *getattr(value, "__dict__", {}).values())]
    fields = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
    fields |= getattr(value, "__dict__", {})
    return _snapshot(fields, depth + 1) if fields else repr(value)


def _alike(one: ViolationState, other: ViolationState) -> bool:
    """A batched solver may differ in its last digits."""
    elements = one.severity.keys() | other.severity.keys()
    pairs = [(one.severity.get(element, 0.0), other.severity.get(element, 0.0)) for element in elements]
    pairs += [(margin, other.margins.get(family, 0.0)) for family, margin in one.margins.items()]
    return one.complete == other.complete and all(abs(a - b) <= 1e-6 * max(1.0, a) for a, b in pairs)
