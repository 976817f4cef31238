"""Runs and data files may come from a stranger, so code that only they name needs the user's consent.

Naming code yourself is consent. That is remembered in the user's own folder, which no received file can write to.
"""

import hashlib
import os
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from platformdirs import user_state_path

from silr_rl.errors import InputError

FLAG = "--trust-code"

T = TypeVar("T")
_TRUSTED = ContextVar("trusted", default=False)
_OPENED = ContextVar[str | Path | None]("opened", default=None)


class Untrusted(InputError):
    pass


def trust_code() -> AbstractContextManager[None]:
    """Inside this `with` block, a run or a data file may run the Python code and the model code that it names."""
    return _set(_TRUSTED, True)


def is_trusted() -> bool:
    return _TRUSTED.get()


def opening(origin: str | Path | None) -> AbstractContextManager[None]:
    """Code that is imported inside is named by this run or file. With None, the user names it."""
    return _set(_OPENED, origin)


def opened() -> str | Path | None:
    return _OPENED.get()


def require_consent(origin: str | Path, code: str, place: str, name: str | None = None) -> None:
    """`code` describes what would run, `place` is what consent is remembered under, and `silr trust` takes `name`."""
    if not (is_trusted() or os.path.isfile(_record(place))):
        advice = f" If it is your own, say so once with `silr trust {shlex.quote(name)}`" if name else ""
        raise Untrusted(
            f"{origin} asks to run {code}; if you trust it, add {FLAG},"
            f" or in Python use `with silr_rl.trust_code():`.{advice}"
        )


def remember(place: str) -> Path:
    """Each consent is a file of its own, so that processes need no lock and deleting the file takes it back."""
    if not (record := _record(place)).is_file():
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(os.fsencode(f"{place}\n"))
    return record


def note_as_own(place: str) -> None:
    """The flag's consent lasts for one command. A home folder that is read-only only means being asked again."""
    if not is_trusted():
        with suppress(OSError):
            remember(place)


def _record(place: str) -> Path:
    return user_state_path("silr") / "trusted" / hashlib.sha256(place.encode(errors="surrogatepass")).hexdigest()[:32]


@contextmanager
def _set(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
