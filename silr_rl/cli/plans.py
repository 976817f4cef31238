"""`silr plans`."""

import sys
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from silr_rl.cli.analysis import show_analysis
from silr_rl.cli.flags import JsonFlag, Out, Run, derived
from silr_rl.cli.output import print_json, print_table
from silr_rl.errors import listing, printable
from silr_rl.report.blocks import counted

app = typer.Typer(help="Score staged plans without rewarding what they leave out.", no_args_is_help=True)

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


@derived(app, "score", "silr_rl.plans:score_plans", HELP)
def score(run: Run, strict: Strict = False, out: Out = None, as_json: JsonFlag = False) -> None:
    """Score each route, and list the obligations that it leaves undischarged."""
    _exit_on_errors(result := show_analysis(run, out, as_json))
    if strict and (refused := [route["id"] for route in result["routes"] if route["uncovered"]]):
        print(f"refused: {printable(listing(refused))}", file=sys.stderr)
        raise typer.Exit(1)


@derived(app, "deletions", "silr_rl.plans:list_deletions", HELP)
def deletions(run: Run, out: Out = None, as_json: JsonFlag = False) -> None:
    """Predict, and observe, what deleting each interior transition does to the score."""
    _exit_on_errors(show_analysis(run, out, as_json))


@derived(app, "type", "silr_rl.plans:type_plans", HELP)
def type_(run: Run, as_json: JsonFlag = False) -> None:
    """Have a model turn plans in prose into typed routes. Exits with 1 if one stays untyped."""
    result = run()
    if as_json:
        print_json(result)
    else:
        rows = [(plan["id"], plan["error"] or "typed") for plan in result["plans"]]
        wrote = f"Wrote {counted(result['typed'], 'model-typed route')} to {result['out']}"
        print_table(wrote if result["out"] else "No plan was typed", ("plan", "result"), rows, left=(0, 1))
    raise typer.Exit(int(result["typed"] < len(result["plans"])))


@derived(app, "replay", "silr_rl.plans:replay_plans", HELP)
def replay(
    run: Run,
    suite: Annotated[str, typer.Option(help=HELP["suite"])] = "anm",
    as_json: JsonFlag = False,
) -> None:
    """Turn recovery plans into routes whose states come from the simulator."""
    _write(run, "route", as_json)


@derived(app, "cohort", "silr_rl.plans:write_cohort", HELP | {"routes": "How many."})
def cohort(run: Run, as_json: JsonFlag = False) -> None:
    """Write a cohort of synthetic routes, with its reference table."""
    _write(run, "synthetic route", as_json)


for name, function, summary in (
    ("splices", "run_splices", "Delete transitions, and count what the raw score, GATE and DOCK pay."),
    ("ladder", "run_ladder", "Compare four detectors of a splice, with their false flags on honest routes."),
    ("optimise", "run_optimiser", "Let an optimiser revise each route under score feedback, and under GATE's."),
    ("coauthor", "run_coauthor", "Let an author who knows the rules write the records, under four sets of rules."),
    ("forgeries", "run_forgeries", "Drop calls from recovery plans, forge states, and count what replay refuses."),
):
    derived(app, name, f"silr_rl.plans:{function}", HELP, summary=summary)(show_analysis)


def _write(run: Run, what: str, as_json: bool) -> None:
    result = run()
    if as_json:
        return print_json(result)
    print(printable(f"Wrote {counted(result['routes'], what)} to {result['out']}"))


def _exit_on_errors(result: Mapping[str, Any]) -> None:
    for error in result["errors"]:
        print(f"error: {printable(error)}", file=sys.stderr)
    if result["errors"]:
        raise typer.Exit(2)
