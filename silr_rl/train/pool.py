"""The states that GRPO samples at: those that the policy itself reaches under the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from silr_rl.agent.episodes import outcome_of
from silr_rl.agent.prompts import Style
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation, Trial
from silr_rl.rewards.callback import dataset_row
from silr_rl.verifier import Gate

Row = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """The completions sampled at one state, with their trials and rewards. `notes` go into each one's log line."""

    row: Row
    situation: Situation
    texts: Sequence[str]
    trials: Sequence[Trial]
    rewards: Sequence[float]
    notes: Sequence[Mapping[str, Any]] = ()

    def first_admitted(self, gate: Gate) -> int | None:
        """The first, not the best: the next state must be one that the policy would reach by itself."""
        return next((index for index, trial in enumerate(self.trials) if gate.admits(trial.step)), None)


def next_row(domain: Domain[Any], group: Group, gate: Gate, horizon: int, style: Style) -> Row | None:
    """The row at which the group's episode goes on, or None if it is over and a fresh scenario takes its place."""
    index = group.first_admitted(gate)
    if index is None:
        return None
    reached = group.situation.after(group.trials[index])
    return None if outcome_of(reached, horizon) else dataset_row(domain, reached, style)
