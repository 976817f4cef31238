"""The pieces that a result is shown as. They hold plain values, and each output does its own escaping."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Record = Mapping[str, Any]
Drawing = Callable[["Canvas"], None]

UNDEFINED = "undefined"


class Estimate(NamedTuple):
    value: float | None
    ci95: Sequence[float] | None


class Example(str):
    """A scenario's id, which the page links to its episode in the viewer. `source` is as in `Episodes`."""

    source: str


Cell = str | float | Estimate | None


class Column(NamedTuple):
    """`pattern` formats the column's numbers; a column without one holds text."""

    name: str
    pattern: str = ""

    def text(self, cell: Cell) -> str:
        if isinstance(cell, Estimate):
            if cell.value is None:
                return UNDEFINED
            bounds = UNDEFINED if cell.ci95 is None else " to ".join(map(self.text, cell.ci95))
            return f"{self.text(cell.value)} ({bounds})"
        if isinstance(cell, str):
            return cell
        return UNDEFINED if cell is None else format(cell, self.pattern.replace(".", "z."))  # z: no "-0.000"


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its exported files."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def texts(self) -> list[list[str]]:
        return [[column.text(cell) for column, cell in zip(self.columns, row, strict=True)] for row in self.rows]


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    draw: Drawing
    note: str = ""


@dataclass(frozen=True)
class Episodes:
    """One entry of the viewer's list of policies. `source` tells it from the others, for links."""

    label: str
    episodes: Sequence[Record]
    source: str = ""
    diagram: Record | None = None


# A text is a paragraph.
Block = str | Table | Figure | Episodes


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def on_or_off(setting: bool) -> str:
    return "on" if setting else "off"
