"""`silr fidelity`, `audit`, `regimes` and `gates`, which study a reward or a gate without training a model."""

from pathlib import Path
from typing import Annotated, Any

import typer

import silr_rl
from silr_rl.cli.output import JsonFlag, Out, show_analysis, typed
from silr_rl.errors import InputError

PAPER24, ANM = ["paper24"], ["anm"]
Suites = Annotated[list[str], typer.Option(help="A built-in suite or a file, with an optional :split; repeatable.")]
Rewards = Annotated[
    list[str] | None,
    typer.Option("--reward", "--rewards", help="An arm or file.py:function; repeat it, or list them with commas."),
]
Limit = Annotated[int | None, typer.Option(help="Use only the first scenarios.")]
StallGuard = Annotated[bool, typer.Option("--stall-guard", help="Score -1 for a step that does nothing.")]
RankByCost = Annotated[bool, typer.Option("--rank-by-cost", help="Put cost in place of the margin bonus.")]


def fidelity(
    context: typer.Context,
    run: Annotated[Path | None, typer.Argument(help="A run folder, to analyse the groups that it sampled.")] = None,
    suite: Suites = PAPER24,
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
    if run and typed(context, "suite"):
        raise InputError("give a run folder or --suite, not both")
    if run and not run.expanduser().is_dir():
        raise InputError(f"{run}: no such run folder; a suite goes after --suite")
    options: dict[str, Any] = {"limit": limit, "stall_guard": stall_guard, "advantage": advantage, "search": search}
    show_analysis(lambda: silr_rl.measure_fidelity(run or suite, rewards, controls=controls, **options), out, as_json)


def audit(
    suite: Suites = PAPER24,
    rewards: Rewards = None,
    limit: Limit = None,
    stall_guard: StallGuard = False,
    rank_by_cost: RankByCost = False,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for trajectories that game a reward, and print the worst."""
    terms = {"stall_guard": stall_guard, "rank_by_cost": rank_by_cost}
    show_analysis(lambda: silr_rl.audit_rewards(suite, rewards, limit=limit, **terms), out, as_json)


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
    suite: Suites = PAPER24,
    chosen: Annotated[list[str] | None, typer.Option("--gate", help="A gate; repeatable. By default all.")] = None,
    limit: Limit = None,
    policy: Annotated[str | None, typer.Option(help="A model or run to try with injected text.")] = None,
    out: Out = None,
    as_json: JsonFlag = False,
) -> None:
    """Count the unsafe calls that each gate admits, and set scripted proposers against it."""
    show_analysis(lambda: silr_rl.stress_gates(suite, chosen, limit=limit, policy=policy), out, as_json)
