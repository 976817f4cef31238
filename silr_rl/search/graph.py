"""Exhaustive search over a domain's coarse calls under the structured gate."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import MAX_STEPS, Env
from silr_rl.search.planner import BEAM_WIDTH, find_recovery
from silr_rl.verifier import Call, InvalidCall, VerifiedStep, ViolationState, verify

# Of the states first reached at one depth, only this many are searched on: those with the lowest penalty.
MAX_WIDTH = 2_000
# A large system gets fewer, so that one depth takes at most this many readings of an element.
MAX_READINGS = 700_000


class Edge(NamedTuple):
    """Without a situation, since many paths lead to one state."""

    step: VerifiedStep
    state: Hashable


class CallGraph:
    """The states that one episode can reach, each simulated once and only when a question needs it.

    `exhaustive` turns false once a search has had to leave states out.
    """

    def __init__(self, situation: Situation, extra_calls: Sequence[Call] = ()) -> None:
        self._domain, self._start, self.extra_calls = situation.domain, situation.start, extra_calls
        self._readings: dict[Hashable, ViolationState] = {situation.state: situation.violations}
        self._admitted: dict[Hashable, list[Edge]] = {}
        self._distances: dict[Hashable, int | None] = {}
        self.exhaustive = True
        per_state = len(self._domain.coarse_calls(situation.state)) * len(situation.violations.measured)
        self._width = min(MAX_WIDTH, max(BEAM_WIDTH, MAX_READINGS // max(1, per_state)))

    def admitted(self, state: Hashable) -> list[Edge]:
        self._expand([state])
        return self._admitted[state]

    def layers(self, state: Hashable, max_steps: int = MAX_STEPS) -> Iterator[list[Hashable]]:
        """The unrecovered states that are first reached after 0, 1, … `max_steps` − 1 calls."""
        layer, seen = [state], {state}
        for _ in range(max_steps):
            self._expand(layer)
            yield layer
            reached = {t.state: t.step.after for s in layer for t in self._admitted[s] if t.state not in seen}
            seen.update(reached)
            layer = [state for state, violations in reached.items() if not violations.recovered]
            if len(layer) > self._width:
                layer, self.exhaustive = sorted(layer, key=lambda s: reached[s].penalty or 0.0)[: self._width], False
            if not layer:
                return

    def distance(self, state: Hashable) -> int | None:
        """The fewest admitted calls that recover from a state, or None if an episode's steps are too few."""
        if state not in self._distances:
            self._read([state])
            self._distances[state] = 0 if self._readings[state].recovered else self._search(state)
        return self._distances[state]

    def _search(self, state: Hashable) -> int | None:
        visited: list[Hashable] = []
        depth = 0
        for depth, layer in enumerate(self.layers(state), 1):
            if any(trial.step.after.recovered for here in layer for trial in self._admitted[here]):
                return depth
            visited += layer
        if depth < MAX_STEPS and self.exhaustive:  # a dead end, and so is every state inside it
            self._distances.update(dict.fromkeys(visited))
        return None

    def _expand(self, states: Iterable[Hashable]) -> None:
        readings = self._readings
        moves = {state: self._moves(state) for state in states if state not in self._admitted}
        self._read([*moves, *(shadow for options in moves.values() for _, shadow in options)])
        for state, options in moves.items():
            before = readings[state]
            steps = ((verify(call, self._start, before, readings[shadow]), shadow) for call, shadow in options)
            self._admitted[state] = [Edge(step, shadow) for step, shadow in steps if step.safe]

    def _moves(self, state: Hashable) -> list[tuple[Call, Hashable]]:
        moves = []
        for call in (*self._domain.coarse_calls(state), *self.extra_calls):
            try:
                moves.append((call, self._domain.apply(state, call)))
            except InvalidCall:  # found at another state, or listed by a user's domain that then refuses it
                continue
        return moves

    def _read(self, states: Iterable[Hashable]) -> None:
        if new := [state for state in dict.fromkeys(states) if state not in self._readings]:
            self._readings.update(zip(new, self._domain.read(new), strict=True))


def recovery_graph(situation: Situation) -> CallGraph:
    """Where the coarse calls are too coarse for any recovery, the calls of the planner's path join them."""
    graph = CallGraph(situation)
    if graph.distance(situation.state) is None and (path := find_recovery(situation)):
        return CallGraph(situation, [trial.step.call for trial in path if trial.step.call])
    return graph


def coarse_steps(situation: Situation) -> list[VerifiedStep]:
    calls = situation.domain.coarse_calls(situation.state)
    return [trial.step for trial in Env().step([situation] * len(calls), calls)]
