"""The pieces that a result is shown as. They hold plain values, and each output does its own escaping."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Record = Mapping[str, Any]
Drawing = Callable[["Canvas"], None]

UNDEFINED = "undefined"
# A table of networks shows those that fit in so many rows, and yet at least so many of them.
MOST_ROWS, FEWEST_NETWORKS = 40, 3


class Estimate(NamedTuple):
    value: float | None
    ci95: Sequence[float] | None


class Count(NamedTuple):
    part: int
    whole: int


class BySeed(NamedTuple):
    rates: Mapping[int, float]


class Number(NamedTuple):
    """For a column whose rows each have their own format."""

    value: float | None
    column: "Column"


class Example(str):
    """A scenario's id, which the page links to its episode in the viewer. `source` is as in `Episodes`."""

    source: str


# A cell keeps its numbers, so that a CSV can give each one whole, in a field of its own.
Cell = str | float | Estimate | Count | BySeed | Number | None


class Column(NamedTuple):
    """`pattern` formats the column's numbers; a column without one holds text."""

    name: str
    pattern: str = ""
    missing: str = UNDEFINED

    def text(self, cell: Cell) -> str:
        match cell:
            case None | Estimate(None, _):
                return self.missing
            case str():
                return cell
            case Estimate(value, bounds):
                return f"{self.text(value)} ({self.missing if bounds is None else ' to '.join(map(self.text, bounds))})"
            case Count(part, whole):
                return f"{part}/{whole}"
            case BySeed(rates):
                return " ".join(f"{rate:.2f}" for rate in rates.values())
            case Number(value, column):
                return column.text(value)
        text = format(cell, self.pattern.replace(".", "z."))  # z: no "-0.000"
        return format(cell, self.pattern.partition(".")[0] + ".0f") if "e+" in text and "." in self.pattern else text


@dataclass(frozen=True)
class Table:
    """`name` is the stem of its exported files, and `muted` has the places of the rows that are baselines.

    Only the first `shown` rows are printed, and the CSV has all.
    """

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    muted: Collection[int] = ()
    shown: int | None = None

    def texts(self) -> list[list[str]]:
        rows = self.rows[: self.shown]
        return [[column.text(cell) for column, cell in zip(self.columns, row, strict=True)] for row in rows]


@dataclass(frozen=True)
class Figure:
    """`panels` has the titles inside the drawing, so that the page can explain their terms."""

    name: str
    title: str
    draw: Drawing
    note: str = ""
    panels: Sequence[str] = ()


@dataclass(frozen=True)
class Episodes:
    """One entry of the viewer's list of policies. `source` is for links, and `total` counts the unseen episodes too."""

    label: str
    episodes: Sequence[Record]
    source: str = ""
    diagrams: Mapping[str, Record] = field(default_factory=dict)  # by network
    total: int | None = None


# A text is a paragraph.
Block = str | Table | Figure | Episodes


def network_table(
    name: str, title: str, columns: Sequence[Column], result: Record, rows_of: Callable[[Record], list[list[Cell]]]
) -> list[Table]:
    """One table with the rows of each of a result's networks, or none if it has only one."""
    rows = {network: rows_of(found) for network, found in result["networks"].items()}
    return [joined_table(name, title, columns, rows)] if rows else []


def joined_table(
    name: str, title: str, columns: Sequence[Column], rows: Mapping[str, Sequence[Sequence[Cell]]]
) -> Table:
    """Of the rows of each network. A long one is cut short after a whole network."""
    joined = [[network, *row] for network, found in rows.items() for row in found]
    ends = [*accumulate(map(len, rows.values()))]
    count = max(FEWEST_NETWORKS, sum(end <= MOST_ROWS for end in ends))
    note = f"{count} of {len(rows):,} networks are shown; the JSON and the report's CSV have all." * (count < len(rows))
    title, columns = f"{title}, for each network", [Column("network"), *columns]
    return Table(f"{name}_networks", title, columns, joined, note, shown=ends[:count][-1])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def on_or_off(setting: bool) -> str:
    return "on" if setting else "off"


def with_networks(make: Callable[[Any], Table], results: Any, networks: Sequence[str]) -> Iterator[Table]:
    """The table that `make` makes of the results, and one that joins what it makes of each network's."""
    yield (whole := make(results))
    if not networks:
        return
    rows = {name: make(_on_network(results, name)).rows for name in networks}
    joined = joined_table(whole.name, whole.title, whole.columns, rows)
    baselines = {whole.rows[place][0] for place in whole.muted}
    muted = [place for place, row in enumerate(joined.rows) if row[1] in baselines]
    note = f"The hardest networks come first, and a row is about its network alone. {joined.note}"
    yield replace(joined, note=note.strip(), muted=muted)


def _on_network(results: Any, name: str) -> Any:
    """The same results, with that network's figures wherever they have those of several."""
    if isinstance(results, list):
        return [_on_network(item, name) for item in results]
    if not isinstance(results, Mapping):
        return results
    if results.get("networks"):
        return {**results, **results["networks"][name]}
    return {key: _on_network(value, name) for key, value in results.items()}
