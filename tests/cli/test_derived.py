"""Commands that take their flags from a function."""

from collections.abc import Iterable
from pathlib import Path

import pytest
import typer

from silr_rl import InputError
from silr_rl.cli import answers, plans
from silr_rl.cli.derived import Run, flags_of
from silr_rl.cli.output import JsonFlag


def bake(
    recipe: str | Path,
    policy: str | Path | None = None,
    *,
    oven_heat: float = 180.0,
    calls: str | Iterable[str] = (),
    preheat: bool = True,
    **serving,
):
    """Bake.

    Args:
        oven_heat: in degrees,
            of Celsius.
    """
    return {"recipe": recipe, "policy": policy, "heat": oven_heat, "calls": calls, "preheat": preheat, **serving}


@pytest.fixture
def command():
    app = typer.Typer()

    @app.command()
    @flags_of(bake, {"oven_heat": "Passed over.", "preheat": "Warm the oven first."})
    def show(run: Run, as_json: JsonFlag = False):
        results.append((run(), as_json))

    results, made = [], typer.main.get_command(app)
    return made, results


def test_flags_reach_the_function_with_its_types_and_defaults(command):
    made, results = command
    made.main(["cake"], standalone_mode=False)
    line = "cake --policy http://127.0.0.1:1/v1 --oven-heat 2 --call a --call b --no-preheat --retries 0 --json"
    made.main(line.split(), standalone_mode=False)
    defaults = {"recipe": Path("cake"), "policy": None, "heat": 180, "calls": (), "preheat": True}
    defaults |= {"model": None, "concurrency": 8, "timeout": 120, "retries": 4, "api_key_env": None}
    changed = {"policy": "http://127.0.0.1:1/v1", "heat": 2, "calls": ["a", "b"], "preheat": False, "retries": 0}
    assert results == [(defaults, False), (defaults | changed, True)]
    with pytest.raises(InputError, match="--retries has no effect"):
        made.main(["cake", "--retries", "4"], standalone_mode=False)


def test_help_comes_from_the_docstring_before_the_shared_texts(command):
    helps = {parameter.name: parameter.help for parameter in command[0].params}
    assert (helps["oven_heat"], helps["preheat"]) == ("In degrees, of Celsius.", "Warm the oven first.")


@pytest.mark.parametrize("group", [answers, plans])
def test_every_flag_has_its_help(group):
    commands = typer.main.get_group(group.app).commands.values()
    assert [(c.name, p.name) for c in commands for p in c.params if not p.help.removesuffix(" Repeatable.")] == []
