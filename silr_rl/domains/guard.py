"""Stands between a model's calls and a user's domain, so that no call can crash a run."""

import math
import random
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from referencing import Registry

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.diagrams import Change, Diagram
from silr_rl.domains.protocol import Domain, Inspection
from silr_rl.errors import USER_FAULTS, InputError, brief, first_line, gist, located, unknown
from silr_rl.runtime.progress import log
from silr_rl.store.records import flatten, stored_record
from silr_rl.verifier import Call, InvalidCall, Level, ViolationState

_UNSOLVED = ViolationState({}, Level.CRITICAL, {}, None, 0.0)


class Guarded(Domain[Hashable]):
    """A call reaches `inner` only if it meets its tool's schema. What `apply` or `read` raises becomes a verdict."""

    def __init__(self, inner: Domain[Any]) -> None:
        for attribute in ("instructions", "tools"):
            if not getattr(inner, attribute, None):
                raise InputError(f"{type(inner).__name__} needs the attribute `{attribute}`")
        wanted = 'a list of tools, each as {"name": ..., "description": ..., "parameters": ...}'
        with located(f"{type(inner).__name__}.tools"), stored_record(wanted):
            self._validators = {tool["name"]: _validator(tool) for tool in inner.tools}
        self.inner, self.instructions, self.tools = inner, inner.instructions, inner.tools
        self.task, self.shorthands, self.baselines = inner.task, inner.shorthands, inner.baselines
        self.briefs = inner.briefs
        self._objection = lru_cache(maxsize=4096)(self._find_objection)  # search repeats the same calls
        self._warned: set[tuple[str, type]] = set()

    def check_call(self, call: Call) -> None:
        # With the types, since True and 1 would share a place in the cache.
        typed: Any = tuple((key, type(value), value) for key, value in call.arguments.items())
        if objection := self._objection(call.name, typed):
            raise InvalidCall(objection)

    def apply(self, state: Hashable, call: Call) -> Hashable:
        self.check_call(call)
        try:
            shadow = self.inner.apply(state, Call(call.name, dict(call.arguments)))
        except InvalidCall:
            raise
        except Exception as error:  # the user's code
            self._warn("apply", error, "an invalid call")
            raise InvalidCall("the call cannot be carried out") from error
        return _hashable(shadow, "apply")

    def read(self, states: Sequence[Hashable]) -> list[ViolationState]:
        try:
            readings = list(self.inner.read(states))
        except Exception as error:  # the user's code
            if len(states) != 1:
                return [reading for state in states for reading in self.read([state])]
            self._warn("read", error, "a failed solve")
            return [_UNSOLVED]
        if len(readings) != len(states) or not all(isinstance(reading, ViolationState) for reading in readings):
            raise InputError(f"`read` must return silr_rl.measure(...) of a row for each state, not {brief(readings)}")
        return readings

    def load(self, fields: Mapping[str, Any]) -> Hashable:
        with stored_record("a scenario of this domain"):
            state = _hashable(self.inner.load(watched := _Watched(fields)), "load")
        if unread := watched.unread():
            kept = flatten(self.dump(state))  # `load` may have gone through them without asking by name
            for key in (key for key in unread if not any(f"{name}.".startswith(f"{key}.") for name in kept)):
                raise unknown("key", key, kept)
        return state

    def dump(self, state: Hashable) -> dict[str, Any]:
        return self.inner.dump(state)

    def calls(self, state: Hashable) -> Mapping[str, Sequence[Call]]:
        if not isinstance(calls := self.inner.calls(state), Mapping):
            raise InputError(f"`calls` must return a dictionary of lists, by actuator, not {brief(calls)}")
        return calls

    def search_calls(self, state: Hashable, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        return {**self.calls(state), **self.inner.search_calls(state, thorough)}

    def curtailed_mwh(self, states: Sequence[Hashable]) -> Sequence[float] | None:
        return self.inner.curtailed_mwh(states)

    def shed_mwh(self, states: Sequence[Hashable]) -> Sequence[float] | None:
        return self.inner.shed_mwh(states)

    def advance(self, state: Hashable) -> Hashable:
        with _faults_of("advance"):
            return _hashable(self.inner.advance(state), "advance")

    def coarse_calls(self, state: Hashable) -> Sequence[Call]:
        return self.inner.coarse_calls(state)

    def hold(self, state: Hashable) -> Call:
        return self.inner.hold(state)

    def describe(self, state: Hashable, violations: ViolationState) -> str:
        if not isinstance(text := self.inner.describe(state, violations), str):
            raise InputError(f"`describe` must return text, not {brief(text)}")
        return text

    def features(self, states: Sequence[Hashable], readings: Sequence[ViolationState]) -> Sequence[Mapping[str, float]]:
        with stored_record("a list from `features`, with a dictionary of named numbers for each state"):
            rows = zip(self.inner.features(states, readings), states, strict=True)
            return [{str(name): float(value) for name, value in row.items()} for row, _ in rows]

    def scenario_day(self, state: Hashable) -> int | None:
        return None if (day := self.inner.scenario_day(state)) is None else int(day)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return self.inner.sample(rng, split)

    def rule(self, state: Hashable) -> Call:
        with _faults_of("rule"):
            return self._legal(self.inner.rule(state), "rule")

    def opf(self, state: Hashable) -> Sequence[Call]:
        with _faults_of("opf"):
            if not isinstance(calls := self.inner.opf(state), list | tuple):
                raise InputError(f"`opf` must return a list of calls, not {brief(calls)}")
            return [self._legal(call, "opf") for call in calls]

    def briefing(self, state: Hashable) -> Briefing:
        return self.inner.briefing(state)

    def diagram(self, state: Hashable) -> Diagram | None:
        with _faults_of("diagram"):
            diagram = self.inner.diagram(state)
        return None if diagram is None else _checked_diagram(diagram)

    def changes(self, before: Hashable, after: Hashable) -> Sequence[Change]:
        with _faults_of("changes"):
            found = self.inner.changes(before, after)
            return [Change(str(c.device), str(c.text), [*map(str, c.buses)], [*map(str, c.branches)]) for c in found]

    def readings(self, state: Hashable, elements: Sequence[str]) -> Mapping[str, str]:
        with _faults_of("readings"):
            return {str(name): str(text) for name, text in self.inner.readings(state, elements).items()}

    def inspect(self, state: Hashable) -> Inspection:
        with _faults_of("inspect"):
            found = self.inner.inspect(state)
        with stored_record("a silr_rl.Inspection from `inspect`, with a dictionary of numbers for each table"):
            tables = {
                str(name): {str(key): _finite_or_none(value) for key, value in table.items()}
                for name, table in found.tables.items()
            }
            return Inspection(tables, [*map(str, found.no_limit)])

    def nominal(self) -> dict[str, Any]:
        with _faults_of("nominal"):
            return self.inner.nominal()

    def _legal(self, call: object, method: str) -> Call:
        if not isinstance(call, Call):
            raise InputError(f"`{method}` gave {brief(call)}, which is no silr_rl.Call")
        try:
            self.check_call(call)
        except InvalidCall as error:
            raise InputError(f"`{method}` gave {brief(call, 200)}, which its tools do not allow: {error}") from error
        return call

    def _find_objection(self, tool: str, typed: tuple[tuple[str, type, Any], ...]) -> str | None:
        """Made of the schema's words alone, since the policy is shown it."""
        if tool not in self._validators:
            return "there is no such tool"
        validator = self._validators[tool]
        error = next(validator.iter_errors({key: value for key, _, value in typed}), None)
        if error is None:
            return None
        names = validator.schema.get("properties", {})
        if error.path and error.path[0] in names:
            return f"{error.path[0]} must meet {error.validator}: {brief(error.validator_value)}"
        return f"the arguments are {', '.join(names) or 'none'}"

    def _warn(self, method: str, error: Exception, meaning: str) -> None:
        if (key := (method, type(error))) not in self._warned:
            self._warned.add(key)
            log.warning("The domain's `%s` raised %s. Each such error counts as %s.", method, gist(error), meaning)


class _Watched(dict[str, Any]):
    """A scenario's fields. It notes which keys `load` reads, since one that it never reads is likely a typo."""

    def __init__(self, fields: Mapping[str, Any], path: str = "") -> None:
        super().__init__({str(k): _Watched(v, f"{path}{k}.") if isinstance(v, dict) else v for k, v in fields.items()})
        self._path, self._read = path, set[str]()

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"{self._path}{key}")

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)

    def unread(self) -> list[str]:
        """Dotted keys. Where `load` asked for none, it took the object whole, as with `State(**fields)`."""
        unread = [self._path + key for key in self if self._read and key not in self._read]
        return unread + [key for inner in self.values() if isinstance(inner, _Watched) for key in inner.unread()]


