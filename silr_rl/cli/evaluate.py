"""`silr eval`."""

import filecmp
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from silr_rl.cli.output import (
    ApiKeyEnv,
    BackendOption,
    Concurrency,
    Joint,
    JsonFlag,
    Retries,
    ServedModel,
    Timeout,
    interval,
    number,
    print_blocks,
    print_json,
    print_table,
    recovered,
    results_only,
    serving_options,
    typed,
)
from silr_rl.errors import refuse_idle
from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN


def command(
    context: typer.Context,
    policy: Annotated[
        str,
        typer.Option(
            help="A hub id, folder, URL or file.py:function; blind, random, rule, opf, planner or greedy:<reward>."
        ),
    ],
    suite: Annotated[
        list[str], typer.Option(help="A built-in suite or a scenario file, with an optional :split; repeatable.")
    ] = ["anm"],  # noqa: B006
    gate: Annotated[str, typer.Option(help="Which calls are applied, such as structured or scalar:0.05.")] = "none",
    limit: Annotated[int | None, typer.Option(help="Use only the first scenarios.")] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Use only this scenario; repeatable.")
    ] = None,
    joint: Joint = None,
    max_steps: Annotated[int, typer.Option(help="Steps in an episode.")] = 8,
    max_proposals: Annotated[int, typer.Option(help="Refused proposals after which a step is lost.")] = 3,
    temperature: Annotated[float, typer.Option(help="A model's sampling temperature; 0 is greedy.")] = 0.0,
    max_tokens: Annotated[int | None, typer.Option(help="The longest answer; by default a run's own.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For sampling, the random baseline and ties.")] = 0,
    prompt: Annotated[
        str | None, typer.Option(help="compact, readings, tools or json; by default a run's own.")
    ] = None,
    thinking: Annotated[bool | None, typer.Option(help="Let the model think first; by default as it trained.")] = None,
    constrained: Annotated[
        bool | None, typer.Option(help="Let a model write listed calls only; by default as it trained.")
    ] = None,
    best_of: Annotated[int, typer.Option(help="Draw this many calls a state, and keep one with the best verdict.")] = 1,
    prefer: Annotated[str, typer.Option(help="Within that verdict: majority, first, or a reward.")] = "majority",
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the results and the answers so far.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the evaluation in --out.")] = False,
    beside_opf: Annotated[bool, typer.Option(help="Also run opf, to set its cost beside the policy's.")] = True,
    backend: BackendOption = None,
    traces: Annotated[Path | None, typer.Option(help="Write every episode to this new JSON Lines file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how often a policy recovers, ungated unless a gate is given.

    Exits with 1 if an endpoint left episodes unanswered.
    """
    from silr_rl.domains.suites import load_suite
    from silr_rl.eval.evaluation import evaluate
    from silr_rl.policies.best_of import WITHOUT_DRAWS
    from silr_rl.runtime.processes import launched
    from silr_rl.store.evaluations import EvaluationFolder
    from silr_rl.store.writing import json_lines, require_new_file, write_text

    if best_of == 1:
        refuse_idle(typed(context, "prefer"), WITHOUT_DRAWS)
    earlier = EvaluationFolder(out).traces if out and resume else None
    again = earlier and traces and earlier.is_file() and traces.is_file() and filecmp.cmp(earlier, traces, False)
    if traces and not again:
        require_new_file(traces)
    options = {k: v for k, v in context.params.items() if k not in ("suite", "backend", "traces", "as_json")}
    options |= {"scenario": scenario or None, **serving_options(context, policy)}
    with results_only():
        evaluation = evaluate(suite=load_suite(suite, backend=backend), shard=True, **options)
    if launched().rank:
        return
    try:
        if traces:
            write_text(traces, json_lines(evaluation.traces()), new=not again)
    finally:
        (print_json if as_json else _print_summary)(evaluation.summary)
    if not evaluation.summary["complete"]:
        advice = "repeat the command with --resume" if out else "run it again, with --out so that it can be resumed"
        raise ConnectionError(f"the evaluation is incomplete; once the endpoint answers, {advice}")


def _print_summary(summary: Mapping[str, Any]) -> None:
    rows = [
        ("recovered", recovered(summary)),
        ("recovery", number(summary["recovery"], ".3f")),
        ("95% interval", interval(summary["ci95"])),
        *(
            (f"mean {name} in a recovery", NOT_KNOWN if summary.get(key) is None else format(summary[key], pattern))
            for key, (name, pattern) in COST_COLUMNS.items()
        ),
        ("out of steps", str(summary["out_of_steps"])),
        ("collapsed", str(summary["collapsed"])),
        ("mean steps", number(summary["mean_steps"])),
        ("mean steps to recover", number(summary["mean_steps_to_recover"])),
        ("unsafe steps taken", str(summary["unsafe_steps"])),
        ("invalid calls", str(summary["invalid_calls"])),
        ("calls refused by the gate", str(summary["refused_calls"])),
        *((f"mean residual, {family}", number(value, ".4g")) for family, value in summary["residual"].items()),
    ]
    both = summary["beside_opf"] or {}
    rows += [
        (
            f"{name}, and opf's, in the {both['scenarios']} that both recover",
            f"{both[key]:.4g}, {both[f'opf_{key}']:.4g}",
        )
        for key, name in (("cost", "cost"), ("shed_mwh", "MWh shed"))
        if both.get(key) is not None
    ]
    if summary["networks"] and both.get("cost_ratio") is not None:
        rows.append(("cost / opf's, the median of the networks", number(both["cost_ratio"], ".4g")))
    rows += [
        (f"failed: {cause.replace('_', ' ')}", f"{found['episodes']}, as in {found['example']}")
        for cause, found in summary["failures"].items()
        if found["episodes"]
    ]
    if "constrained" in summary:
        rows.append(("constrained to listed calls", "yes" if summary["constrained"] else "no"))
    if summary["transport_failures"]:
        rows += [
            ("unanswered, and counted as not recovered", str(summary["transport_failures"])),
            ("recovery, once they are answered", interval(summary["recovery_bounds"])),
            ("the first failure", next(iter(summary["unanswered"].values()))),
        ]
    if "best_of" in summary:
        rows.append(("chosen with the simulator", f"best of {summary['best_of']}, preferring {summary['prefer']}"))
    if "fitted_on" in summary:
        rows.append(("fitted on", summary["fitted_on"]))
    if "plan" in summary:
        rows.append(("fixed calls", " ".join(summary["plan"])))
    rules = f"gate {summary['gate']}" + ", joint calls" * summary["joint"]
    rules += "" if summary["complete"] else " (INCOMPLETE)"
    print_table(f"{summary['policy']} on {summary['suite']}, {rules}", ("measure", "value"), rows)
    if summary["networks"]:
        from silr_rl.report.contents.results import network_blocks  # slow to import

        print_blocks(network_blocks(summary))
