"""`silr eval`."""

import filecmp
from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.analysis import ANM, Suites
from silr_rl.cli.output import (
    ApiKeyEnv,
    BackendOption,
    Concurrency,
    Joint,
    JsonFlag,
    Retries,
    ServedModel,
    Timeout,
    print_blocks,
    print_json,
    results_only,
    serving_options,
    typed,
)
from silr_rl.errors import refuse_idle


def command(
    context: typer.Context,
    policy: Annotated[
        str,
        typer.Option(
            help="A hub id, folder, URL or file.py:function; blind, random, rule, opf, planner or greedy:<reward>."
        ),
    ],
    suite: Suites = ANM,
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
    from silr_rl.report.evaluation import evaluation_blocks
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
        print_json(evaluation.summary) if as_json else print_blocks(evaluation_blocks(evaluation.summary))
    if not evaluation.summary["complete"]:
        advice = "repeat the command with --resume" if out else "run it again, with --out so that it can be resumed"
        raise ConnectionError(f"the evaluation is incomplete; once the endpoint answers, {advice}")
