"""`silr train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.output import JsonFlag, SetOption, print_blocks, print_json, results_only
from silr_rl.errors import printable


def command(
    config: Annotated[Path | None, typer.Argument(help="A YAML configuration. Without one, the default run.")] = None,
    assignments: SetOption = None,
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
    from silr_rl.report.contents.training import summary_blocks

    print_blocks(summary_blocks(summary))
    print(printable(f"Run folder: {summary['run']}"))
