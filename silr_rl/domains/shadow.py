"""Trying calls on shadows of live states."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from silr_rl.domains.protocol import Domain
from silr_rl.verifier import Call, InvalidCall, VerifiedStep, ViolationState, reject, verify


@dataclass(frozen=True, slots=True)
class Situation:
    """A point in an episode: all that a policy or the verifier needs to know.

    Attributes:
        scenario: the id of the scenario that the episode began from.
        state: the domain's live state.
        start: Φ at the start of the episode.
        violations: Φ of the live state.
        steps: steps used so far.
        proposals: calls proposed so far, refused ones included.
        refusals: the refused proposals of the current step.
    """

    scenario: str
    state: Hashable
    start: ViolationState
    violations: ViolationState
    steps: int = 0
    proposals: int = 0
    refusals: tuple[VerifiedStep, ...] = ()

    def after(self, trial: "Trial") -> "Situation":
        """The situation once a tried call is applied."""
        return Situation(self.scenario, trial.state, self.start, trial.step.after, self.steps + 1, self.proposals + 1)


class Trial(NamedTuple):
    """A verified step and the shadow state that it leads to."""

    step: VerifiedStep
    state: Hashable


def try_calls(domain: Domain[Any], situations: Sequence[Situation], calls: Sequence[Call]) -> list[Trial]:
    """Verify each call in its situation, with one batched solve."""
    trials: dict[int, Trial] = {}
    shadows: dict[int, Hashable] = {}
    for index, (situation, call) in enumerate(zip(situations, calls, strict=True)):
        try:
            shadows[index] = domain.apply(situation.state, call)
        except InvalidCall as error:
            trials[index] = refuse(situation, call, error)
    readings = domain.read(list(shadows.values())) if shadows else []
    for (index, shadow), after in zip(shadows.items(), readings, strict=True):
        situation = situations[index]
        trials[index] = Trial(verify(calls[index], situation.start, situation.violations, after), shadow)
    return [trials[index] for index in range(len(calls))]


def refuse(situation: Situation, call: Call | None, error: InvalidCall) -> Trial:
    return Trial(reject(call, str(error), situation.start, situation.violations), situation.state)


def try_every_call(domain: Domain[Any], situation: Situation) -> dict[str, list[Trial]]:
    """The trial of each of the domain's listed calls, by actuator."""
    listed = domain.calls(situation.state)
    calls = [call for options in listed.values() for call in options]
    trials = iter(try_calls(domain, [situation] * len(calls), calls))
    return {actuator: [next(trials) for _ in options] for actuator, options in listed.items()}
