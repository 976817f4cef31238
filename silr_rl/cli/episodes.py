"""`silr play` and `serve`, which step through episodes for a person or for another program."""

import socket
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from silr_rl.cli.flags import ANM, BackendOption, JsonFlag, StallGuard, Suites
from silr_rl.cli.output import print_json, results_only
from silr_rl.errors import InputError, brief, first_line, one_of, printable
from silr_rl.report.blocks import Column, counted

if TYPE_CHECKING:
    from silr_rl.eval.scoring import Game


app = typer.Typer()

_HELP = "Type a call, or: hint (the planner's next call), undo (the last call, applied or not), help, quit."


@app.command()
def play(
    suite: Suites = ANM,
    scenario: Annotated[str | None, typer.Option(help="A scenario's id; by default the first.")] = None,
    policy: Annotated[str | None, typer.Option(help="A policy to watch, as for `silr eval`.")] = None,
    joint: Annotated[
        bool | None,
        typer.Option(help="Let one proposal set several devices at once.", show_default="off, or as a run trained"),
    ] = None,
    gate: Annotated[str, typer.Option(help="Which calls are applied; none applies every valid call.")] = "structured",
    rewards: Annotated[
        list[str] | None,
        typer.Option("--reward", "--rewards", help="An arm or file.py:function; repeat it, or list them with commas."),
    ] = None,
    stall_guard: StallGuard = False,
    backend: BackendOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Step through a scenario by hand or watch a policy, and see each verdict and each arm's reward."""
    from silr_rl.domains.orders.domain import orders_of
    from silr_rl.domains.suites import load_suite
    from silr_rl.env.prompts import BRIEFINGS
    from silr_rl.env.rules import Env, Rules
    from silr_rl.eval.scoring import Game
    from silr_rl.policies.loading import load_policy
    from silr_rl.rewards.lookup import get_rewards
    from silr_rl.verifier import get_gate

    with results_only():
        chosen, guard = get_rewards(rewards, stall_guard=stall_guard), get_gate(gate)
        start = (loaded := load_suite(suite, backend=backend)).start(scenario)
        player = load_policy(policy) if policy else None
        rules = Rules(guard, joint=bool(player and player.joint) if joint is None else joint)
        briefed = player is not None and player.trained_as.get("prompt") in BRIEFINGS
        game = Game(Env(rules, loaded), start, chosen, briefed)
    with results_only() if as_json else nullcontext():
        _say(f"Scenario {start.scenario}, gate {guard.name}", _instructions(game), *([] if player else [_HELP]))
        for number, order in enumerate(orders_of(start.state), 1):
            _say(
                f"{'Order' if order.forms else 'Note'} {number}{'' if order.forms else ', not enforced'}: {order.text}"
            )
        _say("", game.describe())
        while player and not game.outcome:
            with results_only():
                text = player.ask(game.env, game.situation)
            _say(f"step {game.situation.steps + 1}> {printable(text[:200])}")
            _play(game, text)
        while not game.outcome and (line := _ask(game)).lower() not in ("quit", "exit"):
            _respond(game, line)
        outcome = (game.outcome or "stopped").replace("broke_", "broke_an_").replace("_", " ").capitalize()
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
            _say(*dict.fromkeys((game.situation.domain.task, _instructions(game))), _HELP)
        case "hint":
            from silr_rl.policies.baselines import planner_policy

            _say(f"The planner would call {planner_policy(0).ask(game.env, game.situation)}")
        case "undo":
            game.undo()
            _say("", game.describe())
        case _:
            _play(game, line)


def _instructions(game: "Game") -> str:
    return str(game.env.prompt(game.situation, "briefing" if game.briefed else "compact")[0]["content"])


def _play(game: "Game", text: str) -> None:
    move = game.play(text)
    reason = f": {move['reason']}" if move["reason"] else ""
    verdict = "Safe, but with next to no effect" if move["stall"] else move["verdict"]
    call = game.last_call() if game.briefed else ""
    _say(f"{call}: " * bool(call) + f"{verdict}, {'applied' if move['applied'] else 'refused'}{reason}")
    rows = {**move["rewards"], "(fall in penalty)": move["value"]}
    _say(*(f"  {name:<{max(map(len, rows))}} {Column(name, '+.3f').text(value)}" for name, value in rows.items()))
    if move["applied"] and not game.outcome:
        _say("", game.describe())


def _say(*texts: str) -> None:
    print(*(printable(line) for text in texts for line in text.split("\n")), sep="\n")


@app.command("serve")
def serve_episodes(
    context: typer.Context,
    suite: Suites = ANM,
    reward: Annotated[str, typer.Option(help="An arm or file.py:function.")] = "geometric_potential",
    gate: Annotated[str, typer.Option(help="Which calls are applied; none applies every valid call.")] = "structured",
    joint: Annotated[bool, typer.Option("--joint", help="Let one proposal set several devices, as one step.")] = False,
    max_steps: Annotated[int, typer.Option(help="Steps in an episode.")] = 8,
    max_proposals: Annotated[int, typer.Option(help="Refused proposals after which a step is lost.")] = 3,
    stall_guard: Annotated[bool, typer.Option(help="Score -1 for a step that does nothing.")] = True,
    step_cost: Annotated[float, typer.Option(help="Taken off the reward of every proposal.")] = 0.05,
    recovery_bonus: Annotated[float, typer.Option(help="Added to the reward of a PASS.")] = 1.0,
    refusal_slope: Annotated[float, typer.Option(help="Charge a refused call by how far it is from recovery.")] = 1.0,
    rank_by_cost: Annotated[
        bool | None, typer.Option(help="Pay a PASS for a low cost; by default wherever the domain has one.")
    ] = None,
    prompt: Annotated[str, typer.Option(help="compact, readings, tools, json or briefing.")] = "compact",
    host: Annotated[str, typer.Option(help="Anyone who can reach this address can use the server.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Serve episodes as text to OpenEnv clients, and print the URL."""
    from silr_rl.adapters.live import load_setting
    from silr_rl.env.prompts import Style

    with results_only():
        style = one_of("prompt", prompt, get_args(Style))
        setting = load_setting(**{k: v for k, v in context.params.items() if k not in ("prompt", "host", "port")})
        from silr_rl.adapters.openenv import serve
    with _listen(host, port) as listener:
        address, port, *_ = listener.getsockname()
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        print(f"Serving {len(setting.starts)} scenarios of {setting.suite.name} at {url}", flush=True)
        serve(setting, style, listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {brief(host)}, port {port}: {first_line(error)}") from error
