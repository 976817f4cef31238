"""`silr export`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import JsonFlag, print_json, results_only
from silr_rl.errors import printable


def command(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    out: Annotated[Path, typer.Option(help="The new folder.")],
    dtype: Annotated[str, typer.Option(help="float32, bfloat16 or float16.")] = "float32",
    unconstrained: Annotated[
        bool, typer.Option("--unconstrained", help="Export a `constrained` run as a model that may write any text.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge a run's adapter into its base model, and save it with a model card."""
    from silr_rl.train.export import export_model

    with results_only():
        folder = export_model(run, out, dtype=dtype, unconstrained=unconstrained)
    if as_json:
        print_json({"out": str(folder)})
    else:
        print(printable(str(folder)))
