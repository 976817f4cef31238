"""A policy that is spared the reading: it is shown no text, and no lever that it is to keep off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from silr_rl.domains.orders.domain import Ordered, UnderOrders, texts_of, without_orders
from silr_rl.domains.orders.forms import Form
from silr_rl.domains.situations import Situation
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Env
from silr_rl.errors import InputError, Unanswered
from silr_rl.policies.base import Policy
from silr_rl.timelines.ordered import OrderedTimeline
from silr_rl.verifier import ORDER, InvalidCall, by_family

Told = Callable[[Ordered, UnderOrders], Sequence[Form]]


def _locks_on_every_mention(domain: Ordered, state: UnderOrders) -> list[Form]:
    names = domain.enforcer.mentioned(state.state, texts_of(state))
    return [domain.enforcer.resolved(Form("lock", name), state.state) for name in sorted(names)]


# By the word before the colon in a policy's name, the forms that it keeps within.
TOLD: Mapping[str, Told] = {
    "informed": lambda domain, state: state.forms,
    "keyword": _locks_on_every_mention,
    "unread": lambda domain, state: [],
}


class Informed(Policy):
    def __init__(self, policy: Policy, told: Told = TOLD["informed"]) -> None:
        self._policy, self._told = policy, told
        for shared in ("block_size", "joint", "samples", "digests", "trained_as", "searches", "ignores"):
            setattr(self, shared, getattr(policy, shared))

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
        shown = [*map(self._shown, situations)]
        answers = zip(self._policy(env, shown), situations, shown, strict=True)
        return [
            text if seen is here else self._amend(here) or _as_call(text, env, seen) for text, here, seen in answers
        ]

    def settings(self, env: Env) -> dict[str, Any]:
        return self._policy.settings(env)

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        self._policy.check(env, [*map(self._shown, starts)])

    def begin_block(self, number: int) -> None:
        self._policy.begin_block(number)

    def _amend(self, here: Situation) -> str:
        """A device that starts outside an order is first brought within it."""
        here = _frozen(here) if isinstance(here.domain, OrderedTimeline) else here
        domain: Any = here.domain
        if here.broke_order or ORDER not in by_family(here.violations.severity):
            return ""
        calls = domain.enforcer.amends(here.state.state, self._told(domain, here.state), {})
        return format_call(calls[0], domain.shorthands) if calls else ""

    def _shown(self, here: Situation) -> Situation:
        domain, state = here.domain, here.state
        if isinstance(domain, OrderedTimeline):
            seen = self._shown(_frozen(here))
            moment = state._replace(state=seen.state)
            return replace(seen, domain=domain.over(seen.domain), state=moment) if seen.state != state.state else here
        if not (isinstance(domain, Ordered) and isinstance(state, UnderOrders)):
            return here
        forms = self._told(domain, state)
        if (obeying := domain.enforcer.obeying(forms) if forms else domain.inner) is None:
            if forms != state.forms:
                raise InputError("only on a grid or a district can a policy be kept off the devices that a text names")
            return here
        history = tuple(turn._replace(state=turn.state.state) for turn in here.history)  # type: ignore[attr-defined]
        [found] = without_orders(obeying, [state.state], [here.violations])
        return replace(here, domain=obeying, state=state.state, violations=found, history=history)


def _frozen(here: Situation) -> Situation:
    timeline: Any = here.domain
    return replace(here, domain=timeline.inner, state=here.state.state, history=())


def _as_call(text: str | Unanswered, env: Env, seen: Situation) -> str | Unanswered:
    """A move's letter is that of the briefing that the policy saw."""
    try:
        return format_call(env.parse(text, seen), seen.domain.shorthands) if isinstance(text, str) else text
    except InvalidCall:
        return ""
