"""What a simulated system must offer to be trained and evaluated on. docs/own-simulator.md is the tutorial."""

import json
import math
import random
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Generic, TypeVar

import numpy as np

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.diagrams import Change, Diagram
from silr_rl.domains.set_points import coarse_count
from silr_rl.errors import InputError, brief
from silr_rl.verifier import Call, ViolationState

StateT = TypeVar("StateT", bound=Hashable)


@dataclass(frozen=True)
class Shorthand:
    """A short way to write a call: `wind(12)` for `set_power(device=4, p_mw=12)`.

    Attributes:
        tool: the tool that it stands for.
        fixed: the arguments that its name implies.
        positional: the names of the arguments between its brackets, in order.
    """

    tool: str
    fixed: Mapping[str, Any]
    positional: tuple[str, ...]


@dataclass(frozen=True)
class Inspection:
    """A state's raw readings, as `silr inspect` prints them.

    Attributes:
        tables: each named after a family and its unit, as `voltage_pu`, with a reading or None for each element's id.
        no_limit: the ids of elements that have no limit, so that the verifier cannot see them overloaded.
    """

    tables: Mapping[str, Mapping[str, float | None]]
    no_limit: Sequence[str] = ()


class Domain(ABC, Generic[StateT]):
    """States are immutable, hashable values, so a shadow needs no copy and cannot leak into the live state.

    Attributes:
        name: what a scenario's `domain` says to get this domain. The package sets it.
        instructions: a line or two for the compact prompt.
        tools: each tool's `name`, `description` and `parameters`, the last as a JSON Schema.
        standing_orders: for the scenarios that state no `orders` of their own.
    """

    name: str
    instructions: str
    tools: Sequence[Mapping[str, Any]]
    standing_orders: Sequence[Any] = ()

    @cached_property
    def task(self) -> str:
        """The whole task for a capable model, with how to read `describe`."""
        return self.instructions

    @cached_property
    def shorthands(self) -> Mapping[str, Shorthand]:
        """By lower-case name. By default each tool's own, with its arguments in the order of its schema."""
        return {
            tool["name"].lower(): Shorthand(tool["name"], {}, tuple(tool["parameters"].get("properties", ())))
            for tool in self.tools
            if re.fullmatch(r"\w+", tool["name"], re.ASCII)
        }

    @cached_property
    def baselines(self) -> tuple[str, ...]:
        """Which of `rule` and `opf` it offers. By default, those that its class defines."""
        defined = {"rule": type(self).rule is not Domain.rule, "opf": type(self).opf is not Domain.opf}
        return tuple(name for name, offered in defined.items() if offered)

    @cached_property
    def briefs(self) -> bool:
        """Whether it offers a `briefing`."""
        return type(self).briefing is not Domain.briefing

    @abstractmethod
    def load(self, fields: Mapping[str, Any]) -> StateT:
        """The state that a scenario's fields describe. Raises InputError."""

    @abstractmethod
    def dump(self, state: StateT) -> dict[str, Any]:
        """JSON fields from which `load` gives the same state back."""

    @abstractmethod
    def apply(self, state: StateT, call: Call) -> StateT:
        """The state after a call. Raises InvalidCall where ψ1 fails."""

    @abstractmethod
    def read(self, states: Sequence[StateT]) -> list[ViolationState]:
        """Simulate a batch of states. One that fails must not affect the others."""

    @abstractmethod
    def calls(self, state: StateT) -> Mapping[str, Sequence[Call]]:
        """The legal calls that training, search and the baselines draw on, for each actuator.

        A position in an actuator's list means the same call in every state; only the list's length may differ.
        """

    @abstractmethod
    def hold(self, state: StateT) -> Call:
        """A legal call that leaves the state as it is."""

    def search_calls(self, state: StateT, thorough: bool = False) -> Mapping[str, Sequence[Call]]:
        """`calls`, and any actuators that only search and the baselines use. The planner's second try is `thorough`."""
        return self.calls(state)

    def coarse_calls(self, state: StateT) -> Sequence[Call]:
        """A few dozen legal calls that span the actuators' ranges, for the analyses that try every sequence of them."""
        listed = [calls for calls in self.calls(state).values() if calls]
        return [
            calls[round(place)]
            for calls in listed
            for place in np.linspace(0, len(calls) - 1, min(len(calls), coarse_count(len(listed))))
        ]

    def describe(self, state: StateT, violations: ViolationState) -> str:
        """The state as a policy reads it, with every violated element and its severity."""
        rounded = json.loads(json.dumps(self.dump(state)), parse_float=lambda text: float(f"{float(text):.4g}"))
        fields = [f"{key} {json.dumps(value)}" for key, value in rounded.items()]
        return "\n".join([*fields, "Violations:", *(f"{name} by {s:.3g}" for name, s in violations.severity.items())])

    def features(self, states: Sequence[StateT], readings: Sequence[ViolationState]) -> Sequence[Mapping[str, float]]:
        """Named numbers for each state, for policies that read no text. A name that a state leaves out counts as 0."""
        # asinh keeps a small number as it is, and brings a large one down to a size that a network can take.
        return [
            {name: math.asinh(value) for name, value in numbers_in(self.dump(state))} | severity_features(violations)
            for state, violations in zip(states, readings, strict=True)
        ]

    def scenario_day(self, state: StateT) -> int | None:
        """Where scenarios come from a time series. Those of one day are alike, and intervals allow for that."""
        return None

    def tick_at(self, time: str) -> int:
        """For an order that starts or ends at a date or a time of day."""
        raise InputError(f"expected the number of a tick, since this domain has no clock, and found {brief(time)}")

    def curtailed_mwh(self, states: Sequence[StateT]) -> Sequence[float] | None:
        """The renewable energy that each state throws away in one step, if the domain has any."""
        return None

    def shed_mwh(self, states: Sequence[StateT]) -> Sequence[float] | None:
        """The demand that each state leaves unserved in one step, if the domain can shed any."""
        return None

    def advance(self, state: StateT) -> StateT:
        """The state one tick later, with its set-points still in force. Only timelines need it."""
        raise InputError("this domain has no `advance` method, so its time does not move; see docs/operating.md")

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        """The fields of a random scenario for `train`, `dev` or `test`. Only mining needs it."""
        raise InputError("this domain has no `sample` method to draw scenarios with; add one, or write a scenario file")

    def rule(self, state: StateT) -> Call:
        """The baseline `rule`: the next call of a fixed controller, in a state that has a violation."""
        raise no_baseline("rule")

    def opf(self, state: StateT) -> Sequence[Call]:
        """The baseline `opf`: the calls, in any order, that lead to the cheapest safe state. Once there, none."""
        raise no_baseline("opf")

    def briefing(self, state: StateT) -> Briefing:
        """The state for `prompt: briefing`, with the moves that it offers. Every power domain has this."""
        raise InputError("only a power grid has briefings, and this domain is none; use another prompt or policy")

    def diagram(self, state: StateT) -> Diagram | None:
        """What a report draws beside an episode. Only its `open` branches may differ between states."""
        return None

    def changes(self, before: StateT, after: StateT) -> Sequence[Change]:
        """What a call has moved, for a report to mark in the diagram."""
        return ()

    def readings(self, state: StateT, elements: Sequence[str]) -> Mapping[str, str]:
        """Those of some elements in words, with their units, for a report to write beside them."""
        return {}

    def inspect(self, state: StateT) -> Inspection:
        """The simulator's raw readings, for `silr inspect`."""
        raise InputError("this domain has no `inspect` method; `silr play` shows any domain's state")

    def nominal(self) -> dict[str, Any]:
        """The fields of the state that `silr inspect` shows when it is given no scenario."""
        raise InputError("this domain has no `nominal` method, so name a state with --suite and --scenario")


def tool_schema(name: str, description: str, properties: Mapping[str, Any], required: list[str]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": description, "parameters": parameters}


def no_baseline(name: str) -> InputError:
    return InputError(f"this domain has no `{name}` baseline; add that method, or write a policy as file.py:function")


def severity_features(violations: ViolationState) -> dict[str, float]:
    severity = {element: violations.severity.get(element, 0.0) for element in sorted(violations.measured)}
    flags = {f"violated.{element}": float(sigma > 0) for element, sigma in severity.items()}
    return flags | {f"severity.{element}": math.asinh(sigma) for element, sigma in severity.items()}


def numbers_in(value: Any, name: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(value, Real):
        yield name, float(value)
    elif isinstance(value, Mapping | list | tuple):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from numbers_in(inner, f"{name}.{key}" if name else str(key))
