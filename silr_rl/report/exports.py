"""Tables as CSV and LaTeX, and figures as SVG and PDF."""

import csv
import io
import re
import warnings
from collections.abc import Sequence

from silr_rl.errors import printable
from silr_rl.report.blocks import BySeed, Cell, Count, Estimate, Figure, Number, Table
from silr_rl.report.figures import WIDTH

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's `\\`, LaTeX would read these as options of the line break.
    "[": "{[}",
    "*": "{*}",
    "σ": r"$\sigma$",
    "α": r"$\alpha$",
    "ε": r"$\epsilon$",
    "ψ": r"$\psi$",
    "×": r"$\times$",
    "−": "$-$",
    "±": r"$\pm$",
    "η": r"$\eta$",
    "δ": r"$\delta$",
}
_DATE_KEYS = {"svg": "Date", "pdf": "CreationDate"}
_STYLE = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "svg.hashsalt": "silr",  # the same input gives the same file
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def table_files(table: Table) -> dict[str, bytes]:
    text = _csv(table)
    # Excel reads UTF-8 as such only after a byte order mark, which ASCII does not need and some scripts trip over.
    return {"csv": text.encode("ascii" if text.isascii() else "utf-8-sig"), "tex": _latex(table).encode()}


def figure_files(figure: Figure, width: float = WIDTH, suffixes: Sequence[str] = ("svg", "pdf")) -> dict[str, bytes]:
    """`width` is the room that the drawing has, in inches."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    files = {}
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = Canvas(figsize=(width, 1), layout="constrained")
        figure.draw(canvas)
        for suffix in suffixes:
            canvas.savefig(buffer := io.BytesIO(), format=suffix, metadata={_DATE_KEYS[suffix]: None})
            files[suffix] = buffer.getvalue()
    return files


def _csv(table: Table) -> str:
    """Each number has a field of its own and its full precision, and an undefined value is left empty."""
    header: list[Cell] = []
    rows: list[list[Cell]] = [[] for _ in table.rows]
    for place, column in enumerate(table.columns):
        cells = [_fields(row[place]) for row in table.rows]
        endings = list(dict.fromkeys(ending for cell in cells for ending in cell)) or [""]
        header += [column.name + ending for ending in endings]
        for row, cell in zip(rows, cells, strict=True):
            row += map(cell.get, endings)
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in r] for r in [header, *rows])
    return text.getvalue()


def _fields(cell: Cell) -> dict[str, Cell]:
    """By what each adds to the column's name."""
    match cell:
        case Estimate(value, bounds):
            low, high = bounds or (None, None)
            return {"": value, " low": low, " high": high}
        case Count(part, whole):  # a spreadsheet would take 12/20 for a date
            return {"": part, " out of": whole}
        case BySeed(rates):
            return {f" {seed}": rate for seed, rate in rates.items()}
        case Number(value, _):
            return {"": value}
    return {"": cell}


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in printable(text))

    def line(cells: list[str]) -> str:
        return " & ".join(re.sub(r"(?<![^ (])-(?=\d)", "$-$", escape(cell)) for cell in cells) + r" \\"

    lines = [
        f"% {printable(table.title)}",
        r"% Needs \usepackage{booktabs}",
        r"\begin{tabular}{" + "".join("r" if column.pattern else "l" for column in table.columns) + "}",
        r"\toprule",
        line([column.name for column in table.columns]),
        r"\midrule",
        *map(line, table.texts()),
        r"\bottomrule",
        r"\end{tabular}",
        *([f"% {printable(table.note)}"] if table.note else []),
    ]
    return "\n".join(lines) + "\n"
