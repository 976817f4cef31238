"""Violation states, verdicts and gates. Nothing here knows a domain or a model."""

from silr_rl.verifier.gates import GATES, Gate, get_gate
from silr_rl.verifier.verdicts import (
    ALPHA,
    EPSILON,
    Call,
    InvalidCall,
    Verdict,
    VerifiedStep,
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
    "get_gate",
    "measure",
    "reject",
    "verify",
    "within_invariant",
]
