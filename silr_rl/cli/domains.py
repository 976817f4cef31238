"""`silr mine`, `inspect`, `check-domain` and `trust`, for one's own network, simulator or code."""

import re
from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.flags import BackendOption, JsonFlag, Run, derived, typed
from silr_rl.cli.output import print_json, print_table, results_only
from silr_rl.errors import InputError, brief, one_of, printable, refuse_idle
from silr_rl.store.writing import json_lines, require_new_file, write_text

app = typer.Typer()

# The title, the header and the format of a number.
_GRID_TABLES = {
    "voltage_pu": ("Voltages", ("bus", "voltage, p.u."), ".6f"),
    "loading_percent": ("Loadings", ("branch", "loading, %"), ".2f"),
}


@app.command("mine")
def mine_suite(
    context: typer.Context,
    recipe: Annotated[
        str,
        typer.Argument(
            help="anm, anm-hard, anm-dual or anm-nominal, with an optional :GRID; city, with an optional :DATASET;"
            " grid:NETWORK; or your own domain."
        ),
    ] = "anm",
    *,
    out: Annotated[Path, typer.Option(help="The new JSON Lines file.")],
    seed: Annotated[int, typer.Option(help="The same seed gives the same file; 0 gives the built-in suite.")] = 0,
    train: Annotated[int, typer.Option(min=0, help="Scenarios in the train split.")] = 1000,
    dev: Annotated[int, typer.Option(min=0, help="Scenarios in the dev split.")] = 200,
    test: Annotated[int, typer.Option(min=0, help="Scenarios in the test split.")] = 200,
    keep: Annotated[
        str, typer.Option(help="The class to keep: trivial, single-action, multi-action or unrecovered.")
    ] = "multi-action",
    families: Annotated[int | None, typer.Option(help="Keep only scenarios that violate this many families.")] = None,
    orders: Annotated[
        bool, typer.Option("--orders", help="Make each scenario a pair: with an order, and with a harmless note.")
    ] = False,
    wordings: Annotated[
        str | None, typer.Option(help="Word all orders as in train, dev or test; by default each split as its own.")
    ] = None,
    source: Annotated[
        list[str] | None, typer.Option("--from", metavar="SUITE", help="Pair this suite's scenarios; repeatable.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Sample scenarios, classify them by search, and write a suite of one class. Repeat it after an interruption."""
    from silr_rl.domains.suites import SPLITS, load_suite
    from silr_rl.search.mining import mine, mine_pairs

    if not orders:
        refuse_idle([*typed(context, "wordings"), *["from"] * bool(source)], "without --orders")
    if source:
        refuse_idle(typed(context, "keep", "families"), "beside --from")
        if typed(context, "recipe"):
            raise InputError("name a recipe, or a suite after --from, and not both")
    worded = {split: one_of("split of wordings", wordings or split, SPLITS) for split in SPLITS}
    require_new_file(out)
    sizes = {"train": train, "dev": dev, "test": test}
    journal = out.with_name(f"{out.name}.partial")
    with results_only():
        if source:
            mined = mine_pairs(load_suite(source), sizes, worded, seed, out.parent)
        else:
            mined = mine(recipe, sizes, seed, keep, families, out.parent, journal, worded if orders else None)
    write_text(out, json_lines(mined.scenarios), new=True)
    journal.unlink(missing_ok=True)
    if as_json:
        print_json({"out": str(out), "seed": seed, "splits": sizes, "sampled": dict(mined.sampled)})
    else:
        rows = [(name, str(count)) for name, count in mined.sampled.most_common()]
        print_table(f"Wrote {len(mined.scenarios)} scenarios to {out}", ("class", "sampled"), rows)


@app.command()
def inspect(
    domain: Annotated[str, typer.Argument(help="Such as grid:case33bw, grid:net.json, anm or file.py:Class.")],
    suite: Annotated[str | None, typer.Option(help="The suite that holds the scenario.")] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="ID", help="Solve its start, and not the nominal state.")
    ] = None,
    backend: BackendOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a grid's power flow, or another domain's raw readings, to check against your own tool."""
    from silr_rl.domains.inspection import inspect_state

    with results_only():
        found = inspect_state(domain, suite, scenario, backend)
    if as_json:
        return print_json(found)
    for table in found["tables"]:
        family = table.rpartition("_")[0] or table
        title, header, pattern = _GRID_TABLES.get(table, (table, (family, "reading"), ".6g"))
        rows = [
            (
                name,
                "unrated" if value is None else format(value, pattern),
                "violated" * (f"{family}/{name}" in found["severity"]),
            )
            for name, value in found[table].items()
        ]
        print_table(f"{title} of {domain}, {found['scenario'] or 'nominal'}", (*header, ""), rows)
    if found["no_limit"]:
        print(f"These have no limit, so their overloads are not seen: {', '.join(found['no_limit'])}")


@derived(app, "check-domain", "silr_rl:check_domain")
def check_domain(
    run: Run,
    domain: Annotated[str | None, typer.Argument(help="file.py:Class, module:Class or an installed name.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Test a domain against the rules that training and evaluation rely on. Exits with 1 if it breaks one."""
    result = run()
    if as_json:
        print_json(result)
    else:
        rows = [(check, problem or "ok") for check, problem in result["problems"].items()]
        print_table(f"{result['domain']}, at {result['states']} states", ("check", "result"), rows, left=(0, 1))
    raise typer.Exit(0 if result["ok"] else 1)


@app.command()
def trust(
    code: Annotated[str, typer.Argument(help="A Python file, a module's name, or a CityLearn schema.")],
    as_json: JsonFlag = False,
) -> None:
    """Mark code as your own, so that runs and data files may name it without --trust-code."""
    from silr_rl.runtime.imports import is_importable, place_of
    from silr_rl.runtime.trust import remember

    code = re.sub(r":\w+$", "", code.strip())  # consent covers the whole file, whichever class is named
    if (path := Path(code).expanduser()).is_file():
        place = str(path.resolve())
    elif not code.endswith(".py") and all(map(str.isidentifier, code.split("."))) and is_importable(code):
        place = place_of(code)
    else:
        raise InputError(f"{brief(code, 200)} is neither a file nor a module that can be imported")
    record = remember(place)
    if as_json:
        return print_json({"trusted": place, "record": str(record)})
    print(printable(f"Trusted {place}. To take that back, delete {record}"))
