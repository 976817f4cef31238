"""Tables as CSV and LaTeX, and figures as SVG and PDF."""

import csv
import io
import re
import warnings

from silr_rl.errors import printable
from silr_rl.report.blocks import Cell, Estimate, Figure, Table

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
}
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
    return {"csv": _csv(table).encode(), "tex": _latex(table).encode()}


def figure_files(figure: Figure) -> dict[str, bytes]:
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas

    files = {}
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = Canvas(layout="constrained")
        figure.draw(canvas)
        for suffix, dated in (("svg", "Date"), ("pdf", "CreationDate")):
            canvas.savefig(buffer := io.BytesIO(), format=suffix, metadata={dated: None})
            files[suffix] = buffer.getvalue()
    return files


def _csv(table: Table) -> str:
    """Numbers keep their full precision, an interval takes two more columns, and an undefined value is left empty."""
    header: list[Cell] = []
    rows: list[list[Cell]] = [[] for _ in table.rows]
    for place, column in enumerate(table.columns):
        cells = [row[place] for row in table.rows]
        wide = any(isinstance(cell, Estimate) for cell in cells)
        header += [column.name, f"{column.name} low", f"{column.name} high"] if wide else [column.name]
        for row, cell in zip(rows, cells, strict=True):
            value, bounds = cell if isinstance(cell, Estimate) else (cell, None)
            row += [value, *(bounds or (None, None))] if wide else [value]
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) if isinstance(cell, str) else cell for cell in r] for r in [header, *rows])
    return text.getvalue()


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
    ]
    return "\n".join(lines) + "\n"
