"""Writing files whole or not at all, and never over another's work."""

import json
import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, Unsaved

_OWN_SCRAP = re.compile(r"\.lock|\..+\.\d+\.tmp")


def json_lines(rows: Iterable[Any]) -> str:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def write_json(path: Path, value: Any, *, new: bool = False) -> None:
    write_text(path, json_document(value) + "\n", new=new)


def json_document(value: Any) -> str:
    """Indented, unless it is too large to be read by eye: indenting takes Python five times as long."""
    compact = json.dumps(value, allow_nan=False)
    return compact if len(compact) > 2**21 else json.dumps(value, indent=2)


def write_text(path: Path, text: str, *, new: bool = False) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"), new=new)


def write_bytes(path: Path, data: bytes, *, new: bool = False) -> None:
    """Write through a temporary file, so that a reader never sees half of it. A `new` file replaces none."""
    temporary = path.with_name(f".{path.name}.{secrets.randbits(48)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        (_move_to_new if new else Path.replace)(temporary, path)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _move_to_new(temporary: Path, path: Path) -> None:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        kept = temporary.rename(path.with_stem(f"{path.stem}-{secrets.token_hex(4)}"))
        raise InputError(f"{path} was made by something else meanwhile, so this result is in {kept}") from None
    try:
        temporary.replace(path)
    except OSError:
        path.unlink()
        raise


@contextmanager
def keeping(result: object) -> Iterator[None]:
    """Around the writes that end long work, so that its result outlives their failure."""
    try:
        yield
    except OSError as error:
        raise Unsaved(str(error), result) from error


def require_new_file(path: Path) -> None:
    """Refuse, before any long work, an output path that is taken or cannot be written."""
    if path.exists():
        raise _taken(path)
    _require_writable(path)


def _taken(path: Path) -> InputError:
    return InputError(f"{path} already exists; choose another name or remove it")


def _require_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a writable folder")


def require_new_folder(path: Path, leftovers: Collection[str] = ()) -> None:
    """The same for a folder. It may exist, if it holds nothing but a lock, unfinished writes and these leftovers."""
    try:  # in one look, since another process of the same launch may be making the folder
        names = os.listdir(path)
    except FileNotFoundError:
        return _require_writable(path)
    except NotADirectoryError:
        return require_new_file(path)
    if any(not (_OWN_SCRAP.fullmatch(name) or name in leftovers) for name in names):
        raise _taken(path)
