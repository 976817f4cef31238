"""Violation states, verdicts and gates. Nothing here knows a domain or a model."""

from silr_rl.verifier.gates import GATES as GATES
from silr_rl.verifier.gates import Gate as Gate
from silr_rl.verifier.gates import get_gate as get_gate
from silr_rl.verifier.verdicts import ALPHA as ALPHA
from silr_rl.verifier.verdicts import EPSILON as EPSILON
from silr_rl.verifier.verdicts import ORDER as ORDER
from silr_rl.verifier.verdicts import Call as Call
from silr_rl.verifier.verdicts import InvalidCall as InvalidCall
from silr_rl.verifier.verdicts import Verdict as Verdict
from silr_rl.verifier.verdicts import VerifiedStep as VerifiedStep
from silr_rl.verifier.verdicts import breaks_order as breaks_order
from silr_rl.verifier.verdicts import dump_call as dump_call
from silr_rl.verifier.verdicts import join_calls as join_calls
from silr_rl.verifier.verdicts import reject as reject
from silr_rl.verifier.verdicts import verify as verify
from silr_rl.verifier.verdicts import within_invariant as within_invariant
from silr_rl.verifier.violations import Level as Level
from silr_rl.verifier.violations import ViolationState as ViolationState
from silr_rl.verifier.violations import by_family as by_family
from silr_rl.verifier.violations import measure as measure
