"""`silr inspect`."""

from typing import Annotated

import typer

from silr_rl.cli.output import BackendOption, JsonFlag, print_json, print_table, results_only

# The title, the header and the format of a number.
_GRID_TABLES = {
    "voltage_pu": ("Voltages", ("bus", "voltage, p.u."), ".6f"),
    "loading_percent": ("Loadings", ("branch", "loading, %"), ".2f"),
}


def command(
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
