"""`silr report`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import JsonFlag, print_json, results_only
from silr_rl.errors import printable


def command(
    sources: Annotated[
        list[Path], typer.Argument(help="Runs, comparisons, evaluations, saved analyses or traces, or folders of them.")
    ],
    out: Annotated[Path | None, typer.Option(help="The HTML file. By default it goes with the first source.")] = None,
    export: Annotated[Path | None, typer.Option(help="A new folder for CSV, LaTeX, SVG and PDF files.")] = None,
    episodes: Annotated[int, typer.Option(help="Episodes of each outcome that the viewer holds for a policy.")] = 25,
    as_json: JsonFlag = False,
) -> None:
    """Write one self-contained HTML page with tables, figures and an episode viewer."""
    from silr_rl.report.page import write_report

    with results_only():
        page = write_report(sources, out, export=export, episodes=episodes)
    if as_json:
        print_json({"report": str(page), "export": export and str(export)})
    else:
        print(printable(str(page)))
