"""Tick after tick: the shielded policy decides, the tick passes, and both are written down."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from silr_rl.domains.situations import per_domain
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import Proposal
from silr_rl.policies.shielded import Decision, Shielded
from silr_rl.runtime.progress import Progress, log
from silr_rl.store.journal import append_records, recover_records
from silr_rl.store.records import FORMAT
from silr_rl.timelines.base import Moment, Stretch, Timeline
from silr_rl.timelines.ticks import PassedTick, pass_ticks, situate
from silr_rl.verifier import Verdict

Tick = dict[str, Any]


def play_ticks(
    shielded: Shielded, timeline: Timeline, stretches: Sequence[Stretch], store: Path | None
) -> dict[str, list[Tick]]:
    """Each episode's ticks. The folder `store` keeps them as they come, so that they can be taken up again."""
    played: dict[str, list[Tick]] = {stretch.id: [] for stretch in stretches}
    if journal := store and store / "ticks.jsonl":
        recover_records(journal, lambda tick: played[tick["episode"]].append(tick))
    if done := sum(map(len, played.values())):
        log.info("Going on after %d ticks", done)
    progress, size = Progress("tick", sum(stretch.ticks for stretch in stretches), done), shielded.block_size
    for first in range(0, len(stretches), size):
        for ticks in _rounds(shielded, timeline, stretches[first : first + size], played):
            for tick in ticks:
                played[tick["episode"]].append(tick)
            if journal:
                append_records(journal, ticks)
            progress.update(done := done + len(ticks))
    return played


def _rounds(
    shielded: Shielded, timeline: Timeline, block: Sequence[Stretch], played: Mapping[str, Sequence[Tick]]
) -> Iterator[list[Tick]]:
    """A tick of each episode at a time, so that work is batched, from where those `played` leave off."""
    ends = {stretch.id: stretch.start.tick + stretch.ticks for stretch in block}
    reached: dict[str, Moment | None] = {stretch.id: stretch.start for stretch in block}  # None after a collapse
    timelines = {stretch.id: stretch.own or timeline for stretch in block}
    last = {name: played[name][-1]["next"] for name in reached if played[name]}
    reached |= {name: fields and timelines[name].load(fields) for name, fields in last.items()}
    while moments := {name: moment for name, moment in reached.items() if moment and moment.tick < ends[name]}:
        shielded.begin_block(next(iter(moments.values())).tick)
        began = time.perf_counter()
        decisions = shielded.decide(situate([timelines[name] for name in moments], [*moments], [*moments.values()]))
        if not any(played.values()) and all(decision.cut_short and not decision.proposals for decision in decisions):
            raise ConnectionError(f"{shielded.name} cannot take even the first prompt: {decisions[0].cut_short}")
        seconds = (time.perf_counter() - began) / len(decisions)
        passed = pass_ticks([decision.end for decision in decisions])
        energies = per_domain([timelines[name] for name in moments], [tick.happened for tick in passed], _energies)
        ticks = []
        for name, decision, tick, mwh in zip(moments, decisions, passed, energies, strict=True):
            reached[name] = tick.following if tick.reading.complete else None
            record = _record(timelines[name], name, decision, tick) | mwh
            record |= {"seconds": seconds, "next": reached[name] and timelines[name].dump(tick.following)}
            ticks.append(_finite(record))
        yield ticks


def _energies(timeline: Any, happened: list[Moment]) -> list[dict[str, float | None]]:
    energies = {"curtailed_mwh": timeline.curtailed_mwh(happened), "shed_mwh": timeline.shed_mwh(happened)}
    return [{key: None if mwh is None else mwh[n] for key, mwh in energies.items()} for n in range(len(happened))]


def _record(timeline: Timeline, name: str, decision: Decision, tick: PassedTick) -> Tick:
    return {
        "format": FORMAT,
        "episode": name,
        "tick": tick.happened.tick,
        "calls": [*map(_call, decision.proposals)],
        "fallback_calls": [*map(_call, decision.fallback)],
        "foreseen": decision.foreseen,
        "nearest_call": decision.nearest and format_call(decision.nearest, timeline.shorthands),
        "refused_calls": decision.refused,
        "invalid_calls": sum(made.step.verdict is Verdict.ERROR for made in decision.proposals),
        "out_of_context": decision.cut_short is not None,
        "intervention": decision.intervened,
        "violated": not tick.reading.recovered,
        "severity": dict(tick.reading.severity),
        "cost": tick.reading.cost,
        "operations": timeline.operations(tick.happened),
        **timeline.record(tick.happened),
    }


def _call(made: Proposal) -> dict[str, Any]:
    step = made.step
    return {"completion": made.text, "verdict": step.verdict.value, "reason": step.reason, "applied": made.applied}


def _finite(value: Any) -> Any:
    """A collapsed grid has no readings, and JSON no NaN."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
