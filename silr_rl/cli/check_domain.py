"""`silr check-domain`."""

from typing import Annotated

import typer

import silr_rl
from silr_rl.cli.output import JsonFlag, print_json, print_table, results_only


def command(
    domain: Annotated[str | None, typer.Argument(help="file.py:Class, module:Class or an installed name.")] = None,
    suite: Annotated[str | None, typer.Option(help="Start from these scenarios, and not from sampled ones.")] = None,
    states: Annotated[int, typer.Option(help="Start states to walk from.")] = 20,
    seed: Annotated[int, typer.Option(help="For the states and the calls tried.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Test a domain against the rules that training and evaluation rely on. Exits with 1 if it breaks one."""
    with results_only():
        result = silr_rl.check_domain(domain, suite, states=states, seed=seed)
    if as_json:
        print_json(result)
    else:
        rows = [(check, problem or "ok") for check, problem in result["problems"].items()]
        print_table(f"{result['domain']}, at {result['states']} states", ("check", "result"), rows, left=(0, 1))
    raise typer.Exit(0 if result["ok"] else 1)
