"""Reading the records that the package wrote, each of which names its format version."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from silr_rl.errors import InputError, brief, first_line, located
from silr_rl.store.migration import as_json_lines, migrate
from silr_rl.store.reading import read_text

FORMAT = 2

T = TypeVar("T")


def check_format(version: object) -> int:
    """The version as a number, however a table or a person wrote it."""
    if (number := str(version).strip().removesuffix(".0")) not in map(str, range(1, FORMAT + 1)):
        raise InputError(
            f"format {brief(version)} is not one that this silr_rl reads (up to {FORMAT}); upgrade silr_rl"
        )
    return int(number)


def upgraded(record: Mapping[str, Any], kind: str = "", folder: Path = Path()) -> dict[str, Any]:
    """The record in today's format, which one that names none is taken to be in.

    Args:
        kind: `scenario`, or the name without a suffix of the file that holds such a record, as in `run_config`.
            A result, a line of a log and a situation need none.
        folder: where the record lies.
    """
    if check_format(record.get("format", FORMAT)) == FORMAT:
        return dict(record)
    with stored_record("a whole record"):
        return {**migrate(dict(record), kind, folder), "format": FORMAT}


def require_unchanged(folder: Path, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    if changed := sorted(key for key in saved.keys() | given.keys() if saved.get(key) != given.get(key)):
        details = "; ".join(f"{key} was {saved.get(key)!r} and is now {given.get(key)!r}" for key in changed)
        raise InputError(f"{folder} cannot be resumed under another configuration, so use a new folder: {details}")


def require_same_files(folder: Path, saved: Mapping[str, str], given: Mapping[str, str]) -> None:
    """Both are digests by role. A role that only one has says nothing."""
    if changed := changed_files(saved, given):
        raise InputError(
            f"{folder} was made before the {changed} changed, or a file it uses; undo that, or use a new folder"
        )


def changed_files(first: Mapping[str, str], second: Mapping[str, str]) -> str | None:
    return next((role for role in first if first[role] != second.get(role, first[role])), None)


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def read_record(path: Path, schema: type[T]) -> T:
    """One of our JSON files, checked against its class in `schemas`. Keys that the class lacks are kept."""
    from pydantic import TypeAdapter, ValidationError  # slow to import

    text = read_text(path)
    with located(path):
        try:
            record = json.loads(text)
            version = record["format"]
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError("damaged, or not written by silr_rl") from error
        check_format(version)
        record = upgraded(record, path.stem, path.parent)
        try:
            TypeAdapter(schema).validate_python(record)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg'].lower()}") from error
    return cast(T, record)


def read_log(path: Path, load: Callable[[dict[str, Any]], T], *, growing: bool = False) -> Iterator[T]:
    """What `load` makes of each line. Streamed, since the log of a long run outgrows the limit on input files.

    A `growing` log belongs to a run that may be writing or was killed, so an unfinished last line is left out.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        for number, line in enumerate(as_json_lines(file), 1):
            if not line.strip() or (growing and not line.endswith(b"\n") and not _is_json(line)):
                continue
            with located(f"{path}, line {number}"), stored_record("a record of verified steps"):
                record = json.loads(line)
                check_format(record["format"])
                loaded = load(upgraded(record))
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
