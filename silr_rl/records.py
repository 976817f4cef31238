"""The stored form of a verified step, and the format version of everything that the package writes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, first_line, located
from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState

FORMAT = 1


def check_format(version: object) -> None:
    if str(version).strip().removesuffix(".0") != str(FORMAT):
        raise InputError(f"format {brief(version)} is not one that this silr_rl reads ({FORMAT}); upgrade silr_rl")


def dump_step(step: VerifiedStep) -> dict[str, Any]:
    return {
        "call": step.call and {"name": step.call.name, "arguments": dict(step.call.arguments)},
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
        path /= "steps.jsonl"
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    # Streamed, since the log of a long run outgrows the limit on input files.
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            with located(f"{path}, line {number}"):
                try:
                    record = json.loads(line)
                    check_format(record["format"])
                    steps = [load_step(item) for item in record.get("proposals", [record])]
                except InputError:
                    raise
                except (KeyError, TypeError, ValueError, RecursionError) as error:
                    raise InputError(f"not a record of verified steps ({first_line(error)})") from error
            yield from steps


def dump_violations(state: ViolationState) -> dict[str, Any]:
    return {
        "severity": dict(state.severity),
        "level": state.level.value,
        "margins": dict(state.margins),
        "penalty": state.penalty,
        "normalized": state.normalized,
    }


def load_violations(record: Mapping[str, Any]) -> ViolationState:
    return ViolationState(
        record["severity"], Level(record["level"]), record["margins"], record["penalty"], record["normalized"]
    )
