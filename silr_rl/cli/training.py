"""`silr train`, `doctor`, `compare` and `export`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.flags import (
    JsonFlag,
    Run,
    SetOption,
    derived,
    typed,
)
from silr_rl.cli.output import print_blocks, print_json, print_result, print_table, results_only
from silr_rl.errors import InputError, printable, refuse_idle
from silr_rl.runtime.processes import launched

app = typer.Typer()

Config = Annotated[Path | None, typer.Argument(help="A YAML configuration. Without one, the default run.")]


@app.command()
def train(
    config: Config = None,
    assignments: SetOption = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. By default a new one under runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    dry: Annotated[bool, typer.Option("--dry-run", help="Check everything and show the first prompt.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a LoRA policy with GRPO, then evaluate it with the gate removed."""
    from silr_rl.store.runs import RunFolder
    from silr_rl.train.config import parse_assignments, read_config, stored_run
    from silr_rl.train.provenance import check_folder
    from silr_rl.train.run import dry_run, run_training

    if resume and not out:
        raise InputError("to resume, name the run's folder with --out")
    run = RunFolder(out.expanduser()) if out else None
    with results_only():
        stored = stored_run(run, resume) if run else None
        given = read_config(config, stored, parse_assignments(assignments or []))
        if dry and run:
            check_folder(run, given.record(), resume)
        named = config or assignments or stored  # with none of them, there is nothing to resume
        result = dry_run(given) if dry else run_training(given if named else None, out, resume=resume)
    if result is not None and launched().rank == 0:
        (print_json if as_json else _print_plan if dry else _print_summary)(result)


def _print_plan(plan: Mapping[str, Any]) -> None:
    from silr_rl.train.registry import measures_of

    config, parameters = plan["config"], plan["parameters"]
    unit = f"{measures_of(config).unit}s"
    rows = [
        ("model", config.get("model") or config["policy"]),
        ("trainable parameters", f"{parameters['trainable']:,} of {parameters['total']:,}"),
        ("training", f"{plan['train_suite']}, {plan['train_scenarios']:,} {unit}"),
        ("evaluation", f"{plan['eval_suite']}, {plan['eval_scenarios']:,} {unit}"),
        ("reward", f"{config['reward']}, {config['credit']} credit" if "credit" in config else config["reward"]),
        ("batch", f"{plan['groups_per_batch']} groups of {config['grpo']['num_generations']}"),
        ("processes", str(plan["processes"])),
    ]
    if plan["first_prompt"]:
        rows.append(("prompt", f"{plan['prompt']}, up to {plan['longest_start_prompt']:,} tokens at the start"))
        rows.append(("answer", f"up to {plan['max_tokens']:,} tokens"))
    print_table("The configuration passes its checks. No weights were loaded.", ("setting", "value"), rows, left=(0, 1))
    if plan["first_prompt"]:
        print("The first prompt:", *map(printable, plan["first_prompt"].split("\n")), sep="\n")


def _print_summary(summary: Mapping[str, Any]) -> None:
    from silr_rl.report.contents.training import summary_blocks

    print_blocks(summary_blocks(summary))
    print(printable(f"Run folder: {summary['run']}"))


@app.command()
def doctor(
    config: Config = None,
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
        print_json(report) if as_json else print(*map(printable, _diagnosis(report)), sep="\n")
    raise typer.Exit(0 if report["passed"] else 1)


def _diagnosis(report: Mapping[str, Any]) -> Iterator[str]:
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


@app.command()
def compare(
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


@derived(app, "export", "silr_rl:export_model")
def export(run: Run, as_json: JsonFlag = False) -> None:
    """Merge a run's adapter into its base model, and save it with a model card."""
    folder = str(run())
    print_json({"out": folder}) if as_json else print(printable(folder))
