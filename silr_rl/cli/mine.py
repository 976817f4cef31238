"""`silr mine`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import JsonFlag, print_json, print_table, results_only


def command(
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
    as_json: JsonFlag = False,
) -> None:
    """Sample scenarios, classify them by search, and write a suite of one class. Repeat it after an interruption."""
    from silr_rl.search.mining import mine
    from silr_rl.store.writing import json_lines, require_new_file, write_text

    require_new_file(out)
    sizes = {"train": train, "dev": dev, "test": test}
    journal = out.with_name(f"{out.name}.partial")
    with results_only():
        mined = mine(recipe, sizes, seed, keep, families, out.parent, journal)
    write_text(out, json_lines(mined.scenarios), new=True)
    journal.unlink()
    if as_json:
        print_json({"out": str(out), "seed": seed, "splits": sizes, "sampled": dict(mined.sampled)})
    else:
        rows = [(name, str(count)) for name, count in mined.sampled.most_common()]
        print_table(f"Wrote {len(mined.scenarios)} scenarios to {out}", ("class", "sampled"), rows)
