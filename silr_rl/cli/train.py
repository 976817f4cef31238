"""`silr train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.output import JsonFlag, SetOption, print_blocks, print_json, print_table, results_only
from silr_rl.errors import InputError, printable
from silr_rl.runtime.processes import launched


def command(
    config: Annotated[Path | None, typer.Argument(help="A YAML configuration. Without one, the default run.")] = None,
    assignments: SetOption = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. By default a new one under runs/.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the run in --out.")] = False,
    dry: Annotated[bool, typer.Option("--dry-run", help="Check everything and show the first prompt.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Train a LoRA policy with GRPO, then evaluate it with the gate removed."""
    from silr_rl.store.runs import RunFolder
    from silr_rl.train.config import parse_assignments, read_config, stored_run
    from silr_rl.train.dry_run import dry_run
    from silr_rl.train.provenance import check_folder
    from silr_rl.train.run import run_training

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
