"""The environment's one step: parse a proposal, verify it on a shadow, and let the gate decide."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from silr_rl.domains.orders.domain import orders_of
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation, Turn, read_states
from silr_rl.domains.suites import Suite
from silr_rl.env.moves import read_move
from silr_rl.env.parsing import parse_call
from silr_rl.env.prompts import Style, build_prompts
from silr_rl.errors import require_positive
from silr_rl.models.requests import Messages
from silr_rl.runtime.collector import collector_paused
from silr_rl.verifier import Call, Gate, InvalidCall, Verdict, VerifiedStep, breaks_order, reject, verify

MAX_STEPS = 8
MAX_PROPOSALS = 3
STRUCTURED = Gate("structured")


class Outcome(StrEnum):
    """Why an episode ended. Only the calls of a tick end as `HELD` or `REFUSED`."""

    RECOVERED = "recovered"
    OUT_OF_STEPS = "out_of_steps"
    COLLAPSED = "collapsed"
    BROKE_ORDER = "broke_order"
    OUT_OF_CONTEXT = "out_of_context"
    UNANSWERED = "unanswered"
    HELD = "held"
    REFUSED = "refused"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Rules:
    """A step is lost after `max_proposals` refusals. With `joint`, one proposal may hold several calls."""

    gate: Gate = STRUCTURED
    max_steps: int = MAX_STEPS
    max_proposals: int = MAX_PROPOSALS
    joint: bool = False

    def __post_init__(self) -> None:
        require_positive(max_steps=self.max_steps, max_proposals=self.max_proposals)

    def outcome(self, situation: Situation) -> Outcome | None:
        """Why the episode ends here, if it does. Only the live state counts, never the policy's word."""
        if situation.violations.recovered:
            return Outcome.BROKE_ORDER if situation.broke_order else Outcome.RECOVERED
        if not situation.violations.complete:
            return Outcome.COLLAPSED
        return Outcome.OUT_OF_STEPS if situation.steps >= self.max_steps else None

    def afresh(self, situation: Situation) -> Situation:
        """The start of a new episode, where this one stands."""
        found = situation.violations
        return Situation(situation.scenario, situation.domain, situation.state, found, found)


class Proposal(NamedTuple):
    """One proposal. `text` is empty if it was made as a `Call`, and `shadow` is the state that it would lead to."""

    situation: Situation
    text: str
    step: VerifiedStep
    shadow: Hashable
    applied: bool
    rules: Rules

    @property
    def next(self) -> Situation:
        """Made on demand, since search tries many calls and follows few."""
        here, step = self.situation, self.step
        turn = Turn(here.state, None if step.verdict is Verdict.ERROR else step.call, step.reason, self.applied)
        state, violations = (self.shadow, step.after) if self.applied else (here.state, here.violations)
        over = self.applied or len(here.refusals) + 1 >= self.rules.max_proposals
        counts, refusals = (here.steps + over, here.proposals + 1), () if over else (*here.refusals, step)
        history, broke = (*here.history, turn), here.broke_order
        if self.applied and orders_of(state) and breaks_order(step):
            broke = True
        return Situation(
            here.scenario, here.domain, state, here.start, violations, *counts, refusals, history, (), broke
        )


@dataclass(frozen=True)
class Env:
    """It holds no state. `suite` is where its episodes come from, for a policy that is fitted to the train split."""

    rules: Rules = Rules()
    suite: Suite | None = field(default=None, compare=False, repr=False)

    def step(self, situations: Sequence[Situation], proposals: Sequence[str | Call]) -> list[Proposal]:
        """Give every proposal a verdict, whatever its text holds, with one batched solve for each domain."""
        with collector_paused():
            tried = [self._try(here, proposal) for here, proposal in zip(situations, proposals, strict=True)]
        domains = [here.domain for here, (_, _, error) in zip(situations, tried, strict=True) if error is None]
        shadows = [shadow for _, shadow, error in tried if error is None]
        readings = iter(read_states(domains, shadows))  # with the collector on, since a simulator may leave cycles
        rules, made = self.rules, []
        with collector_paused():
            for here, proposal, (call, shadow, error) in zip(situations, proposals, tried, strict=True):
                if call is None or error is not None:
                    step = reject(call, error or "", here.start, here.violations)
                else:
                    step = verify(call, here.start, here.violations, next(readings))
                text = proposal if isinstance(proposal, str) else ""
                made.append(Proposal(here, text, step, shadow, rules.gate.admits(step), rules))
        return made

    def _try(self, here: Situation, proposal: str | Call) -> tuple[Call | None, Hashable, str | None]:
        """The call, the state that it leads to, and why it is invalid, if it is."""
        call = None
        try:
            call = self.parse(proposal, here) if isinstance(proposal, str) else proposal
            return call, apply_call(here.domain, here.state, call), None
        except InvalidCall as error:
            return call, here.state, str(error)

    def try_every_call(self, situation: Situation, thorough: bool = False) -> dict[str, list[Proposal]]:
        """A step with each of the calls that the domain lists for search, by actuator."""
        listed = situation.domain.search_calls(situation.state, thorough)
        calls = [call for options in listed.values() for call in options]
        tried = iter(self.step([situation] * len(calls), calls))
        return {actuator: [next(tried) for _ in options] for actuator, options in listed.items()}

    def parse(self, text: str, here: Situation) -> Call:
        """A move becomes the call that it stands for, so that a verified step says what was set."""
        if here.domain.briefs and (move := read_move(text)):
            return here.domain.briefing(here.state).call_for(move)
        return parse_call(text, here.domain, self.rules.joint)

    def prompt(self, situation: Situation, style: Style = "compact") -> Messages:
        return self.prompts([situation], style)[0]

    def prompts(self, situations: Sequence[Situation], style: Style) -> list[Messages]:
        return build_prompts(situations, style, self.rules.joint)


def apply_call(domain: Domain[Any], state: Hashable, call: Call) -> Hashable:
    """A joint call's parts apply in order, and one that is invalid voids them all."""
    for part in call.parts:
        state = domain.apply(state, part)
    return state
