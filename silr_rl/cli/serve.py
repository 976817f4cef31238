"""`silr serve`."""

import socket
from typing import Annotated, get_args

import typer

from silr_rl.cli.analysis import ANM, Suites
from silr_rl.cli.output import results_only
from silr_rl.errors import InputError, brief, first_line, one_of


def command(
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
    prompt: Annotated[str, typer.Option(help="compact, readings, tools or json.")] = "compact",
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
