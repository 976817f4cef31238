"""The loop over ticks. Episodes advance together, so that work is batched."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from silr_rl.env.rules import Transition
from silr_rl.operation.operators import Operator
from silr_rl.operation.turns import Guard, Turn, situate, take_turns
from silr_rl.store.records import FORMAT
from silr_rl.timelines.base import Moment, Stretch, Timeline
from silr_rl.verifier import Verdict, ViolationState

Tick = dict[str, Any]


def play(
    timeline: Timeline,
    operator: Operator,
    guard: Guard,
    stretches: Sequence[Stretch],
    done: Mapping[str, Sequence[Tick]],
) -> Iterator[list[Tick]]:
    """The records of each round of ticks, from where those that are `done` leave off. A collapse ends an episode."""
    policies, size = [own.policy for own in (operator, guard.fallback) if own], operator.policy.block_size
    for block in (stretches[first : first + size] for first in range(0, len(stretches), size)):
        ends = {own.id: own.start.tick + own.ticks for own in block}
        last = {own.id: done[own.id][-1]["next"] for own in block if done.get(own.id)}
        moments: dict[str, Any] = {own.id: own.start for own in block} | {
            name: at and timeline.load(at) for name, at in last.items()
        }
        while moments := {name: own for name, own in moments.items() if own and own.tick < ends[name]}:
            for policy in (policy for policy in policies if policy.samples):
                policy.begin_block(next(iter(moments.values())).tick)
            began = time.perf_counter()
            turns = take_turns(timeline, operator, guard, situate(timeline, [*moments], [*moments.values()]))
            if not any(done.values()) and all(turn.cut_short and not turn.proposals for turn in turns):
                raise ConnectionError(f"{operator.policy.name} cannot take even the first prompt: {turns[0].cut_short}")
            seconds = (time.perf_counter() - began) / len(turns)
            happened = [timeline.happen(turn.end.state) for turn in turns]
            readings = timeline.read(happened)
            energies = {"curtailed_mwh": timeline.curtailed_mwh(happened), "shed_mwh": timeline.shed_mwh(happened)}
            following, records = timeline.follow(happened), []
            for n, name in enumerate(moments):
                moments[name] = following[n] if readings[n].complete else None
                own = {
                    **{key: None if mwh is None else mwh[n] for key, mwh in energies.items()},
                    "seconds": seconds,
                    "next": moments[name] and timeline.dump(following[n]),
                }
                records.append(_finite(_record(timeline, name, turns[n], happened[n], readings[n]) | own))
            yield records


def _record(timeline: Timeline, name: str, turn: Turn, happened: Moment, reading: ViolationState) -> Tick:
    def listed(proposals: Sequence[Transition] | None) -> list[dict[str, Any]]:
        return [
            {
                "completion": made.text,
                "verdict": made.step.verdict.value,
                "reason": made.step.reason,
                "applied": made.applied,
            }
            for made in proposals or ()
        ]

    return {
        "format": FORMAT,
        "episode": name,
        "tick": happened.tick,
        "calls": listed(turn.proposals),
        "fallback_calls": listed(turn.fallback),
        "refused_calls": turn.refused,
        "invalid_calls": sum(made.step.verdict is Verdict.ERROR for made in turn.proposals),
        "out_of_context": turn.cut_short is not None,
        "intervention": turn.intervened,
        "violated": not reading.recovered,
        "severity": dict(reading.severity),
        "cost": reading.cost,
        **timeline.record(happened),
    }


def _finite(value: Any) -> Any:
    """A collapsed grid has no readings, and JSON no NaN."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
