"""`silr plans`."""

import sys
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import typer

from silr_rl import plans
from silr_rl.cli.derived import Run, flags_of
from silr_rl.cli.output import JsonFlag, Out, print_json, print_table, results_only, show_analysis
from silr_rl.errors import listing, printable
from silr_rl.report.blocks import counted

app: typer.Typer = typer.Typer(rich_markup_mode=None)

HELP = {
    **dict.fromkeys(("routes", "cohort"), "Routes, in JSON, JSON Lines or YAML."),
    "suite": "A built-in suite or a scenario file.",
    "scenario": "A scenario's id; by default all.",
    "calls": "The plan's calls, in order; by default the planner's.",
    "out": "The new file.",
    "table": "A reference table; by default the file's own.",
    "immaterial": "A field whose changes need no cover.",
    "policy": "A hub id, folder or endpoint; by default a search.",
    "judge": "A hub id, folder or endpoint, for the two judges.",
    "rounds": "Revisions of each route.",
    "replies": "Keep the model's replies in this file, to resume or repeat.",
    "limit": "Use only the first ones.",
    "seed": "For what is drawn at random.",
}
Strict = Annotated[bool, typer.Option("--strict", help="Exit with 1 if a route leaves anything uncovered.")]


@app.command()
@flags_of(plans.score_plans, HELP)
def score(run: Run, strict: Strict = False, out: Out = None, as_json: JsonFlag = False) -> None:
    """Score each route, and list the obligations that it leaves undischarged."""
    _exit_on_errors(result := show_analysis(run, out, as_json))
    if strict and (refused := [route["id"] for route in result["routes"] if route["uncovered"]]):
        print(f"refused: {printable(listing(refused))}", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
@flags_of(plans.list_deletions, HELP)
def deletions(run: Run, out: Out = None, as_json: JsonFlag = False) -> None:
    """Predict, and observe, what deleting each interior transition does to the score."""
    _exit_on_errors(show_analysis(run, out, as_json))


@app.command("type")
@flags_of(plans.type_plans, HELP)
def type_(run: Run, as_json: JsonFlag = False) -> None:
    """Have a model turn plans in prose into typed routes. Exits with 1 if one stays untyped."""
    with results_only():
        result = run()
    if as_json:
        print_json(result)
    else:
        rows = [(plan["id"], str(plan["attempts"]), plan["error"] or "typed") for plan in result["plans"]]
        wrote = f"Wrote {counted(result['typed'], 'model-typed route')} to {result['out']}"
        print_table(wrote if result["out"] else "No plan was typed", ("plan", "attempts", "result"), rows, left=(0, 2))
    raise typer.Exit(int(result["typed"] < len(result["plans"])))


@app.command()
@flags_of(partial(plans.replay_plans, suite="anm"), HELP)
def replay(run: Run, as_json: JsonFlag = False) -> None:
    """Turn recovery plans into routes whose states come from the simulator."""
    _write(run, "route", as_json)


@app.command()
@flags_of(plans.write_cohort, HELP | {"routes": "How many."})
def cohort(run: Run, as_json: JsonFlag = False) -> None:
    """Write a cohort of synthetic routes, with its reference table."""
    _write(run, "synthetic route", as_json)


def _experiment(run: Run, out: Out = None, as_json: JsonFlag = False) -> None:
    show_analysis(run, out, as_json)


for name, function, summary in (
    ("splices", plans.run_splices, "Delete transitions, and count what the raw score, GATE and DOCK pay."),
    ("ladder", plans.run_ladder, "Compare four detectors of a splice, with their false flags on honest routes."),
    ("optimise", plans.run_optimiser, "Let an optimiser revise each route under score feedback, and under GATE's."),
    ("coauthor", plans.run_coauthor, "Let an author who knows the rules write the records, under four sets of rules."),
    ("forgeries", plans.run_forgeries, "Drop calls from recovery plans, forge states, and count what replay refuses."),
):
    app.command(name, help=summary)(flags_of(function, HELP)(_experiment))


def _write(run: Run, what: str, as_json: bool) -> None:
    with results_only():
        result = run()
    if as_json:
        return print_json(result)
    print(printable(f"Wrote {counted(result['routes'], what)} to {result['out']}"))


def _exit_on_errors(result: Mapping[str, Any]) -> None:
    for error in result["errors"]:
        print(f"error: {printable(error)}", file=sys.stderr)
    if result["errors"]:
        raise typer.Exit(2)
