"""A route: a chain of transitions between typed states. Its record, and the checks that every route must pass."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from silr_rl.domains.fields import read_number
from silr_rl.domains.scenario_files import NOTES
from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.store.reading import fold_keys
from silr_rl.store.records import FORMAT, check_format

# No sum of a route's amounts can then overflow.
MAX_AMOUNT = 1e100
# What a route may carry beside its chain: its evidence packet, its prose, and where it came from.
CARRIED = ("evidence", "text", "typed_by", "synthetic", "scenario")

Value = str | float | bool | None
State = Mapping[str, Value]


@dataclass(frozen=True)
class Transition:
    """`source` and `target` are the names of states. `quote` serves grounding, and `call` replay."""

    source: str
    target: str
    p: float
    cost: float
    work: str = ""
    delivers: State = field(default_factory=dict)
    quote: str | None = None
    call: str | None = None

    def record(self) -> dict[str, Any]:
        optional = {key: value for key, value in (("quote", self.quote), ("call", self.call)) if value is not None}
        step = {"from": self.source, "to": self.target, "p": self.p, "cost": self.cost}
        return {**step, "work": self.work, "delivers": dict(self.delivers), **optional}


@dataclass(frozen=True)
class Route:
    id: str
    terminal_value: float
    states: Mapping[str, State]
    transitions: tuple[Transition, ...]
    carried: Mapping[str, Any] = field(default_factory=dict)

    @property
    def chain(self) -> list[str]:
        return [self.transitions[0].source, *(transition.target for transition in self.transitions)]

    def deltas(self, transition: Transition) -> dict[str, tuple[Value, Value]]:
        return differences(self.states[transition.source], self.states[transition.target])

    def record(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "id": self.id,
            **self.carried,
            "terminal_value": self.terminal_value,
            "states": {name: dict(self.states[name]) for name in self.chain},
            "transitions": [transition.record() for transition in self.transitions],
        }


def same(one: Value, other: Value) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)  # to Python, true is 1


def differences(before: State, after: State) -> dict[str, tuple[Value, Value]]:
    """A field that a state leaves out is null there."""
    pairs = {name: (before.get(name), after.get(name)) for name in (*before, *after)}
    return {name: pair for name, pair in pairs.items() if not same(*pair)}


def spell(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False)


def name_of(transition: Transition, k: int) -> str:
    return f"transition {k} ({transition.source} -> {transition.target})"


def read_route(fields: Mapping[str, Any], name: str) -> Route:
    check_format(fields.get("format", FORMAT))
    refuse_unknown(fields, ("format", "id", "terminal_value", "states", "transitions", "reference", *CARRIED))
    value = read_worth(fields)
    if not isinstance(given := fields.get("states"), dict):
        raise InputError(f"states: expected each state's fields by its name, found {brief(given)}")
    states = {str(key).strip(): read_state(state, f"the state {brief(key)}") for key, state in given.items()}
    if not isinstance(listed := fields.get("transitions"), list) or not listed:
        raise InputError(f"transitions: expected a list of at least one, found {brief(listed)}")
    transitions: list[Transition] = []
    seen: set[str] = set()
    for k, record in enumerate(listed):
        with located(f"transition {k}"):
            new = _read_transition(record, states)
        seen.add(new.source)
        if transitions and new.source != transitions[-1].target:
            raise InputError(f"{name_of(new, k)}: the chain is broken; the one before ends at {transitions[-1].target}")
        if new.target in seen:
            raise InputError(f"{name_of(new, k)}: the chain is cyclic; it has been at {new.target} before")
        transitions.append(new)
    carried = {key: fields[key] for key in CARRIED if fields.get(key) is not None}
    return Route(name, value, states, tuple(transitions), carried)


def route_from_stages(name: str, value: float, start: State, stages: Sequence[Transition], goal: State) -> Route:
    """Each stage adds what it delivers to the state. The last one also claims the goal, so what none delivers shows."""
    states, transitions = {"start": start}, []
    for number, stage in enumerate(stages, 1):
        source, target = list(states)[-1], "goal" if number == len(stages) else f"after{number}"
        states[target] = {**states[source], **stage.delivers, **(goal if number == len(stages) else {})}
        transitions.append(replace(stage, source=source, target=target))
    return Route(name, value, states, tuple(transitions))


def read_state(given: Any, what: str) -> dict[str, Value]:
    with located(what):
        if not isinstance(given, dict | None):
            raise InputError(f"expected fields and their values, found {brief(given)}")
        _refuse_split_numbers(given or {})
        return {name: read_value(value, name) for name, value in fold_keys(given or {}).items()}


def refuse_unknown(fields: Mapping[str, Any], known: Sequence[str]) -> None:
    _refuse_split_numbers(fields)
    for key in fields:
        if key not in (*known, *NOTES):
            raise InputError(f"{unknown('key', key, known)} (a note goes under `note`)")


def _refuse_split_numbers(fields: Mapping[Any, Any]) -> None:
    """Between YAML's braces, `cost: 1,400` is a cost of 1 and a key 400."""
    for (before, value), (key, nothing) in pairwise(fields.items()):
        if nothing is None and str(key)[:1].isdigit():
            raise InputError(
                f"unknown key {brief(key)}: a comma ends `{before}: {value}`; write a number with a point and no commas"
            )


def read_value(value: Any, name: str) -> Value:
    if not isinstance(value, str | int | float | None) or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"{name}: a value is text, a finite number, true, false or null, not {brief(value)}")
    return value.strip() if isinstance(value, str) else value


def read_worth(fields: Mapping[str, Any]) -> float:
    with located("terminal_value"):
        return read_number(fields.get("terminal_value"), -MAX_AMOUNT, MAX_AMOUNT)


def read_price(fields: Mapping[str, Any]) -> tuple[float, float]:
    with located("p"):
        p = read_number(fields.get("p"), 0, 1)
    with located("cost"):
        if (cost := read_number(fields.get("cost"), 0)) > MAX_AMOUNT:
            raise InputError(f"must be at most {MAX_AMOUNT:g}")
    return p, cost


def _read_transition(record: Any, states: Mapping[str, State]) -> Transition:
    if not isinstance(record, dict):
        raise InputError(f"expected an object with from, to, p and cost, found {brief(record)}")
    fields, ends = fold_keys(record), []
    refuse_unknown(fields, ("from", "to", "p", "cost", "work", "delivers", "quote", "call"))
    for key in ("from", "to"):
        if fields.get(key) is None:
            raise InputError(f"needs `{key}`, the name of a state")
        if (end := str(fields[key]).strip()) not in states:
            raise InputError(f"{key}: {unknown('state', end, states)}")
        ends.append(end)
    quote, call = (None if fields.get(key) is None else str(fields[key]) for key in ("quote", "call"))
    delivers = read_state(fields.get("delivers"), "delivers")
    return Transition(ends[0], ends[1], *read_price(fields), str(fields.get("work") or ""), delivers, quote, call)
