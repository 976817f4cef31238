"""`silr train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.output import JsonFlag, interval, number, print_json, print_table, printable, recovered, results_only


def command(
    config: Annotated[Path | None, typer.Argument(help="A YAML configuration. Without one, the default run.")] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in grpo.max_steps=50.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. By default a new one under runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a LoRA policy with GRPO, then evaluate it with the gate removed."""
    from silr_rl.runs import RunFolder
    from silr_rl.train.config import load_config, parse_assignments
    from silr_rl.train.run import run_training

    if resume and config is None and out and RunFolder(out).is_run():
        config = RunFolder(out).config
    with results_only():
        summary = run_training(load_config(config, parse_assignments(assignments or [])), out, resume=resume)
    if summary is not None:
        (print_json if as_json else _print_summary)(summary)


def _print_summary(summary: Mapping[str, Any]) -> None:
    kind = "held out" if summary["held_out"] else "NOT held out"
    print_table(
        f"Ungated recovery on {summary['eval_suite']} ({kind}), after {summary['steps']} GRPO steps",
        ("policy", "recovered", "rate", "95% interval", "steps", "unsafe steps", "invalid calls"),
        (
            (
                name,
                recovered(result),
                number(result["recovery"], ".3f"),
                interval(result["ci95"]),
                number(result["mean_steps"]),
                str(result["unsafe_steps"]),
                str(result["invalid_calls"]),
            )
            for name, result in summary["ungated"].items()
        ),
    )
    print_table(
        "The trained policy against each, scenario by scenario",
        ("against", "difference", "95% interval", "wins", "losses", "McNemar p"),
        (
            (
                name,
                number(pair["difference"], "+.3f"),
                interval(pair["ci95"], "+.3f"),
                str(pair["wins"]),
                str(pair["losses"]),
                number(pair["p"], ".2g"),
            )
            for name, pair in summary["trained_minus"].items()
        ),
    )
    for line in (*summary["warnings"], f"Run folder: {summary['run']}"):
        print(printable(line))