@contextmanager
def _faults_of(method: str) -> Iterator[None]:
    """For the methods that judge no call, so that no verdict can stand for their failure."""
    try:
        yield
    except InputError:
        raise
    except USER_FAULTS as error:
        raise InputError(f"the domain's `{method}` raised {gist(error)}") from error


def _checked_diagram(given: Diagram) -> Diagram:
    """With every name as text."""
    with stored_record("a silr_rl.Diagram from `diagram`"):
        buses = [*map(str, given.buses)]
        branches = {str(name): [*map(str, ends)] for name, ends in given.branches.items()}
        devices = [(str(bus), str(label)) for bus, label in given.devices]
        places: dict[Hashable, Any] = {str(bus): (float(x), float(y)) for bus, (x, y) in given.places.items()}
        opened, labels = [*map(str, given.open)], {str(name): str(label) for name, label in given.labels.items()}
    if not buses or len({*buses}) < len(buses) or any(len(ends) < 2 for ends in branches.values()):
        raise InputError("`diagram` needs buses with different names, and two of them for each branch")
    root = buses[0] if given.root is None else str(given.root)
    mentioned = {root, *places, *(bus for bus, _ in devices), *(bus for ends in branches.values() for bus in ends)}
    for kind, named, known in (("bus", mentioned, buses), ("branch", {*opened, *labels}, branches)):
        if strange := named.difference(known):
            raise InputError(f"`diagram`: {unknown(kind, min(map(str, strange)), known)}")
    return Diagram(buses, branches, devices, places, root, opened, labels)


def _finite_or_none(value: Any) -> float | None:
    return None if value is None or not math.isfinite(value) else float(value)


def _validator(tool: Mapping[str, Any]) -> Any:
    schema = {"additionalProperties": False, **tool["parameters"]}
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise InputError(f"the parameters of {brief(tool['name'])} are no JSON Schema: {first_line(error)}") from error
    return Draft202012Validator(schema, registry=Registry())  # an empty registry fetches nothing


def _hashable(state: Any, method: str) -> Hashable:
    try:
        hash(state)
    except TypeError as error:
        raise InputError(f"`{method}` must return a hashable state, such as nested tuples ({error})") from error
    if state is None:
        raise InputError(f"`{method}` must return a state, not None")
    hashable: Hashable = state
    return hashable
