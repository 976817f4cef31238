"""What commands print. Results go to standard output and everything else to standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from shutil import get_terminal_size
from textwrap import fill
from typing import Any

from silr_rl.errors import InputError, Stopped, Unsaved, printable
from silr_rl.report.blocks import Block, Listing, Table
from silr_rl.store.writing import json_document


class LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + printable(record.getMessage())


@contextmanager
def results_only() -> Iterator[None]:
    """Around a command's work: what libraries and users' reward functions print goes to standard error."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except Unsaved as error:
        print_json(error.result)
        raise
    except SystemExit as error:
        raise InputError(f"code that this command loaded called sys.exit({error.code!r}) before the end") from error
    except Stopped as stop:  # here, since Typer would take it for a plain Ctrl-C
        print(f"stopped: {printable(str(stop))}", file=sys.stderr)
        sys.exit(128 + stop.signal)
    except KeyboardInterrupt:
        print("interrupted; repeat the command to go on, with --resume for train, eval and operate", file=sys.stderr)
        raise


def print_json(document: Any) -> None:
    print(json_document(document))


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """An analysis or a comparison, with the tables and texts of its report."""
    if as_json:
        return print_json(result)
    from silr_rl.report.sources import CONTENTS

    content = CONTENTS[result["kind"]]
    print_blocks([content.title(result), *content.blocks(result)])


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Listing):
            print(*map(printable, block.split("\n")), sep="\n", end="\n\n")
        elif isinstance(block, str):
            _print_paragraph(block)
        elif isinstance(block, Table):
            texts = [place for place, column in enumerate(block.columns) if not column.pattern]
            print_table(block.title, [column.name for column in block.columns], block.texts(), texts)
            if block.note:
                _print_paragraph(block.note)


def _print_paragraph(text: str) -> None:
    width = min(get_terminal_size().columns, 120) if sys.stdout.isatty() else sys.maxsize
    print(fill(printable(text), width, break_on_hyphens=False, break_long_words=False), end="\n\n")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> None:
    """A table too wide for the terminal goes on underneath, with its first column again, so that no word is broken."""
    from rich.box import SIMPLE_HEAD
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table as Grid

    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200)
    names, *lines = ([*map(printable, line)] for line in (header, *rows))
    # A heading may wrap between its words, and so may a cell of over a third of the terminal.
    widths = [
        min(max(map(cell_len, ["-", *name.split(), *cells])), console.width // 3)
        for name, *cells in zip(names, *lines, strict=True)
    ]
    parts = [[0]]
    for place in range(1, len(names)):
        if sum(widths[shown] + 2 for shown in (*parts[-1], place)) > console.width:
            parts.append([0])
        parts[-1].append(place)
    print(printable(title))
    for part in parts:
        table = Grid(box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        crowded = len(parts) > 1 or sum(max(cell_len(names[n]), widths[n]) + 2 for n in part) > console.width
        for place in part:
            side: Any = "left" if place in left else "right"
            table.add_column(names[place], justify=side, overflow="fold", width=widths[place] if crowded else None)
        for line in lines:
            table.add_row(*(line[place] for place in part))
        console.print(table)
