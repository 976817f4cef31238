"""Numbers in a table's cells, whose decimal mark may be a point or a comma."""

import re
from collections.abc import Collection, Iterable

from silr_rl.errors import InputError, brief

_GROUPERS = {".": ",'’ \u00a0\u202f", ",": ".'’ \u00a0\u202f"}  # noqa: RUF001
_FORMS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groupers}])\d{{3}}(\2\d{{3}})*)([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, groupers in _GROUPERS.items()
}
_PLAIN = {mark: str.maketrans({**dict.fromkeys(groupers), mark: ".", "−": "-"}) for mark, groupers in _GROUPERS.items()}


def is_numeral(cell: str) -> bool:
    return bool(_readings(cell))


def decimal_marks(cells: Iterable[str], usual: str) -> set[str]:
    """The marks that a table is seen to use, in cells that can be read one way only; failing those, the usual one."""
    return {mark for cell in set(cells) if len(found := _readings(cell)) == 1 for mark in found} or {usual}


def read_numeral(cell: str, marks: Collection[str]) -> int | float | None:
    """`1.400` has a fraction if that is its table's only mark. It is never guessed to be a thousand and more."""
    readings = _readings(cell)
    if len(set(readings.values())) > 1:
        if len(marks) > 1 or (mark := next(iter(marks))) not in cell:
            whole, fraction = sorted(readings.values(), key=len)
            raise InputError(
                f"{brief(cell)} is ambiguous in this table: it may be {whole} or {fraction};"
                f" write {whole}, or give the fraction a fourth digit"
            )
        readings = {mark: readings[mark]}
    if (text := next(iter(readings.values()), None)) is None:
        return None
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 100 else float(text)


def _readings(cell: str) -> dict[str, str]:
    """In Python's spelling, under each decimal mark that makes a number of it."""
    return {mark: cell.translate(_PLAIN[mark]) for mark, form in _FORMS.items() if form.fullmatch(cell)}
