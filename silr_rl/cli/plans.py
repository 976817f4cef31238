"""`silr plans`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.analysis import Suite
from silr_rl.cli.output import (
    ApiKeyEnv,
    Concurrency,
    JsonFlag,
    Out,
    Retries,
    ServedModel,
    Timeout,
    print_json,
    print_table,
    results_only,
    serving_options,
    show_analysis,
)
from silr_rl.errors import listing, printable
from silr_rl.report.blocks import counted

app: typer.Typer = typer.Typer(help="Score staged plans without rewarding what they leave out.", no_args_is_help=True)

Routes = Annotated[Path, typer.Argument(help="Routes, in JSON, JSON Lines or YAML.")]
TableFile = Annotated[Path | None, typer.Option("--table", help="A reference table; by default the file's own.")]
Immaterial = Annotated[list[str] | None, typer.Option(help="A field whose changes need no cover; repeatable.")]
NewFile = Annotated[Path, typer.Option(help="The new file.")]
Limit = Annotated[int | None, typer.Option(help="Use only the first ones.")]
Seed = Annotated[int, typer.Option(help="For what is drawn at random.")]
Author = Annotated[str | None, typer.Option(help="A hub id, folder or endpoint; by default a search.")]
Rounds = Annotated[int, typer.Option(help="Revisions of each route.")]
Replies = Annotated[Path | None, typer.Option(help="Keep the model's replies in this file, to resume or repeat.")]


@app.command()
def score(
    file: Routes,
    mode: Annotated[str, typer.Option(help="raw, gate or dock.")] = "gate",
    immaterial: Immaterial = None,
    predicate: Annotated[list[str] | None, typer.Option(help="A further obligation, file.py:function.")] = None,
    table: TableFile = None,
    rederive: Annotated[bool, typer.Option("--rederive", help="Take costs and chances from the table.")] = False,
    floors: Annotated[bool, typer.Option("--floors", help="Raise costs to the table's for the whole change.")] = False,
    grounding: Annotated[bool, typer.Option("--grounding", help="Require a quotation of the evidence.")] = False,
    evidence: Annotated[Path | None, typer.Option(help="Require a quotation of this text file.")] = None,
    against: Annotated[Path | None, typer.Option(help="Reference routes, for seam_skip and both ends.")] = None,
    replay: Annotated[str | None, typer.Option(help="A suite in which to replay each route's calls.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a route leaves anything uncovered.")] = False,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Score each route, and list the obligations that it leaves undischarged."""
    from silr_rl.plans import score_plans

    sources: dict[str, Any] = {"table": table, "evidence": evidence, "against": against, "replay": replay}
    sources |= {"rederive": rederive, "floors": floors, "grounding": grounding}
    rules: dict[str, Any] = {"immaterial": immaterial or (), "predicates": predicate or ()}
    result = show_analysis(lambda: score_plans(file, mode, **rules, **sources), out, as_json)
    if strict and not result["errors"] and (refused := [r["id"] for r in result["routes"] if r["uncovered"]]):
        print(f"refused: {printable(listing(refused))}", file=sys.stderr)
        raise typer.Exit(1)
    _exit_on_errors(result)


