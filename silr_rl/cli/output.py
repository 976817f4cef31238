"""What commands print. Results go to standard output and everything else to standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from shutil import get_terminal_size
from textwrap import fill
from typing import Annotated, Any

import typer

from silr_rl.errors import InputError, Stopped, Unsaved, printable, refuse_idle
from silr_rl.report.blocks import Block, Table

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in grpo.max_steps=50.")
]
BackendOption = Annotated[
    str | None,
    typer.Option(
        help="The solver: for anm, power-grid-model or gym-anm; for grid, batched or pandapower.", show_default=False
    ),
]
Joint = Annotated[
    bool | None,
    typer.Option(help="Let one proposal set several devices, as one step.", show_default="off, or as a run trained"),
]
Out = Annotated[Path | None, typer.Option(help="Also save the result to this new JSON file, for `silr report`.")]
ServedModel = Annotated[str | None, typer.Option(help="The model's name at an endpoint.")]
Concurrency = Annotated[int, typer.Option(help="Requests to an endpoint at a time.")]
Timeout = Annotated[float, typer.Option(help="Seconds for one attempt at a request.")]
Retries = Annotated[int, typer.Option(help="Further attempts after a failed one.")]
ApiKeyEnv = Annotated[
    str | None, typer.Option(metavar="VARIABLE", help="The environment variable that holds the endpoint's key.")
]
_SERVING = ("model", "concurrency", "timeout", "retries", "api_key_env")


def typed(context: typer.Context, *options: str) -> list[str]:
    """Those of the options that stand on the command line, even with their default value."""
    return [name for name in options if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"]


def serving_options(context: typer.Context, *models: object) -> dict[str, Any]:
    """A command's options for an endpoint, which one of its `models` must be if any is given."""
    from silr_rl.models.sources import WITHOUT_ENDPOINT, is_endpoint

    if not any(map(is_endpoint, models)):
        refuse_idle(typed(context, *_SERVING), WITHOUT_ENDPOINT)
    return {name: context.params[name] for name in _SERVING}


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


def show_analysis(analyse: Callable[[], dict[str, Any]], out: Path | None, as_json: bool) -> dict[str, Any]:
    from silr_rl.store.writing import require_new_file, write_json

    if out:
        require_new_file(out)
    with results_only():
        result = analyse()
    try:
        if out:
            write_json(out, result, new=True)
    finally:
        print_result(result, as_json)
    return result


def print_json(document: Any) -> None:
    from silr_rl.store.writing import json_document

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
        if isinstance(block, str):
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
