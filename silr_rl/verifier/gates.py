"""Gates decide, from a verified step alone, whether its call is applied to the live state."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from silr_rl.errors import InputError, brief, unknown
from silr_rl.verifier.verdicts import ERROR, VerifiedStep
from silr_rl.verifier.violations import ViolationState

_TESTS: dict[str, Callable[[VerifiedStep], bool]] = {
    "none": lambda step: True,
    "terminal": lambda step: not step.after.severity,
    "support": lambda step: step.after.severity.keys() <= step.before.severity.keys(),
    "structured": lambda step: step.safe,
}

# These gates compare (rank, size) pairs in order; the slack widens the size only.
_AGGREGATES: dict[str, Callable[[ViolationState], tuple[int, float]]] = {
    "scalar": lambda state: (0, state.penalty or 0.0),
    "normalized": lambda state: (0, state.normalized),
    "supnorm": lambda state: (0, max(state.severity.values(), default=0.0)),
    "lexicographic": lambda state: (len(state.severity), sum(state.severity.values())),
}

GATES = (*_TESTS, *_AGGREGATES)


@dataclass(frozen=True)
class Gate:
    kind: str
    slack: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.slack:g}" if self.slack else self.kind

    def admits(self, step: VerifiedStep) -> bool:
        if step.verdict is ERROR:
            return False
        if not step.after.complete:
            return self.kind == "none"
        if self.kind in _TESTS:
            return _TESTS[self.kind](step)
        aggregate = _AGGREGATES[self.kind]
        rank, size = aggregate(step.before)
        return aggregate(step.after) <= (rank, (1 + self.slack) * size)


def get_gate(name: str) -> Gate:
    """The gate for a name such as `structured`, or `scalar:0.05` for an aggregate gate with slack."""
    kind, colon, number = name.strip().lower().partition(":")
    if kind not in GATES:
        raise unknown("gate", kind, GATES)
    if not colon:
        return Gate(kind)
    if kind not in _AGGREGATES:
        raise InputError(f"the gate {kind!r} takes no slack; only {', '.join(_AGGREGATES)} do")
    try:
        slack = float(number)
    except ValueError:
        slack = math.nan
    if not 0 <= slack < math.inf:
        raise InputError(f"a gate's slack is a number of at least 0, as in {kind}:0.05, not {brief(number)}")
    return Gate(kind, slack)
