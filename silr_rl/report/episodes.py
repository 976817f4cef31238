"""Episodes in the form that the page's viewer reads. The page spells out their invisible characters."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from silr_rl.errors import printable
from silr_rl.report.blocks import Episodes, Example, Record
from silr_rl.rewards.arms import is_stall
from silr_rl.store.records import read_log
from silr_rl.store.steps import load_step

EPISODES_PER_OUTCOME = 25
# Of a severity, by the kind of domain and the family. A user's domain has its own, which only its `readings` can tell.
_GRID_UNITS = {"loading": "% of rating", "voltage": "p.u."}
_UNITS = dict.fromkeys(("anm", "feeder", "grid"), _GRID_UNITS) | {"citylearn": {"soc": "kWh", "feeder": "kW"}}


def traced_episodes(label: str, path: Path, per_outcome: int) -> Episodes:
    """The first few episodes of each outcome, of each network in turn, and the first of each cause, however rare."""
    candidates, firsts, diagrams = [], dict[str, Record](), {}
    seen: Counter[tuple[str, str]] = Counter()
    for episode in read_log(path, _episode):
        if diagram := episode.pop("diagram"):  # a network's first trace has it
            diagrams[episode["network"]] = diagram
        seen[kind := (episode["network"], episode["outcome"])] += 1
        if firsts.setdefault(episode["failure"], episode) is episode or seen[kind] <= per_outcome:
            candidates.append((seen[kind], episode))
    chosen, outcomes = {id(episode) for episode in firsts.values()}, Counter[str]()
    for _, episode in sorted(candidates, key=lambda candidate: candidate[0]):
        outcomes[episode["outcome"]] += 1
        if outcomes[episode["outcome"]] <= per_outcome:
            chosen.add(id(episode))
    kept = [episode for _, episode in candidates if id(episode) in chosen]
    shown = {episode["network"] for episode in kept}
    return Episodes(
        label, kept, _source(path), {name: diagrams[name] for name in diagrams if name in shown}, seen.total()
    )


def plan_episode(trace: Record, authors: Sequence[str]) -> Episodes:
    episode = _episode(trace)
    for step, author in zip(episode["steps"], authors, strict=True):
        step["status"] = f"by {author}"
    return Episodes("plan", [episode], diagrams={episode["network"]: episode.pop("diagram")}, is_plan=True)


def example_in(traces: Path, scenario: str) -> Example:
    example = Example(scenario)
    example.source = _source(traces)
    return example


def _source(traces: Path) -> str:
    """A digest, since a page is passed on and should name no folder."""
    return hashlib.sha256(bytes(traces.resolve())).hexdigest()[:12]


def viewed_step(record: Record, status: str) -> dict[str, Any]:
    step = load_step(record)
    states = (step.start, step.before, step.after)
    elements = sorted({element for state in states for element in state.severity})
    arguments = step.call and ", ".join(f"{name}={value!r}" for name, value in step.call.arguments.items())
    return {
        "status": status,
        "applied": bool(record.get("applied", True)),
        "prompt": [[str(message["role"]), _said(message)] for message in record.get("prompt", ())],
        "completion": str(record["completion"]),
        "call": step.call and printable(f"{step.call.name}({arguments})"),
        "verdict": step.verdict.value,
        "stall": is_stall(step),
        "reason": str(step.reason),
        "severities": [[name, *(float(state.severity.get(name, 0)) for state in states)] for name in elements],
    }


def _episode(trace: Record) -> dict[str, Any]:
    steps = [
        viewed_step(proposal, f"step {proposal['step'] + 1}, {'applied' if proposal['applied'] else 'not applied'}")
        | _moment(proposal["shadow"], proposal["shadow"]["changes"])
        for proposal in trace["proposals"]
    ]
    outcome, failure = (str(trace[key] or "").replace("_", " ") for key in ("outcome", "failure"))
    found = trace["proposals"][0]["before"] if steps else trace["end"]
    severities = [[str(name), *[float(sigma)] * 3] for name, sigma in sorted(found["severity"].items())]
    grid = {
        "network": str(trace["network"] or ""),
        "diagram": trace["diagram"] and _diagram(trace["diagram"]),
        "units": _UNITS.get(str(trace.get("domain")).partition(":")[0], {}),
        "start": {**_moment(trace, []), "severities": severities},
    }
    return {"scenario": str(trace["scenario"]), "outcome": outcome, "failure": failure, "steps": steps, **grid}


def _moment(stored: Record, changes: Sequence[Record]) -> dict[str, Any]:
    return {
        "open": [*map(str, stored["open"])],
        "readings": [[str(name), str(text)] for name, text in stored["readings"].items()],
        "changes": [
            {key: str(change[key]) for key in ("device", "text")}
            | {key: [*map(str, change[key])] for key in ("buses", "branches")}
            for change in changes
        ],
    }


def _diagram(stored: Record) -> dict[str, Any]:
    """As lists of checked values, so that the viewer needs no check of its own."""
    places = {name: (float(x), float(y)) for name, (x, y) in stored["buses"].items()}
    return {
        "buses": [[name, *place] for name, place in places.items()],
        "branches": [
            [name, [places[bus] for bus in ends], str(stored["labels"].get(name, name))]
            for name, ends in stored["branches"].items()
        ],
        "devices": [[str(name), *places[bus]] for bus, name in stored["devices"]],
    }


def _said(message: Record) -> str:
    return "".join([message["content"], *(json.dumps(call["function"]) for call in message.get("tool_calls", ()))])
