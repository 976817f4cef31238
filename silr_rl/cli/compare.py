"""`silr compare`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import JsonFlag, SetOption, print_result, results_only, typed
from silr_rl.errors import InputError, printable, refuse_idle


def command(
    context: typer.Context,
    sources: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[CONFIG | FOLDER...]", help="A configuration to train, or finished runs or evaluations."
        ),
    ] = None,
    rewards: Annotated[
        list[str] | None, typer.Option("--rewards", "--reward", help="The arms; geometric,count,scalar by default.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Runs of each arm; 3 by default.")] = None,
    assignments: SetOption = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY[=A,B,C]", help="Train with each value, or let finished runs differ in the key."),
    ] = None,
    margin: Annotated[float, typer.Option(help="Arms whose rates are shown to be this close are equivalent.")] = 0.02,
    jobs: Annotated[
        int | None, typer.Option(help="Runs at a time; all cores for the numeric policy, and otherwise 1.")
    ] = None,
    gated: Annotated[bool, typer.Option(help="Also evaluate behind the structured gate.")] = True,
    out: Annotated[Path | None, typer.Option(help="The comparison's folder. By default one under runs/.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train reward arms over several seeds, or take finished runs or evaluations, and test their differences.

    Run the same command again to go on where it stopped.
    """
    from silr_rl.compare.comparison import are_single_policies, compare_runs
    from silr_rl.compare.experiment import DEFAULT_SEEDS, compare_rewards, stored_plan
    from silr_rl.compare.sweeps import parse_sweep
    from silr_rl.report.contents.comparison import write_curves
    from silr_rl.train.config import parse_assignments, read_config
    from silr_rl.train.registry import measures_of

    paths = sources or []
    with results_only():
        if len(paths) > 1 or (paths and paths[0].is_dir()):
            if rewards or seeds is not None or assignments or jobs is not None or "=" in "".join(vary or ()):
                raise InputError(
                    "--rewards, --seeds, --set, --jobs and the values of --vary are for training;"
                    " to train into a folder, use --out"
                )
            if are_single_policies(paths):
                refuse_idle(typed(context, "gated"), "on evaluations, nor has --no-gated: each has its own gate")
            result = compare_runs(paths, out, vary=vary or (), gated=gated, margin=margin)
        else:
            config = read_config(paths[0] if paths else None, stored_plan(out), parse_assignments(assignments or []))
            if gated and not measures_of(config.record()).episodic:
                refuse_idle(
                    typed(context, "gated"), f"on the task {config.run.task}, which is evaluated without a gate"
                )
            seeds = DEFAULT_SEEDS if seeds is None else seeds
            sweep = parse_sweep(vary or ())
            result = compare_rewards(
                config, rewards or None, seeds=seeds, out=out, gated=gated, vary=sweep, margin=margin, jobs=jobs
            )
        drawn = write_curves(result)
    print_result(result, as_json)
    if not as_json:
        print(printable(f"Comparison folder: {result['folder']}"))
        if drawn:
            print(printable(f"Learning curves: {drawn}"))
