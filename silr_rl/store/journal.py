"""The journal of long work: a JSON line for each result as it comes, from which interrupted work goes on."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from silr_rl.errors import InputError
from silr_rl.store.records import FORMAT, read_log
from silr_rl.store.writing import json_lines

T = TypeVar("T")
_LINE_START = b'{"format": '


def append_records(journal: Path, records: Iterable[Mapping[str, Any]]) -> None:
    journal.parent.mkdir(parents=True, exist_ok=True)
    with journal.open("a", encoding="utf-8", newline="\n") as file:
        file.write(json_lines({"format": FORMAT, **record} for record in records))


def recover_records(journal: Path, load: Callable[[dict[str, Any]], T]) -> list[T]:
    """What `load` makes of each record. A last line that a kill tore is dropped, so that more can be appended."""
    if not journal.is_file():
        return []
    # Read first, so that a file which is no journal is refused as it stands.
    loaded = list(read_log(journal, load, growing=True))
    with journal.open("rb") as file:
        whole, torn = 0, b""
        for line in file:
            if line.endswith(b"\n"):
                whole += not line.isspace()
            else:
                torn = line
    if torn:
        if not whole and not _LINE_START.startswith(torn[: len(_LINE_START)]):
            raise InputError(f"{journal}: not a journal that silr_rl wrote")
        os.truncate(journal, journal.stat().st_size - len(torn))
    return loaded[:whole]  # the reader takes a last line that lacks only its end


def recover_folder(journal: Path, load: Callable[[dict[str, Any]], T]) -> list[T]:
    """The records of this process's journal, and of those that other processes keep beside it."""
    others = [
        path for path in sorted(journal.parent.glob("*.json*")) if path != journal and not path.name.startswith(".")
    ]
    return [record for path in others for record in read_log(path, load, growing=True)] + recover_records(journal, load)
