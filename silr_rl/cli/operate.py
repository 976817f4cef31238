"""`silr operate`."""

from pathlib import Path
from typing import Annotated

import typer

from silr_rl.cli.output import ApiKeyEnv, Joint, JsonFlag, ServedModel, print_result, results_only


def command(
    context: typer.Context,
    policy: Annotated[
        str, typer.Option(help="As for eval; or hold, gym-anm's mpc or mpc-perfect, or CityLearn's rbc.")
    ],
    timeline: Annotated[
        str,
        typer.Option(
            help="anm6easy, anm:FILE.py:Env, citylearn:DATASET, grid:NETWORK or scenarios; with an optional :split."
        ),
    ] = "anm6easy",
    gate: Annotated[str, typer.Option(help="The shield, such as structured. A refused call is not applied.")] = "none",
    fallback: Annotated[
        str | None, typer.Option(help="The policy that acts when the proposals run out.", show_default="rule")
    ] = None,
    reserve: Annotated[float, typer.Option(help="Below this share of charge, the fallback operates alone.")] = 0.0,
    foresight: Annotated[bool, typer.Option("--foresight", help="Show each tick's true loads and generation.")] = False,
    ticks: Annotated[int | None, typer.Option(help="Ticks in an episode; by default the timeline's own.")] = None,
    episodes: Annotated[int | None, typer.Option(help="By default one, or all of a split's.")] = None,
    calls: Annotated[int | None, typer.Option(help="The most calls in a tick; by default a run's own, or 3.")] = None,
    joint: Joint = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For gym-anm's first episode, and sampling.")] = 0,
    temperature: Annotated[float, typer.Option(help="A model's sampling temperature; 0 is greedy.")] = 0.0,
    prompt: Annotated[
        str | None, typer.Option(help="compact, readings, tools or json; by default a run's own.")
    ] = None,
    model: ServedModel = None,
    api_key_env: ApiKeyEnv = None,
    out: Annotated[Path | None, typer.Option(help="A new folder for the results and the ticks so far.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the operation in --out.")] = False,
    traces: Annotated[Path | None, typer.Option(help="Write every tick to this new JSON Lines file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a policy through the day, and count its violations, its cost and the load that it sheds."""
    from silr_rl.operation.operating import operate
    from silr_rl.store.writing import json_lines, require_new_file, write_text

    if traces:
        require_new_file(traces)
    with results_only():
        operation = operate(**{key: value for key, value in context.params.items() if key not in ("traces", "as_json")})
    try:
        if traces:
            write_text(traces, json_lines(operation.traces()), new=True)
    finally:
        print_result(operation.summary, as_json)
