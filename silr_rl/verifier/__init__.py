"""Violation states, verdicts and gates. Nothing here knows a domain or a model."""

from silr_rl.verifier.gates import GATES, Gate, get_gate
from silr_rl.verifier.verdicts import (
    ALPHA,
    EPSILON,
    Call,
    InvalidCall,
    Verdict,
    VerifiedStep,
    dump_call,
    join_calls,
    reject,
    verify,
    within_invariant,
)
from silr_rl.verifier.violations import Level, ViolationState, by_family, measure

__all__ = [
    "ALPHA",
    "EPSILON",
    "GATES",
    "Call",
    "Gate",
    "InvalidCall",
    "Level",
    "Verdict",
    "VerifiedStep",
    "ViolationState",
    "by_family",
    "dump_call",
    "get_gate",
    "join_calls",
    "measure",
    "reject",
    "verify",
    "within_invariant",
]
