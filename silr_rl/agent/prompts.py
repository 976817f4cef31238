"""The one prompt that the warm start, GRPO and evaluation all use."""

from typing import Any

from silr_rl.agent.parsing import format_call
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.verifier import Verdict, VerifiedStep

Messages = list[dict[str, str]]


def build_prompt(domain: Domain[Any], situation: Situation) -> Messages:
    lines = [domain.describe(situation.state, situation.violations)]
    lines += [_feedback(domain, step) for step in situation.refusals]
    return [{"role": "system", "content": domain.instructions}, {"role": "user", "content": "\n".join(lines)}]


def _feedback(domain: Domain[Any], step: VerifiedStep) -> str:
    # Only a call that the domain accepted is repeated, so a model cannot write its own text into its next prompt.
    if step.call is None or step.verdict is Verdict.ERROR:
        return f"Refused: {step.reason}."
    return f"Refused {format_call(step.call, domain.shorthands)}: {step.reason or 'it does not improve enough'}."
