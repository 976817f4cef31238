"""The stored form of a verified step, and the format version of everything that the package writes."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from silr_rl.errors import InputError, brief, first_line, located
from silr_rl.verifier import Call, Level, Verdict, VerifiedStep, ViolationState

FORMAT = 1

T = TypeVar("T")


def check_format(version: object) -> None:
    if str(version).strip().removesuffix(".0") != str(FORMAT):
        raise InputError(f"format {brief(version)} is not one that this silr_rl reads ({FORMAT}); upgrade silr_rl")


def require_unchanged(folder: Path, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if changed := sorted(key for key in saved.keys() | given.keys() if saved.get(key) != given.get(key)):
        details = "; ".join(f"{key} was {saved.get(key)!r} and is now {given.get(key)!r}" for key in changed)
        raise InputError(f"{folder} cannot be resumed under another configuration, so use a new folder: {details}")


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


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
    for steps in read_log(path, lambda record: [load_step(item) for item in record.get("proposals", [record])]):
        yield from steps


def read_log(path: Path, load: Callable[[dict[str, Any]], T], *, growing: bool = False) -> Iterator[T]:
    """What `load` makes of each line. Streamed, since the log of a long run outgrows the limit on input files.

    A `growing` log belongs to a run that may be writing or was killed, so an unfinished last line is left out.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.strip() or (growing and not line.endswith(b"\n") and not _is_json(line)):
                continue
            with located(f"{path}, line {number}"), stored_record("a record of verified steps"):
                record = json.loads(line)
                check_format(record["format"])
                loaded = load(record)
            yield loaded


def _is_json(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


@contextmanager
def stored_record(what: str) -> Iterator[None]:
    """Report a missing or mistyped field, met while a stored record is taken apart, as bad input."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise InputError(f"not {what} ({cause})") from error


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
