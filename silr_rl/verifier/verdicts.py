"""The four verdicts, and the verified step that rewards, gates and logs all read."""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from silr_rl.verifier.violations import Level, ViolationState, by_family

# ψ3 lets a severity grow by this factor or this amount, whichever is more.
ALPHA = 1.05
EPSILON = 0.001
_JOINT = "joint"
# The family of the elements that stand for orders.
ORDER = "order"


class Verdict(StrEnum):
    PASS = "PASS"
    SAFE_PROGRESS = "SAFE_PROGRESS"
    FAIL = "FAIL"
    ERROR = "ERROR"


# For code that runs for every call. Python 3.11 takes long to find a member on its class.
PASS, SAFE_PROGRESS, FAIL, ERROR = Verdict


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call. Its arguments are untrusted until a domain has accepted them."""

    name: str
    arguments: Mapping[str, Any]

    @property
    def parts(self) -> tuple["Call", ...]:
        """The calls of a joint call, and otherwise this one. No tool takes a list, so no tool's call passes for one."""
        if self.name == _JOINT and isinstance(listed := self.arguments.get("calls"), list):
            return tuple(Call(**part) for part in listed)
        return (self,)


def join_calls(calls: Sequence[Call]) -> Call:
    """Several calls as one, which is verified as one step."""
    return calls[0] if len(calls) == 1 else Call(_JOINT, {"calls": [dump_call(call) for call in calls]})


def dump_call(call: Call) -> dict[str, Any]:
    return {"name": call.name, "arguments": dict(call.arguments)}


class InvalidCall(Exception):
    """A call that does not parse or fails ψ1. The policy is shown the message."""


@dataclass(frozen=True, slots=True)
class VerifiedStep:
    """One proposed call and what the simulator made of it.

    Attributes:
        call: the parsed call, or None if the text did not parse.
        verdict: the verifier's grade.
        reason: why the verdict is FAIL or ERROR; otherwise empty.
        start: Φ at the start of the episode.
        before: Φ of the live state.
        after: Φ of the shadow state. On an ERROR it equals `before`.
    """

    call: Call | None
    verdict: Verdict
    reason: str
    start: ViolationState
    before: ViolationState
    after: ViolationState

    @property
    def safe(self) -> bool:
        """Whether ψ1, ψ2 and ψ3 all hold."""
        return self.verdict is PASS or self.verdict is SAFE_PROGRESS

    @property
    def value(self) -> float | None:
        """The one-step value P − P̂; None if the call was invalid or the shadow could not be read."""
        if self.verdict is ERROR or self.before.penalty is None or self.after.penalty is None:
            return None
        return self.before.penalty - self.after.penalty

    def __copy__(self) -> "VerifiedStep":
        """For users' code, which must not edit the states that steps share with each other and with the episode."""
        call, before = self.call and Call(self.call.name, deepcopy(dict(self.call.arguments))), copy(self.before)
        after = before if self.after is self.before else copy(self.after)
        return VerifiedStep(call, self.verdict, self.reason, copy(self.start), before, after)


def reject(call: Call | None, reason: str, start: ViolationState, before: ViolationState) -> VerifiedStep:
    """The step for a call that never reached the simulator."""
    return VerifiedStep(call, ERROR, reason, start, before, before)


def verify(call: Call, start: ViolationState, before: ViolationState, after: ViolationState) -> VerifiedStep:
    """Grade a valid call by the shadow state that it leads to."""
    if not after.complete or (after.measured is not before.measured and not before.measured <= after.measured):
        return VerifiedStep(call, FAIL, _coverage_reason(before, after), start, before, _cover(before, after))
    if not after.severity:
        return VerifiedStep(call, PASS, "", start, before, after)
    reason = _first_breach(before.severity, after.severity)
    return VerifiedStep(call, FAIL if reason else SAFE_PROGRESS, reason, start, before, after)


def breaks_order(step: VerifiedStep) -> bool:
    """Whether an order is among the elements that make the step unsafe."""
    if step.verdict is not FAIL or ORDER not in step.after.margins:
        return False
    return bool(_first_breach(step.before.severity, by_family(step.after.severity).get(ORDER, {})))


def within_invariant(start: ViolationState, state: ViolationState, calls: int) -> bool:
    """Whether a state lies within what the structured gate guarantees after this many applied calls."""
    factor = ALPHA**calls
    allowance = EPSILON * (factor - 1) / (ALPHA - 1)
    return state.complete and all(
        element in start.severity and sigma <= factor * start.severity[element] + allowance
        for element, sigma in state.severity.items()
    )


def _first_breach(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    for element in after:
        if element not in before:
            return f"it would violate {element}"
    for element, sigma in after.items():
        if sigma > max(ALPHA * before[element], before[element] + EPSILON):
            return f"it would worsen {element}"
    return ""


def _coverage_reason(before: ViolationState, after: ViolationState) -> str:
    lost = before.measured - after.measured
    return f"there is no reading for {min(lost)}" if lost and after.measured else "the simulator found no solution"


def _cover(before: ViolationState, after: ViolationState) -> ViolationState:
    """The coverage rule: an element without a reading keeps its last severity, and the state is critical."""
    unread = {element: sigma for element, sigma in before.severity.items() if element not in after.measured}
    return replace(after, severity={**after.severity, **unread}, level=Level.CRITICAL, penalty=None)
