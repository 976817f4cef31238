"""`silr play`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from silr_rl.cli.analysis import Rewards, StallGuard, Suite
from silr_rl.cli.output import BackendOption, JsonFlag, number, print_json, results_only
from silr_rl.errors import printable
from silr_rl.report.blocks import counted

if TYPE_CHECKING:
    from silr_rl.eval.playing import Game

_HELP = "Type a call, or: hint (the planner's next call), undo (the last call, applied or not), help, quit."


def command(
    suite: Suite = "anm",
    scenario: Annotated[str | None, typer.Option(help="A scenario's id; by default the first.")] = None,
    gate: Annotated[str, typer.Option(help="Which calls are applied; none applies every valid call.")] = "structured",
    rewards: Rewards = None,
    stall_guard: StallGuard = False,
    backend: BackendOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Step through a scenario by hand, a call a line, and see each verdict and each arm's reward."""
    from silr_rl.domains.suites import load_suite
    from silr_rl.eval.playing import Game
    from silr_rl.rewards.lookup import get_rewards
    from silr_rl.verifier import get_gate

    with results_only():
        chosen = get_rewards(rewards, stall_guard=stall_guard)
        game = Game(load_suite(suite, backend=backend), scenario, get_gate(gate), chosen)
    with results_only() if as_json else nullcontext():
        _say(f"Scenario {game.situation.scenario}, gate {get_gate(gate).name}", game.domain.instructions, _HELP)
        _say("", game.describe())
        while not game.outcome and (line := _ask(game)).lower() not in ("quit", "exit"):
            _respond(game, line)
        outcome = (game.outcome or "stopped").replace("_", " ").capitalize()
        _say(f"{outcome} after {counted(game.situation.steps, 'step')}.")
    if as_json:
        here = game.situation
        print_json({"scenario": here.scenario, "outcome": game.outcome, "steps": here.steps, "moves": game.moves})


def _ask(game: "Game") -> str:
    print(f"step {game.situation.steps + 1}> ", end="", flush=True)
    try:
        typed = sys.stdin.readline()
    except UnicodeDecodeError:
        typed = "\N{REPLACEMENT CHARACTER}"
    line = typed.lstrip("\ufeff").strip() if typed else "quit"
    if not typed or not sys.stdin.isatty():
        print(printable(line[:200]))
    return line


def _respond(game: "Game", line: str) -> None:
    match line.lower():
        case "":
            pass
        case "help" | "?":
            _say(*dict.fromkeys((game.domain.task, game.domain.instructions)), _HELP)
        case "hint":
            _say(f"The planner would call {game.hint()}")
        case "undo":
            game.undo()
            _say("", game.describe())
        case _:
            _show_move(move := game.play(line))
            if move["applied"] and not game.outcome:
                _say("", game.describe())


def _show_move(move: Mapping[str, Any]) -> None:
    reason = f": {move['reason']}" if move["reason"] else ""
    _say(f"{move['verdict']}, {'applied' if move['applied'] else 'refused'}{reason}")
    rows = {**move["rewards"], "(fall in penalty)": move["value"]}
    _say(*(f"  {name:<{max(map(len, rows))}} {number(value, '+.3f')}" for name, value in rows.items()))


def _say(*texts: str) -> None:
    print(*(printable(line) for text in texts for line in text.split("\n")), sep="\n")
