"""A spreadsheet of values over time, taken apart into its times and its other columns."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import zip_longest
from pathlib import Path

import numpy as np

from silr_rl.domains.fields import Array, read_number
from silr_rl.domains.grid.clock import is_stamp
from silr_rl.domains.scenario_files import NOTES
from silr_rl.errors import InputError, brief, listing
from silr_rl.store.numerals import decimal_marks, is_numeral, read_numeral
from silr_rl.store.tables import read_cells

_CLOCKS = ("time", "timestamp", "datetime", "date")
_COUNTERS = re.compile(r"|unnamed: 0|index|#|row|step|time_step|time")
_PLAIN = re.compile(r"[-+]?\d+([.,]\d+)?", re.ASCII)
_SERIAL = re.compile(r"[345]\d{4}([.,]\d+)?", re.ASCII)
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|summa|suma|somme|gesamt"
    r"|mean|average|min|minimum|max|maximum)\b[^a-z]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sheet:
    """`columns` holds the cells by their column's name in lower case, and `places` says where each row stands."""

    places: list[str]
    stamps: list[str]
    columns: dict[str, Sequence[str]]
    usual_mark: str

    def is_aside(self, name: str) -> bool:
        """Whether a column only counts the rows, or holds words for people."""
        return bool(name in NOTES or _COUNTERS.fullmatch(name)) or not any(map(_is_number, self.columns[name]))

    def numbers(self, name: str, marks: Collection[str], percent: bool) -> Array:
        """With `percent`, a cell may be one."""
        read: dict[str, float] = {}
        for place, cell in zip(self.places, self.columns[name], strict=True):
            try:  # `located` on each of a year's cells would take seconds
                if cell not in read:
                    digits = cell.removesuffix("%").rstrip() if percent else cell
                    number = read_numeral(digits, marks)
                    value = read_number(cell or None if number is None else number)
                    read[cell] = value if digits == cell else value / 100
            except InputError as error:
                raise InputError(f"{place}: {name}: {error}") from error
        return np.array([read[cell] for cell in self.columns[name]])

    def marks(self, names: Collection[str]) -> set[str]:
        return decimal_marks((cell.rstrip("% ") for name in names for cell in self.columns[name]), self.usual_mark)


def read_sheet(path: Path) -> Sheet:
    rows, mark = read_cells(path)
    if len(rows) < 3:
        raise InputError(f"{path}: needs a header and at least two rows")
    (top, header), *rows = rows
    if not any(_is_number(cell) or is_stamp(cell) for cell in rows[0][1]):  # a row of units
        units = (unit.strip("([-])") for unit in rows.pop(0)[1])
        header = [
            f"{name} ({unit})" if name and unit else name for name, unit in zip_longest(header, units, fillvalue="")
        ]
    header = [name.lower() for name in header]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{top}: the column {brief(repeated[0])} appears twice")
    for place, cells in rows:
        if any(_is_number(cell) for name, cell in zip_longest(header[1:], cells[1:], fillvalue="") if not name):
            raise InputError(f"{place}: a number stands under no column name; name it, or check the separator")
        cells += [""] * (len(header) - len(cells))
    clocks = _clock_columns(path, header, rows[0][1])
    stamps = [" ".join(cells[n] for n in clocks).strip() for _, cells in rows]
    if any(_SERIAL.fullmatch(stamp) and not stamp.isdigit() for stamp in stamps):  # whole numbers may count anything
        stamps = [_from_serial(stamp) if _SERIAL.fullmatch(stamp) else stamp for stamp in stamps]
    kept = [n for n, stamp in enumerate(stamps) if is_stamp(stamp) or not _is_summary(rows[n][1])]
    while kept and not is_stamp(stamps[kept[-1]]) and not any(map(_is_number, rows[kept[-1]][1])):
        kept.pop()  # a note under the table
    columns: dict[str, Sequence[str]] = {
        name: [rows[row][1][n] for row in kept] for n, name in enumerate(header) if name and n not in clocks
    }
    if kept and not is_stamp(stamps[kept[-1]]) and _ends_in_sums(columns, bool(clocks)):
        if not clocks:
            raise InputError(f"{rows[kept[-1]][0]}: is the sum of the rows above; remove it, or add a column of times")
        kept, columns = kept[:-1], {name: cells[:-1] for name, cells in columns.items()}
    if len(kept) < 2:
        raise InputError(f"{path}: needs a header and at least two rows")
    if clocks and (blank := [n for n in kept if not stamps[n]]):
        raise InputError(f"{rows[blank[0]][0]}: needs a time")
    return Sheet([rows[n][0] for n in kept], [stamps[n] for n in kept if clocks], columns, mark)


def _clock_columns(path: Path, header: Sequence[str], first: Sequence[str]) -> list[int]:
    """One column of times, whatever it is called, or one of dates and then one of the times of day."""
    found = [n for n, name in enumerate(header) if name not in NOTES and is_stamp(first[n]) and not first[n].isdigit()]
    found.sort(key=lambda n: ":" in first[n])
    if len(found) == 1 or (len(found) == 2 and is_stamp(" ".join(first[n] for n in found))):
        return found
    named = [n for n, name in enumerate(header) if name in _CLOCKS and first[n] not in ("0", "1")]
    if len(named) > 1 or (found and not named):
        raise InputError(f"{path}: {listing([brief(header[n]) for n in named or found])} each hold times; keep one")
    return named


def _from_serial(cell: str) -> str:
    """A spreadsheet writes a time that has lost its format as a count of days."""
    return str(datetime(1899, 12, 30) + timedelta(minutes=round(float(cell.replace(",", ".")) * 24 * 60)))


def _is_number(cell: str) -> bool:
    return is_numeral(cell.rstrip("% "))


def _is_summary(cells: Sequence[str]) -> bool:
    return bool(_SUMMARY.fullmatch(next(filter(None, cells))))


def _ends_in_sums(columns: dict[str, Sequence[str]], timed: bool) -> bool:
    """Whether the last row adds up the others. Where no missing time gives it away, a few rows may do so by chance."""
    sums = []
    for cells in (cells for cells in columns.values() if is_numeral(cells[-1])):
        *above, last = (float(cell.replace(",", ".")) if _PLAIN.fullmatch(cell) else 0.0 for cell in cells)
        sums.append(math.isclose(sum(above), last, rel_tol=1e-3) and (timed or np.count_nonzero(above) > 3))
    return bool(sums) and all(sums)
