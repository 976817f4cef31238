"""Records from a spreadsheet's CSV. A column named `outer.inner` fills a nested object."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise, zip_longest
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, located
from silr_rl.store.numerals import decimal_marks, is_numeral, read_numeral
from silr_rl.store.reading import MAX_NESTING, parse_yaml, read_text

_EXCEL_HINT = re.compile(r"sep=(.)\n", re.IGNORECASE)
_LINE = re.compile(r'(?:"[^"]*"|[^\n"]+|")*\n?')  # a quoted cell may hold line ends
_MOST_TITLE_LINES = 10


def read_table(
    path: Path, text_columns: Collection[str] = (), *, keep_empty: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place, numbered as a spreadsheet would. An empty cell is a key left out, or else None.

    Cells become numbers, booleans or lists where they look like one, except in the `text_columns`.
    """
    rows, usual_mark = read_cells(path)
    if not rows:
        return
    with located(rows[0][0]):
        header = _read_header(rows[0][1])
    marks = decimal_marks(
        (cell for _, row in rows[1:] for name, cell in zip(header, row, strict=False) if name not in text_columns),
        usual_mark,
    )
    for place, cells in rows[1:]:
        with located(place):
            # A first column without a name is the index that pandas and R write.
            if any(cell for name, cell in zip_longest(header[1:], cells[1:]) if not name):
                raise InputError(
                    "a cell stands under no column name; name it, or quote a value that holds the separator"
                )
            record: dict[str, Any] = {}
            for name, cell in zip_longest(header, cells):
                if name and (cell or keep_empty):
                    with located(name):
                        _put(record, name, cell if name in text_columns else _value(cell, marks))
        yield place, record


def read_cells(path: Path) -> tuple[list[tuple[str, list[str]]], str]:
    """The rows as text from the header on, each with its place, and the decimal mark that the delimiter suggests."""
    text, delimiters = read_text(path), "\t,;"
    if hint := _EXCEL_HINT.match(text):
        text, delimiters = text[hint.end() :], hint[1]
    start, delimiter = _find_header(lines := _LINE.findall(text), delimiters)
    rows = list(_rows(path, "\n" * start + "".join(lines[start:]), delimiter))
    return rows, "," if delimiter == ";" else "."  # spreadsheets part cells with semicolons where the comma is taken


def _find_header(lines: Iterable[str], delimiters: str) -> tuple[int, str]:
    """Its line and its delimiter. A title differs from a header in that the next line does not fit under it."""
    filled = ((number, line.strip("\n")) for number, line in enumerate(lines) if line.strip(' "\n' + delimiters))
    head = list(islice(filled, _MOST_TITLE_LINES + 2)) or [(0, "")]
    for (number, line), (_, below) in pairwise(head):
        delimiter = max(delimiters, key=line.count)
        names, cells = (re.sub(r'"[^"]*"', "text", each).rstrip(delimiter).split(delimiter) for each in (line, below))
        if any(is_numeral(name.strip()) for name in names[number == head[0][0] :]):  # a title may be a year
            break
        if 1 < len(cells) <= len(names) or (len(names) == 1 and is_numeral(below.strip(' "' + delimiters))):
            return number, delimiter
    return head[0][0], max(delimiters, key=head[0][1].count)


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    number = 0
    try:
        for number, row in enumerate(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1):
            if any(cells := [cell.strip() for cell in row]):
                yield f"{path}, row {number}", cells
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


def _value(cell: str | None, marks: Collection[str]) -> Any:
    if not cell:
        return None
    if (number := read_numeral(cell, marks)) is not None:
        return number
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    return parse_yaml(cell) if cell.startswith(("[", "{")) else cell
