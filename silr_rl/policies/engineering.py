"""The baselines that an engineer would reach for. A domain supplies them as its methods `rule` and `opf`."""

from collections.abc import Callable, Sequence

from silr_rl.domains.registry import network_names
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, listing
from silr_rl.policies.base import Policy, Scripted
from silr_rl.policies.blind import scenarios_to_fit
from silr_rl.timelines.base import Timeline
from silr_rl.verifier import Call, join_calls


class _Offered(Scripted):
    def __init__(self, baseline: str, choose: Callable[[Env, Situation], Call]) -> None:
        super().__init__(choose)
        self._baseline = baseline

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        domains = {here.domain.name: here.domain for here in starts}
        names = network_names(domains)
        if lacking := [names[name] for name, domain in domains.items() if self._baseline not in domain.baselines]:
            raise InputError(
                f"there is no `{self._baseline}` baseline for {listing(lacking, 5)}; docs/evaluation.md says which"
                " domains have one. Write one as file.py:function"
            )


def baselines_of(suite: Suite) -> list[str]:
    """The baselines that can play every network in view."""
    domains = suite.domains
    blind = ["blind"] if scenarios_to_fit(suite).keys() >= {*domains} else []
    offered = [name for name in ("rule", "opf") if all(name in domain.baselines for domain in domains)]
    return [*blind, "random", *offered, "planner"]


def rule_policy(_seed: int) -> Policy:
    def next_call(env: Env, here: Situation) -> Call:
        # A timeline's rule goes by the calls of the tick so far. Counting the refused keeps it from repeating them.
        timed = isinstance(here.domain, Timeline)
        return here.domain.rule(here.state._replace(calls=here.proposals) if timed else here.state)

    return _Offered("rule", next_call)


def opf_policy(_seed: int) -> Policy:
    """Goes to the cheapest safe set-points: at once if it may, and otherwise by the least harmful call first."""

    def next_call(env: Env, here: Situation) -> Call:
        tried_in_this_tick = isinstance(here.domain, Timeline) and here.proposals
        if tried_in_this_tick or not (calls := here.domain.opf(here.state)):
            return here.domain.hold(here.state)
        if env.rules.joint:
            return join_calls(calls)
        steps = [made.step for made in env.step([here] * len(calls), calls)]
        refused = [step.call for step in here.refusals]
        ranks = [(s.call in refused, not s.after.complete, not s.safe, s.after.normalized) for s in steps]
        return calls[ranks.index(min(ranks))]

    return _Offered("opf", next_call)
