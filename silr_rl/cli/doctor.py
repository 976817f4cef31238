"""`silr doctor`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.output import JsonFlag, SetOption, print_json, results_only
from silr_rl.errors import printable
from silr_rl.runtime.processes import launched


def command(
    config: Annotated[Path | None, typer.Argument(help="A YAML configuration. Without one, the default run.")] = None,
    assignments: SetOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Rehearse a run on this hardware, and project its time and memory."""
    from silr_rl.train.config import load_config, parse_assignments

    given = load_config(config, parse_assignments(assignments or []))
    with results_only():
        from silr_rl.train.doctor import examine  # slow imports wait for the quick checks

        report = examine(given)
    if launched().rank == 0:
        print_json(report) if as_json else print(*map(printable, _lines(report)), sep="\n")
    raise typer.Exit(0 if report["passed"] else 1)


def _lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield f"system: Python {report['python']} on {report['system']}"
    yield "packages: " + ", ".join(f"{name} {found or 'absent'}" for name, found in report["packages"].items())
    yield from (f"{key}: {report[key]}" for key in ("hardware", "training") if key in report)
    for name, check in report["checks"].items():
        yield f"{'ok' if check['passed'] else 'FAILED'} {name}: {check['detail']}"
    if "peak_gib" in report:
        yield "peak memory: " + ", ".join(f"{size:.1f} GiB ({kind})" for kind, size in report["peak_gib"].items())
        parts = dict(report["projected_seconds"])
        steps = f"{report['steps']:,} steps of {report['seconds_per_step']:.2f} s"
        yield f"projected time: {parts.pop('total') / 60:.1f} min, with {steps}"
        yield "  of which: " + ", ".join(
            f"{name.replace('_', ' ')} {part / 60:.1f}" for name, part in parts.items() if part
        )
