"""`silr advise`."""

from typing import Annotated

import typer

from silr_rl.cli.flags import JsonFlag, Run, derived
from silr_rl.cli.output import print_result

app = typer.Typer()


@derived(app, "advise", "silr_rl:advise", without=["description"])
def advise(
    run: Run,
    network: Annotated[
        str, typer.Argument(help="A description, a pandapower or MATPOWER file, a network's name or a SimBench code.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Say what is violated on a network now, and what to do about it. Exits with 1 if no plan clears it all."""
    print_result(advice := run(), as_json)
    raise typer.Exit(0 if advice["recovered"] else 1)
