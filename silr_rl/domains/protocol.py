"""What a simulated system must offer to be trained and evaluated on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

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


class Domain(Protocol[StateT]):
    """States are immutable, hashable values, so a shadow needs no copy and cannot leak into the live state.

    Attributes:
        instructions: a line or two for the compact prompt.
        task: the whole task for a capable model, with how to read `describe`.
        tools: each tool's `name`, `description` and `parameters`, the last as a JSON Schema.
    """

    name: str
    instructions: str
    task: str
    tools: Sequence[Mapping[str, Any]]
    shorthands: Mapping[str, Shorthand]

    def load(self, fields: Mapping[str, Any]) -> StateT:
        """The state that a scenario's fields describe. Raises InputError."""
        ...

    def dump(self, state: StateT) -> dict[str, Any]:
        """JSON fields from which `load` gives the same state back."""
        ...

    def apply(self, state: StateT, call: Call) -> StateT:
        """The state after a call. Raises InvalidCall where ψ1 fails."""
        ...

    def read(self, states: Sequence[StateT]) -> list[ViolationState]:
        """Simulate a batch of states. One that fails must not affect the others."""
        ...

    def calls(self, state: StateT) -> Mapping[str, Sequence[Call]]:
        """The legal calls that search and the baselines draw on, for each actuator.

        A position in an actuator's list means the same call in every state; only the list's length may differ.
        """
        ...

    def coarse_calls(self, state: StateT) -> Sequence[Call]:
        """A few dozen legal calls that span the actuators' ranges, for the analyses that try every sequence of them."""
        ...

    def hold(self, state: StateT) -> Call:
        """A legal call that leaves the state as it is."""
        ...

    def describe(self, state: StateT, violations: ViolationState) -> str:
        """The state as a policy reads it, with every violated element and its severity."""
        ...
