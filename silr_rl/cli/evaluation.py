"""`silr eval`, `operate` and `score`."""

import filecmp
from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.flags import ANM, BackendOption, JsonFlag, Run, StallGuard, Suites, derived, typed
from silr_rl.cli.output import print_blocks, print_json, print_result, results_only
from silr_rl.errors import refuse_idle
from silr_rl.runtime.processes import launched
from silr_rl.store.writing import json_lines, require_new_file, write_text

app = typer.Typer()

Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For sampling, ties and whatever else is random.")]


@derived(app, "eval", "silr_rl:evaluate", without=["shard"])
def evaluate(
    run: Run,
    context: typer.Context,
    policy: Annotated[
        str,
        typer.Option(
            help="A hub id, folder, URL or file.py:function; blind, random, rule, opf, planner or greedy:<reward>."
        ),
    ],
    suite: Suites = ANM,
    seed: Seed = 0,
    backend: BackendOption = None,
    traces: Annotated[Path | None, typer.Option(help="Write every episode to this new JSON Lines file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how often a policy recovers, ungated unless a gate is given.

    Exits with 1 if an endpoint left episodes unanswered.
    """
    from silr_rl.domains.suites import load_suite
    from silr_rl.policies.best_of import WITHOUT_DRAWS
    from silr_rl.report.contents.results import evaluation_blocks
    from silr_rl.store.evaluations import EvaluationFolder

    out, resume = run.keywords.get("out"), run.keywords["resume"]
    if run.keywords["best_of"] == 1:
        refuse_idle(typed(context, "prefer"), WITHOUT_DRAWS)
    earlier = EvaluationFolder(out).traces if out and resume else None
    again = earlier and traces and earlier.is_file() and traces.is_file() and filecmp.cmp(earlier, traces, False)
    if traces and not again:
        require_new_file(traces)
    with results_only():
        loaded = load_suite(suite, backend=backend)
    evaluation = run(suite=loaded, shard=True)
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


@derived(app, "operate", "silr_rl:operate")
def operate(
    run: Run,
    policy: Annotated[
        str, typer.Option(help="As for eval; or hold, gym-anm's mpc or mpc-perfect, or CityLearn's rbc.")
    ],
    seed: Seed = 0,
    traces: Annotated[Path | None, typer.Option(help="Write every tick to this new JSON Lines file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a policy through the day, and count its violations, its cost and the load that it sheds."""
    if traces:
        require_new_file(traces)
    operation = run()
    try:
        if traces:
            write_text(traces, json_lines(operation.traces()), new=True)
    finally:
        print_result(operation.summary, as_json)


@app.command()
def score(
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

    with results_only():
        results = score_file(file, get_rewards(rewards, stall_guard=stall_guard), backend, joint)
    if as_json:
        print_json(results)
    else:
        print(json_lines(results), end="")
