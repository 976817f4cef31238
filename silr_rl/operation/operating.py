"""`operate`: a policy on a timeline, from its settings to its summary."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, refuse_idle, require_positive
from silr_rl.models.sources import Serving, is_endpoint
from silr_rl.operation.operators import Operator, make_operator
from silr_rl.operation.summary import summarize
from silr_rl.operation.ticks import Tick, play
from silr_rl.operation.turns import Guard, make_guard
from silr_rl.policies.loading import PolicySpec
from silr_rl.policies.options import PolicyOptions
from silr_rl.runtime.progress import Progress, log
from silr_rl.store.evaluations import EvaluationFolder
from silr_rl.store.records import FORMAT, read_log
from silr_rl.store.writing import json_lines, locked, write_text
from silr_rl.timelines.base import Stretch, Timeline
from silr_rl.timelines.loading import load_timeline

MAX_CALLS = 100


@dataclass(frozen=True)
class Operation:
    """`summary` is what `silr operate --json` prints."""

    summary: Mapping[str, Any]
    _ticks: Mapping[str, Sequence[Tick]] = field(repr=False)

    def traces(self) -> Iterator[Tick]:
        """A JSON-ready record for each tick, episode after episode."""
        return (tick for played in self._ticks.values() for tick in played)


def operate(
    policy: PolicySpec,
    timeline: str | Path = "anm6easy",
    *,
    gate: str = "none",
    fallback: PolicySpec | None = None,
    reserve: float = 0.0,
    foresight: bool = False,
    ticks: int | None = None,
    episodes: int | None = None,
    calls: int | None = None,
    joint: bool | None = None,
    seed: int = 0,
    temperature: float = 0.0,
    prompt: str | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
    out: str | Path | None = None,
    resume: bool = False,
) -> Operation:
    """Run a policy through a timeline's ticks.

    Args:
        policy: as for `evaluate`; or `hold`, gym-anm's `mpc` or `mpc-perfect`, or CityLearn's `rbc`.
        timeline: `anm6easy`, `anm:FILE.py:Environment`, `citylearn:DATASET`, `grid:NETWORK` or a file of scenarios,
            with an optional `:split`.
        gate: the shield. A call that it refuses is not applied.
        fallback: the policy that acts when the proposals run out; by default `rule`, or without one `planner`.
        reserve: while the batteries hold less than this share of their charge, the fallback operates alone.
        foresight: show the policy and the shadow each tick's true loads and generation, and not the last measured.
        ticks: in each episode; by default the timeline's own number.
        episodes: how many; by default one, or all of a split's.
        calls: the most that the policy may make in a tick; by default as a run trained, or three.
        joint: let one proposal hold several calls.
        seed: of the first of a gym-anm environment's episodes, and for sampling.
        temperature, prompt, model, api_key_env: as for `evaluate`.
        out: a new folder for the summary and the ticks.
        resume: go on with the operation in `out`.
    """
    require_positive(ticks=ticks, episodes=episodes, calls=calls)
    if resume and out is None:
        raise InputError("to resume, name the operation's folder with --out")
    if (calls or 0) > MAX_CALLS:
        raise InputError(f"{calls:,} calls in a tick are more than the limit of {MAX_CALLS}")
    if folder := EvaluationFolder(Path(out).expanduser()) if out else None:
        folder.check(resume)
    serving = Serving(model, api_key_env=api_key_env).check([policy, fallback])
    options = PolicyOptions(
        temperature, seed=seed, prompt=prompt, serving=serving if is_endpoint(policy) else Serving()
    )
    source = load_timeline(timeline, foresight)
    if len(stretches := source.stretches(episodes, seed, ticks)) < (episodes or 0):
        raise InputError(
            f"episodes: this timeline has {len(stretches)}, not {episodes}; a split such as :test may have more"
        )
    spare_options = PolicyOptions(seed=seed, serving=serving if is_endpoint(fallback) else Serving())
    guard = make_guard(source.timeline, gate, fallback, spare_options, reserve)
    operator = make_operator(policy, source.timeline, options, calls)
    if not (resume and folder and folder.settings.is_file()):  # what has begun goes on with the options that it had
        given = [name for name, value in {"calls": calls, "joint": joint}.items() if value is not None]
        refuse_idle((name for name in given if name in operator.ignores), f"on {operator.policy.name}")
        if (
            seed
            and not source.timeline.seeded
            and all("seed" in own.ignores for own in (operator, guard.fallback) if own)
        ):
            refuse_idle(["seed"], f"here, since neither {source.name} nor {operator.policy.name} draws with it")
    operator.policy.joint = operator.policy.joint if joint is None else joint
    settings = {
        "format": FORMAT,
        "policy": operator.policy.name,
        **operator.policy.settings(guard.env(source.timeline, operator)),
        "timeline": source.name,
        "gate": guard.gate.name,
        "fallback": guard.fallback and guard.fallback.policy.name,
        "reserve": reserve,
        "foresight": foresight or any(own.foresight for own in (operator, guard.fallback) if own),
        "calls_per_tick": operator.calls,
        "joint": operator.policy.joint,
        "seed": seed,
    }
    with ExitStack() as stack:
        if folder:
            stack.enter_context(locked(folder.path))
            folder.check(resume)  # again, now that no other operation can take it
            spare = {
                f"fallback's {role}": digest
                for role, digest in (guard.fallback.policy.digests if guard.fallback else {}).items()
            }
            lengths = json.dumps([(stretch.id, stretch.ticks) for stretch in stretches]).encode()
            episodes_run = {"suite": source.name, "scenarios": hashlib.sha256(lengths).hexdigest()}
            folder.claim(settings | episodes_run, {**source.files, **operator.policy.digests, **spare}, writes=True)
        played = play_all(source.timeline, operator, guard, stretches, folder.answers if folder else None)
        operation = Operation(
            {**settings, "kind": "operation", **summarize(source.timeline, stretches, played)}, played
        )
        if folder:
            folder.finish(operation.summary, operation.traces())
    return operation


def play_all(
    timeline: Timeline, operator: Operator, guard: Guard, stretches: Sequence[Stretch], store: Path | None
) -> dict[str, list[Tick]]:
    """Each episode's ticks. The folder `store` keeps them as they come, so that they can be taken up again."""
    played: dict[str, list[Tick]] = {stretch.id: [] for stretch in stretches}
    with ExitStack() as stack:
        if journal := store and store / "ticks.jsonl":
            for tick in read_log(journal, dict, growing=True) if journal.is_file() else ():
                played[tick["episode"]].append(tick)
            write_text(journal, json_lines(tick for own in played.values() for tick in own))  # without a torn last line
            file = stack.enter_context(journal.open("a", encoding="utf-8"))
        if done := sum(map(len, played.values())):
            log.info("Going on after %d ticks", done)
        progress = Progress("tick", sum(stretch.ticks for stretch in stretches), done)
        for records in play(timeline, operator, guard, stretches, played):
            for tick in records:
                played[tick["episode"]].append(tick)
            if journal:
                print(json_lines(records), end="", file=file, flush=True)
            progress.update(done := done + len(records))
    return played
