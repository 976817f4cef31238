"""The search of `opf` among the settings of taps, capacitors and switches.

Where every lever has steps and there are few settings, it tries them all. Otherwise it optimises under one topology
after another, the most promising first, and then tries the steps next to the best setting that it has found.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from silr_rl.domains.fields import Numbers, as_table
from silr_rl.domains.power.optimum import Candidate, descend, excess
from silr_rl.domains.power.plant import Plant
from silr_rl.domains.power.variants import Variants

MAX_SETTINGS, MAX_TOPOLOGIES = 20_000, 500  # for trying them all
# So many topologies in a row that are no better end the search. A large network gets the fewest.
_PATIENCE, _PATIENT_READINGS = (3, 16), 20_000
_NEIGHBOURS = 8  # steps next to a setting, under which the other levers are optimised again
_BATCH = 2_000


def search_settings(plant: Plant, state: Any, optimise: Callable[[Any], Candidate]) -> Candidate:
    """`optimise` leaves a state's switches as they are."""
    if not plant.controls:
        return optimise(state)
    if settings := _every_setting(plant, state):
        return min(_judged(plant, state, settings))
    best = _best_topology(plant, state, optimise(state))
    while (near := min(_next_steps(plant, state, best), default=best)).beats(best):
        best = near
    return best


def _judged(plant: Plant, state: Any, settings: Sequence[Numbers]) -> Iterator[Candidate]:
    for first in range(0, len(settings), _BATCH):
        states = Variants(state, as_table(settings[first : first + _BATCH]))
        levels = plant.levels(states, solution := plant.solve(states))
        figures = np.nan_to_num([excess(levels), solution.cost], nan=np.inf, posinf=np.inf).tolist()
        yield from map(Candidate, *figures, settings[first : first + _BATCH])


def _every_setting(plant: Plant, state: Any) -> list[Numbers]:
    """Or none, if they are too many."""
    _, least, most = plant.reach_of(state)
    movable = {n: plant.levers[n] for n in np.flatnonzero(least < most).tolist()}
    if not all(lever.step for lever in movable.values()):
        return []
    steps = {
        n: sorted({lever.nearest(step, least[n], most[n]) for step in np.clip(lever.listed, least[n], most[n])})
        for n, lever in movable.items()
    }
    count = math.prod(map(len, steps.values()))
    seen = {state}
    for here in (topologies := [state]):
        if len(topologies) > min(MAX_TOPOLOGIES, MAX_SETTINGS // count):
            return []
        reached = [there for there in _switched(plant, here) if there not in seen]
        topologies += reached
        seen.update(reached)
    return [
        points
        for here in topologies
        for points in product(*(map(float, steps.get(n, [value])) for n, value in enumerate(here.set_points)))
    ]


def _switched(plant: Plant, state: Any) -> list[Any]:
    return [plant.moved(state, switching) for switching in plant.switchings(state)]


def _best_topology(plant: Plant, state: Any, best: Candidate) -> Candidate:
    """A topology's promise is the better of what it gives with the other levers at rest, and as they were found."""
    patience = int(np.clip(_PATIENT_READINGS // (len(plant.levers) * len(plant.elements)), *_PATIENCE))
    seen, found, misses = {plant.closed(state)}, best, 0
    pending: list[Candidate] = []
    while True:
        # Solving a large network's topologies takes long, so there the search goes on only from the best.
        if found is best or patience > _PATIENCE[0]:
            around = _switched(plant, state._replace(set_points=found.set_points))
            new = [there.set_points for there in around if plant.closed(there) not in seen]
            seen.update(map(plant.closed, around))
            resting = [plant.moved(state, {n: points[n] for n in plant.switches}).set_points for points in new]
            judged = [*_judged(plant, state, new + resting)]
            for pair in zip(judged, judged[len(new) :], strict=False):
                heapq.heappush(pending, min(pair))
        if not pending or misses == patience:
            return best
        start = heapq.heappop(pending).set_points
        found = descend(plant, state._replace(set_points=start), np.array(start))
        best, misses = (found, 0) if found.beats(best) else (best, misses + 1)


def _next_steps(plant: Plant, state: Any, best: Candidate) -> Iterator[Candidate]:
    """A linear program misjudges a long step, above all in the losses, so these are judged by the power flow."""
    state = state._replace(set_points=best.set_points)
    now, least, most = plant.reach_of(state)
    steps = [{n: now[n].item() + by} for n in plant.controls for by in (-1, 1) if least[n] <= now[n] + by <= most[n]]
    if not steps:
        return
    judged = sorted(_judged(plant, state, [plant.moved(state, step).set_points for step in steps]))
    yield judged[0]
    for near in (best, *judged[:_NEIGHBOURS]):
        yield descend(plant, state, np.array(near.set_points), frozen=plant.controls)
