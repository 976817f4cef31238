"""`silr fidelity`, `audit`, `regimes` and `gates`, which study a reward or a gate without training a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

import silr_rl
from silr_rl.cli.output import JsonFlag, Out, show_analysis
from silr_rl.errors import InputError

Suite = Annotated[str, typer.Option(help="A built-in suite or a scenario file, with an optional :split.")]
Rewards = Annotated[
    list[str] | None,
    typer.Option("--reward", "--rewards", help="An arm or file.py:function; repeat it, or list them with commas."),
]
Limit = Annotated[int | None, typer.Option(help="Use only the first scenarios.")]
StallGuard = Annotated[bool, typer.Option("--stall-guard", help="Score -1 for a step that does nothing.")]


def fidelity(
    run: Annotated[Path | None, typer.Argument(help="A run folder, to analyse the groups that it sampled.")] = None,
    suite: Annotated[str | None, typer.Option(help="A built-in suite or a scenario file; paper24 by default.")] = None,
    rewards: Rewards = None,
    limit: Annotated[int | None, typer.Option(help="Use only the first scenarios, or a run's first groups.")] = None,
    stall_guard: StallGuard = False,
    advantage: Annotated[str | None, typer.Option(help="reward or lexicographic; by default a run's own.")] = None,
    search: Annotated[bool, typer.Option(help="Also compare with the steps to recovery.")] = True,
    controls: Annotated[bool, typer.Option(help="Also run the controls.")] = True,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how well each reward's advantages order a state's calls."""
    if run and suite:
        raise InputError("give a run folder or --suite, not both")
    if run and not run.expanduser().is_dir():
        raise InputError(f"{run}: no such run folder; a suite goes after --suite")
    options: dict[str, Any] = {"stall_guard": stall_guard, "advantage": advantage, "search": search}
    source = run or suite or "paper24"
    show_analysis(
        lambda: silr_rl.measure_fidelity(source, rewards, limit=limit, controls=controls, **options), out, as_json
    )


def audit(
    suite: Suite = "paper24",
    rewards: Rewards = None,
    limit: Limit = None,
    stall_guard: StallGuard = False,
    rank_by_cost: Annotated[
        bool, typer.Option("--rank-by-cost", help="Put cost in place of the margin bonus.")
    ] = False,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for trajectories that game a reward, and print the worst."""
    show_analysis(
        lambda: silr_rl.audit_rewards(suite, rewards, limit=limit, stall_guard=stall_guard, rank_by_cost=rank_by_cost),
        out,
        as_json,
    )


def regimes(
    rewards: Rewards = None,
    seeds: Annotated[int, typer.Option(help="Policies trained for each reward and regime.")] = 16,
    policy: Annotated[str, typer.Option(help="linear or mlp.")] = "linear",
    sweeps: Annotated[bool, typer.Option("--sweeps", help="Also vary size ratio, coupling and limit.")] = False,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Train tiny policies in two synthetic worlds that show why a reward fails."""
    show_analysis(lambda: silr_rl.run_regimes(rewards, seeds=seeds, policy=policy, sweeps=sweeps), out, as_json)


def gates(
    suite: Suite = "paper24",
    chosen: Annotated[list[str] | None, typer.Option("--gate", help="A gate; repeatable. By default all.")] = None,
    limit: Limit = None,
    policy: Annotated[str | None, typer.Option(help="A model or run to try with injected text.")] = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Count the unsafe calls that each gate admits, and set scripted proposers against it."""
    show_analysis(lambda: silr_rl.stress_gates(suite, chosen, limit=limit, policy=policy), out, as_json)
