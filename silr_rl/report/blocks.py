"""The pieces that a result is shown as. They hold plain values, and each output does its own escaping."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
    pattern: str
    missing: str = UNDEFINED


class Example(str):
    """A scenario's id, which the page links to its episode in the viewer. `source` is as in `Episodes`."""

    source: str


class Listing(str):
    """A paragraph to copy, whose lines stay as they are."""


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
            case Number(value, pattern, missing):
                return Column("", pattern, missing).text(value)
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
    """One entry of the viewer's list of policies. `source` is for links, and `total` counts the unseen episodes too.

    If it `is_plan`, it is the page's only one, and an operator reads it.
    """

    label: str
    episodes: Sequence[Record]
    source: str = ""
    diagrams: Mapping[str, Record] = field(default_factory=dict)  # by network
    total: int | None = None
    is_plan: bool = False


# A text is a paragraph.
Block = str | Table | Figure | Episodes


def table_of(
    name: str, title: str, label: str, records: Mapping[Any, Record], columns: Mapping[str, Column], note: str = ""
) -> Table:
    """A row for each record, with its name under `label`. `columns` are given by the keys that hold their cells."""
    rows = [[heading, *(record[key] for key in columns)] for heading, record in records.items()]
    return Table(name, title, [Column(label), *columns.values()], rows, note)


def numbers(pattern: str, keys: Iterable[str]) -> dict[str, Column]:
    """Columns that are named after their keys."""
    return {key: Column(key.replace("_", " "), pattern) for key in keys}


def network_table(make: Callable[[Record], Table], result: Record, title: str) -> Iterator[Table]:
    """One table with the rows that `make` gives for each of a result's networks, or none if it has only one."""
    if rows := {network: make(found).rows for network, found in result["networks"].items()}:
        yield _joined(replace(make(result), title=title), rows)


def _joined(whole: Table, rows: Mapping[str, Sequence[Sequence[Cell]]]) -> Table:
    """Of the rows of each network. A long one is cut short after a whole network."""
    joined = [[network, *row] for network, found in rows.items() for row in found]
    ends = [*accumulate(map(len, rows.values()))]
    count = max(FEWEST_NETWORKS, sum(end <= MOST_ROWS for end in ends))
    note = f"{count} of {len(rows):,} networks are shown; the JSON and the report's CSV have all." * (count < len(rows))
    title, columns = f"{whole.title}, for each network", [Column("network"), *whole.columns]
    return Table(f"{whole.name}_networks", title, columns, joined, note, shown=ends[:count][-1])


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
    joined = _joined(whole, rows)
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
