"""Writing files whole or not at all, and never over another's work."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from silr_rl.errors import InputError

LOCK = ".lock"
_OWN_SCRAP = re.compile(r"\.lock|\..+\.\d+\.tmp")


def json_lines(rows: Iterable[Any]) -> str:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json_document(value) + "\n")


def json_document(value: Any) -> str:
    """Indented, unless it is too large to be read by eye: indenting takes Python five times as long."""
    compact = json.dumps(value, allow_nan=False)
    return compact if len(compact) > 2**21 else json.dumps(value, indent=2)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_bytes(path: Path, data: bytes) -> None:
    """Write through a temporary file, so that a reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def require_new_file(path: Path) -> None:
    """Refuse, before any long work, an output path that is taken or cannot be written."""
    if path.exists():
        raise InputError(f"{path} already exists; choose another name or remove it")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder")


def require_new_folder(path: Path, leftovers: Collection[str] = ()) -> None:
    """The same for a folder. It may exist, if it holds nothing but a lock, unfinished writes and these leftovers."""
    if not path.is_dir() or any(not (_OWN_SCRAP.fullmatch(p.name) or p.name in leftovers) for p in path.iterdir()):
        require_new_file(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """One writer for a folder, which is removed again if it is new and stays empty. A dead process holds no lock."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another process; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        with suppress(OSError):
            if [path.name for path in folder.iterdir()] == [LOCK]:
                (folder / LOCK).unlink()
                for path in made:
                    path.rmdir()
        lock.release()
