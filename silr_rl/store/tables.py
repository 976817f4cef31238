"""Records from a spreadsheet's CSV. A column named `outer.inner` fills a nested object."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, located
from silr_rl.store.reading import MAX_NESTING, parse_yaml, read_text

_EXCEL_HINT = re.compile(r"sep=(.)\n", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def read_table(path: Path, text_columns: Collection[str] = ()) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place, numbered as a spreadsheet would. An empty cell is a key left out.

    Cells become numbers, booleans or lists where they look like one, except in the `text_columns`.
    """
    text = read_text(path)
    delimiter, text = _delimiter(text)
    header: list[str] = []
    for number, row in _rows(path, text, delimiter):
        place, cells = f"{path}, row {number}", [cell.strip() for cell in row]
        if not any(cells):
            continue
        with located(place):
            if not header:
                header = _read_header(cells)
                continue
            # A first column without a name is the index that pandas and R write.
            if any(cell for name, cell in zip_longest(header[1:], cells[1:]) if not name):
                raise InputError(
                    "a cell stands under no column name; name it, or quote a value that holds the separator"
                )
            record: dict[str, Any] = {}
            for name, cell in zip(header, cells, strict=False):
                if name and cell:
                    with located(name):
                        _put(record, name, cell if name in text_columns else _value(cell, delimiter))
        yield place, record


def _delimiter(text: str) -> tuple[str, str]:
    if hint := _EXCEL_HINT.match(text):
        return hint[1], text[hint.end() :]
    return max(",;\t", key=text.lstrip().partition("\n")[0].count), text


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    number = 0
    try:
        for number, row in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
            yield number, row
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path}, row {number + 1}: not valid CSV: {error}") from error


def _read_header(cells: Sequence[str]) -> list[str]:
    """Only the part before the first dot loses its letter case, as with the keys of a JSON record."""
    names = ["".join((outer.lower(), dot, inner)) for outer, dot, inner in (cell.partition(".") for cell in cells)]
    seen: set[str] = set()
    for name in filter(None, names):
        if name in seen:
            raise InputError(f"the column {brief(name)} appears twice")
        if name.count(".") >= MAX_NESTING:
            raise InputError(f"the column {brief(name)} is nested deeper than the limit of {MAX_NESTING}")
        seen.add(name)
    return names


def _put(record: dict[str, Any], name: str, value: Any) -> None:
    *outer, last = name.split(".")
    inner: Any = record
    for key in outer:
        inner = inner.setdefault(key, {}) if isinstance(inner, dict) else inner
    if not isinstance(inner, dict) or last in inner:
        raise InputError("another column already gives this value")
    inner[last] = value


def _value(cell: str, delimiter: str) -> Any:
    # Spreadsheets part cells with semicolons just where the comma is the decimal mark.
    number = (cell.replace(",", ".") if delimiter == ";" else cell).replace("−", "-")
    if _NUMBER.fullmatch(number):
        return int(number) if number.lstrip("+-").isdigit() and len(number) < 100 else float(number)
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    return parse_yaml(cell) if cell.startswith(("[", "{")) else cell
