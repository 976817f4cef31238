"""What commands print. Results go to standard output and everything else to standard error."""

import json
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated, Any

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
BackendOption = Annotated[
    str | None, typer.Option(help="Simulator back end: power-grid-model (the default) or gym-anm.", show_default=False)
]


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a file or a model cannot steer the terminal."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + printable(record.getMessage())


def results_only() -> AbstractContextManager[Any]:
    """Send what libraries and users' reward functions print to standard error."""
    return redirect_stdout(sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table

    table = Table(box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(header):
        table.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    print(printable(title))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def number(value: float | None, pattern: str = ".2f") -> str:
    return "undefined" if value is None else format(value, pattern)


def interval(bounds: Sequence[float] | None, pattern: str = ".3f") -> str:
    return "undefined" if bounds is None else f"{bounds[0]:{pattern}} to {bounds[1]:{pattern}}"


def recovered(summary: Mapping[str, Any]) -> str:
    return f"{summary['recovered']}/{summary['episodes']}"
