"""`silr inspect`."""

from typing import Annotated

import typer

from silr_rl.cli.output import BackendOption, JsonFlag, print_json, print_table, results_only


def command(
    domain: Annotated[str, typer.Argument(help="A grid, such as grid:case33bw, grid:net.json, anm or anm:grid.yaml.")],
    suite: Annotated[str | None, typer.Option(help="The suite that holds the scenario.")] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="ID", help="Solve its start, and not the nominal state.")
    ] = None,
    backend: BackendOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a grid's power flow, to check against your own tool, and list the branches that have no limit."""
    from silr_rl.domains.inspection import inspect_grid

    with results_only():
        found = inspect_grid(domain, suite, scenario, backend)
    if as_json:
        return print_json(found)
    for family, key, header, pattern in (
        ("voltage", "voltage_pu", ("bus", "voltage, p.u."), ".6f"),
        ("loading", "loading_percent", ("branch", "loading, %"), ".2f"),
    ):
        rows = [
            (
                name,
                "unrated" if value is None else format(value, pattern),
                "violated" * (f"{family}/{name}" in found["severity"]),
            )
            for name, value in found[key].items()
        ]
        print_table(f"{family.capitalize()}s of {domain}, {found['scenario'] or 'nominal'}", (*header, ""), rows)
    if found["no_limit"]:
        print(f"These have no limit, so their overloads are not seen: {', '.join(found['no_limit'])}")
