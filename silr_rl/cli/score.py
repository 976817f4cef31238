"""`silr score`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.analysis import StallGuard
from silr_rl.cli.output import BackendOption, print_json, results_only


def command(
    file: Annotated[Path, typer.Argument(help="JSON Lines, each with a scenario and an action.")],
    backend: BackendOption = None,
    rewards: Annotated[
        list[str] | None, typer.Option("--reward", help="An arm or file.py:function; repeatable. By default every arm.")
    ] = None,
    stall_guard: StallGuard = False,
    joint: Annotated[bool, typer.Option("--joint", help="Let an action hold several calls, as one step.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON array in place of JSON Lines.")] = False,
) -> None:
    """Verify calls, and print each one's verdict, severities, rewards and one-step value."""
    from silr_rl.eval.scoring import score_file
    from silr_rl.rewards.lookup import get_rewards
    from silr_rl.store.writing import json_lines

    with results_only():
        results = score_file(file, get_rewards(rewards, stall_guard=stall_guard), backend, joint)
    if as_json:
        print_json(results)
    else:
        print(json_lines(results), end="")
