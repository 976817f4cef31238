"""The stored form of a verified step."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from silr_rl.store.records import read_log
from silr_rl.store.runs import STEPS
from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState, dump_call


def dump_step(step: VerifiedStep) -> dict[str, Any]:
    return {
        "call": step.call and dump_call(step.call),
        "verdict": step.verdict.value,
        "reason": step.reason,
        "start": dump_violations(step.start),
        "before": dump_violations(step.before),
        "after": dump_violations(step.after),
    }


def load_step(record: Mapping[str, Any]) -> VerifiedStep:
    call = record["call"]
    return VerifiedStep(
        call and Call(call["name"], call["arguments"]),
        Verdict(record["verdict"]),
        record["reason"],
        *(load_violations(record[key]) for key in ("start", "before", "after")),
    )


def read_steps(path: str | Path) -> Iterator[VerifiedStep]:
    """Every verified step in a run folder, in its `steps.jsonl`, or in a file of evaluation traces."""
    path = Path(path)
    if path.is_dir():
        path /= STEPS
    for steps in read_log(
        path, lambda record: [load_step(item) for item in record.get("proposals", [record])], growing=path.name == STEPS
    ):
        yield from steps


def dump_violations(state: ViolationState) -> dict[str, Any]:
    return {
        "severity": dict(state.severity),
        "level": state.level.value,
        "margins": dict(state.margins),
        "penalty": state.penalty,
        "normalized": state.normalized,
        "cost": state.cost,
    }


def load_violations(record: Mapping[str, Any]) -> ViolationState:
    common = (record["severity"], Level(record["level"]), record["margins"], record["penalty"], record["normalized"])
    return ViolationState(*common, cost=record["cost"])
