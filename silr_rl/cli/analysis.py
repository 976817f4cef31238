"""`silr fidelity`, `audit`, `regimes` and `gates`, which train no model, and `silr report`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.flags import PAPER24, JsonFlag, Out, Run, Suites, derived, typed
from silr_rl.cli.output import print_json, print_result
from silr_rl.errors import InputError, printable
from silr_rl.store.writing import require_new_file, write_json

app = typer.Typer()


def show_analysis(run: Run, out: Out = None, as_json: JsonFlag = False) -> Any:
    if out:
        require_new_file(out)
    result = run()
    try:
        if out:
            write_json(out, result, new=True)
    finally:
        print_result(result, as_json)
    return result


@derived(app, "fidelity", "silr_rl:measure_fidelity", without=["source"])
def fidelity(
    measure: Run,
    context: typer.Context,
    run: Annotated[Path | None, typer.Argument(help="A run folder, to analyse the groups that it sampled.")] = None,
    suite: Suites = PAPER24,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how well each reward's advantages order a state's calls."""
    if run and typed(context, "suite"):
        raise InputError("give a run folder or --suite, not both")
    if run and not run.expanduser().is_dir():
        raise InputError(f"{run}: no such run folder; a suite goes after --suite")
    show_analysis(partial(measure, run or suite), out, as_json)


for name, function, summary in (
    ("audit", "audit_rewards", "Search for trajectories that game a reward, and print the worst."),
    ("regimes", "run_regimes", "Train tiny policies in two synthetic worlds that show why a reward fails."),
    ("gates", "stress_gates", "Count the unsafe calls that each gate admits, and set scripted proposers against it."),
):
    derived(app, name, f"silr_rl:{function}", summary=summary)(show_analysis)


@derived(app, "report", "silr_rl:write_report")
def report(run: Run, as_json: JsonFlag = False) -> None:
    """Write one self-contained HTML page with tables, figures and an episode viewer."""
    page, export = str(run()), run.keywords.get("export")
    print_json({"report": page, "export": export and str(export)}) if as_json else print(printable(page))
