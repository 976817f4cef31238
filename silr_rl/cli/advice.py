"""`silr advise`."""

from typing import Annotated, Any

import typer

from silr_rl.cli.flags import JsonFlag, Run, derived
from silr_rl.cli.output import print_result
from silr_rl.errors import InputError, brief

app = typer.Typer()


@derived(app, "advise", "silr_rl:advise", without=["description", "orders"])
def advise(
    run: Run,
    network: Annotated[
        str, typer.Argument(help="A description, a pandapower or MATPOWER file, a network's name or a SimBench code.")
    ],
    *,
    lock: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE", help="Do not operate this device. Repeatable.")
    ] = None,
    no_shed: Annotated[
        list[str] | None, typer.Option(metavar="LOAD", help="Do not shed this load. Repeatable.")
    ] = None,
    cap: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE=MW", help="The most that a device may give. Repeatable.")
    ] = None,
    floor: Annotated[
        list[str] | None, typer.Option(metavar="DEVICE=MW", help="The least that a device may give. Repeatable.")
    ] = None,
    reserve: Annotated[
        list[str] | None, typer.Option(metavar="BATTERY=MWH", help="The charge that a battery must keep. Repeatable.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LIMIT", help="A lower limit, as in line_3=80 in percent, or 'bus 7=0.97,1.03'. Repeatable."
        ),
    ] = None,
    note: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Words for a language model to read, which are not enforced. Repeatable."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what is violated on a network now, and what to do about it. Exits with 1 if no plan clears it all."""
    orders: list[Any] = [{kind: name} for kind, names in (("lock", lock), ("no_shed", no_shed)) for name in names or ()]
    valued = {"cap": cap, "floor": floor, "reserve": reserve, "limit": limit}
    orders += [{kind: _assignment(kind, typed)} for kind, given in valued.items() for typed in given or ()]
    print_result(advice := run(orders=[*orders, *(note or ())]), as_json)
    raise typer.Exit(0 if advice["recovered"] else 1)


def _assignment(kind: str, typed: str) -> dict[str, Any]:
    name, _, value = typed.rpartition("=")
    if not name.strip():
        raise InputError(f"--{kind}: write a name, = and a value, as in 'Battery 1=0.5', not {brief(typed)}")
    return {name: value.split(",") if kind == "limit" and "," in value else value}