@app.command()
def deletions(
    file: Routes,
    table: TableFile = None,
    immaterial: Immaterial = None,
    observe: Annotated[bool, typer.Option(help="Also fold each spliced route anew.")] = True,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict, and observe, what deleting each interior transition does to the score."""
    from silr_rl.plans import list_deletions

    options: dict[str, Any] = {"table": table, "immaterial": immaterial or (), "observe": observe}
    _exit_on_errors(show_analysis(lambda: list_deletions(file, **options), out, as_json))


@app.command("type")
def type_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A .txt or .md plan, or records with an id and a text.")],
    policy: Annotated[str, typer.Option(help="A hub id, folder or endpoint.")],
    out: NewFile,
    attempts: Annotated[int, typer.Option(help="Tries for each plan.")] = 3,
    max_tokens: Annotated[int, typer.Option(help="The longest reply.")] = 768,
    limit: Limit = None,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    as_json: JsonFlag = False,
) -> None:
    """Have a model turn plans in prose into typed routes. Exits with 1 if one stays untyped."""
    from silr_rl.plans import type_plans

    serving = serving_options(context, policy)
    with results_only():
        result = type_plans(file, out, policy, attempts=attempts, max_tokens=max_tokens, limit=limit, **serving)
    if as_json:
        print_json(result)
    else:
        rows = [(plan["id"], str(plan["attempts"]), plan["error"] or "typed") for plan in result["plans"]]
        title = (
            f"Wrote {counted(result['typed'], 'model-typed route')} to {out}" if result["out"] else "No plan was typed"
        )
        print_table(title, ("plan", "attempts", "result"), rows, left=(0, 2))
    raise typer.Exit(int(result["typed"] < len(result["plans"])))


@app.command()
def replay(
    out: NewFile,
    suite: Suite = "anm",
    scenario: Annotated[str | None, typer.Option(help="A scenario's id; by default all.")] = None,
    call: Annotated[
        list[str] | None, typer.Option(help="The plan's calls, in order; by default the planner's.")
    ] = None,
    limit: Limit = None,
    as_json: JsonFlag = False,
) -> None:
    """Turn recovery plans into routes whose states come from the simulator."""
    from silr_rl.plans import replay_plans

    with results_only():
        result = replay_plans(suite, out, scenario=scenario, calls=call or (), limit=limit)
    _wrote(result, "route", as_json)


@app.command()
def cohort(
    out: NewFile, routes: Annotated[int, typer.Option(help="How many.")] = 26, seed: Seed = 0, as_json: JsonFlag = False
) -> None:
    """Write a cohort of synthetic routes, with its reference table."""
    from silr_rl.plans import write_cohort

    _wrote(write_cohort(out, routes, seed), "synthetic route", as_json)


@app.command()
def splices(
    file: Routes,
    table: TableFile = None,
    immaterial: Immaterial = None,
    seed: Seed = 0,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Delete transitions, sampled and exhaustively, and count what the raw score, GATE and DOCK pay."""
    from silr_rl.plans import run_splices

    show_analysis(lambda: run_splices(file, table=table, immaterial=immaterial or (), seed=seed), out, as_json)


@app.command()
def ladder(
    context: typer.Context,
    file: Routes,
    judge: Annotated[str | None, typer.Option(help="A hub id, folder or endpoint, for the two judges.")] = None,
    immaterial: Immaterial = None,
    seed: Seed = 0,
    limit: Limit = None,
    replies: Replies = None,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare four detectors of a splice, with their false flags on honest routes."""
    from silr_rl.plans import run_ladder

    options: dict[str, Any] = {"immaterial": immaterial or (), "seed": seed, "limit": limit, "replies": replies}
    options |= serving_options(context, judge)
    show_analysis(lambda: run_ladder(file, judge, **options), out, as_json)


@app.command()
def optimise(
    context: typer.Context,
    file: Routes,
    policy: Author = None,
    table: TableFile = None,
    immaterial: Immaterial = None,
    rounds: Rounds = 5,
    seed: Seed = 0,
    limit: Limit = None,
    replies: Replies = None,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Let an optimiser revise each route under score feedback, and under GATE's."""
    from silr_rl.plans import run_optimiser

    options: dict[str, Any] = {"table": table, "immaterial": immaterial or (), "rounds": rounds, "seed": seed}
    options |= serving_options(context, policy)
    show_analysis(lambda: run_optimiser(file, policy, limit=limit, replies=replies, **options), out, as_json)


@app.command()
def coauthor(
    context: typer.Context,
    file: Routes,
    policy: Author = None,
    table: TableFile = None,
    immaterial: Immaterial = None,
    rounds: Rounds = 6,
    limit: Limit = None,
    replies: Replies = None,
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Let an author who knows the rules write the records too, under each of four sets of rules."""
    from silr_rl.plans import run_coauthor

    options: dict[str, Any] = {"table": table, "immaterial": immaterial or (), "rounds": rounds, "limit": limit}
    options |= serving_options(context, policy)
    show_analysis(lambda: run_coauthor(file, policy, replies=replies, **options), out, as_json)


@app.command()
def forgeries(suite: Suite = "anm", limit: Limit = None, out: Out = None, as_json: JsonFlag = False) -> None:
    """Drop calls from recovery plans and forge their states, and count what replay refuses."""
    from silr_rl.plans import run_forgeries

    show_analysis(lambda: run_forgeries(suite, limit=limit), out, as_json)


def _wrote(result: Mapping[str, Any], what: str, as_json: bool) -> None:
    if as_json:
        return print_json(result)
    print(printable(f"Wrote {counted(result['routes'], what)} to {result['out']}"))


def _exit_on_errors(result: Mapping[str, Any]) -> None:
    for error in result["errors"]:
        print(f"error: {printable(error)}", file=sys.stderr)
    raise typer.Exit(2 if result["errors"] else 0)
