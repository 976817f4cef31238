"""The baselines that an engineer would reach for. A built-in domain supplies them as `rule` and `optimum`."""

from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env
from silr_rl.errors import InputError
from silr_rl.policies.base import Policy, Scripted
from silr_rl.verifier import Call, join_calls

_METHODS = {"rule": "rule", "opf": "optimum"}


def offered_by(domain: Domain[Any]) -> list[str]:
    return [name for name, method in _METHODS.items() if getattr(domain, method, None)]


def rule_policy(_seed: int) -> Policy:
    return Scripted(lambda env, here: _method(here.domain, "rule")(here.state))


def opf_policy(_seed: int) -> Policy:
    """Goes to the cheapest safe set-points: at once if it may, and otherwise by the least harmful call first."""

    def next_call(env: Env, here: Situation) -> Call:
        if not (calls := _method(here.domain, "opf")(here.state)):
            return here.domain.hold(here.state)
        if env.rules.joint:
            return join_calls(calls)
        steps = [made.step for made in env.step([here] * len(calls), calls)]
        refused = [step.call for step in here.refusals]
        ranks = [(s.call in refused, not s.after.complete, not s.safe, s.after.normalized) for s in steps]
        return calls[ranks.index(min(ranks))]  # type: ignore[no-any-return]

    return Scripted(next_call)


def _method(domain: Domain[Any], name: str) -> Any:
    if name not in offered_by(domain):
        raise InputError(
            f"this domain has no `{name}` baseline; docs/evaluation.md says which do. Write one as file.py:function"
        )
    return getattr(domain, _METHODS[name])
