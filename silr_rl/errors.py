"""The error that bad input raises, and the wording that such errors share."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any, TypeVar

Name = TypeVar("Name", bound=str)
# What a user's code may raise. Its `sys.exit()` must not end our work as if that had succeeded.
USER_FAULTS = (Exception, SystemExit)


class InputError(ValueError):
    """A file, option or configuration that cannot be used. The message names the cause."""


class Unsaved(OSError):
    """Work that finished, and whose `result` could not be written."""

    def __init__(self, message: str, result: object) -> None:
        super().__init__(message)
        self.result = result


class Stopped(KeyboardInterrupt):
    """A run that saved its state and stopped, because of a signal."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


@dataclass(frozen=True)
class Unanswered:
    """In place of a reply that never arrived.

    If the prompt was `too_long` for the model's context, asking again cannot help. Any other cause is an outage, which
    says nothing about the model.
    """

    reason: str
    too_long: bool = False


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any InputError raised inside with the file, line or key being read."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from error


def brief(value: object, limit: int = 60) -> str:
    """Quote an untrusted value in a message: escaped, and cut to a readable length."""
    text = repr(value)
    return text if len(text) <= limit else text[:limit] + "..."


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the likeliest fix."""
    options = sorted(known)
    if close := get_close_matches(str(name)[:200], options, n=1):
        return InputError(f"unknown {kind} {brief(name)}; did you mean {close[0]!r}?")
    choices = f"; choose from {', '.join(options)}" if 0 < len(options) <= 25 else ""
    return InputError(f"unknown {kind} {brief(name)}{choices}")


def one_of(kind: str, name: object, known: Collection[Name]) -> Name:
    """The known name that was meant, whatever its letter case and the spaces around it."""
    typed = str(name).strip().lower()
    for option in known:
        if option == typed:
            return option
    raise unknown(kind, typed, known)


def require_positive(**counts: int | None) -> None:
    for name, value in counts.items():
        if value is not None and value < 1:
            raise InputError(f"{name} must be at least 1, not {value}")


def changed_fields(options: Any) -> list[str]:
    """The fields of a dataclass that are not at their defaults."""
    defaults = vars(type(options)())
    return [name for name, value in vars(options).items() if value != defaults[name]]


def refuse_idle(options: Iterable[str], reason: str) -> None:
    """Refuse options that were given and would be ignored. They are named as on the command line."""
    if flags := [f"--{option.replace('_', '-')}" for option in options]:
        raise InputError(f"{', '.join(flags)} {'has' if len(flags) == 1 else 'have'} no effect {reason}")


def require_temperature(temperature: float) -> None:
    if not (temperature == 0 or 1e-4 <= temperature <= 100):
        raise InputError(f"temperature must be 0, or from 0.0001 to 100, not {temperature}")


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, for a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def gist(error: BaseException) -> str:
    """The same with its type, for an exception from a user's code."""
    return f"{type(error).__name__}: {first_line(error)}"


def listing(names: Collection[object], most: int = 12) -> str:
    shown = ", ".join(map(str, islice(names, most)))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a file or a model cannot steer the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
