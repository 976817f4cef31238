"""Where an episode stands."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from silr_rl.verifier import Call, VerifiedStep, ViolationState


class Turn(NamedTuple):
    """An earlier proposal and the state that it was made at. `call` is None unless the domain accepted it."""

    state: Hashable
    call: Call | None
    reason: str
    applied: bool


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
        history: every proposal so far.
        draw: which of several samples is being asked for here.
    """

    scenario: str
    state: Any
    start: ViolationState
    violations: ViolationState
    steps: int = 0
    proposals: int = 0
    refusals: tuple[VerifiedStep, ...] = ()
    history: tuple[Turn, ...] = ()
    draw: int = 0

    @property
    def moment(self) -> tuple[str | int, ...]:
        """Seeds a random answer, so that it does not depend on which episodes share a batch."""
        return (self.scenario, self.proposals, self.draw)[: 3 if self.draw else 2]
