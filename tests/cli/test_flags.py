"""Commands that take their flags from a function."""

from collections.abc import Iterable
from pathlib import Path

import pytest
import typer

from silr_rl import InputError
from silr_rl.cli import app
from silr_rl.cli.flags import Derived, JsonFlag, Run, derived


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
    kitchen = typer.Typer()

    @derived(kitchen, "bake", f"{__name__}:bake", {"oven_heat": "Passed over.", "preheat": "Warm the oven first."})
    def show(run: Run, as_json: JsonFlag = False):
        results.append((run(), as_json))

    results, made = [], typer.main.get_command(kitchen).in_full()
    return made, results


def test_flags_reach_the_function_with_its_types_and_defaults(command):
    made, results = command
    made.main(["cake"], standalone_mode=False)
    line = "cake --policy http://127.0.0.1:1/v1 --oven-heat 2 --call a --call b --no-preheat --retries 0 --json"
    made.main(line.split(), standalone_mode=False)
    defaults = {"recipe": Path("cake"), "policy": None, "heat": 180, "calls": (), "preheat": True}
    defaults |= {"concurrency": 8, "timeout": 120, "retries": 4}
    changed = {"policy": "http://127.0.0.1:1/v1", "heat": 2, "calls": ["a", "b"], "preheat": False, "retries": 0}
    assert results == [(defaults, False), (defaults | changed, True)]
    with pytest.raises(InputError, match="--retries has no effect"):
        made.main(["cake", "--retries", "4"], standalone_mode=False)


def test_help_comes_from_the_docstring_before_the_shared_texts(command):
    helps = {parameter.name: parameter.help for parameter in command[0].params}
    assert (helps["oven_heat"], helps["preheat"]) == ("In degrees, of Celsius.", "Warm the oven first.")


def test_a_command_may_declare_a_flag_in_its_own_way_or_leave_it_out(capsys):
    kitchen, results = typer.Typer(), []

    @derived(kitchen, "bake", f"{__name__}:bake", without=["preheat"])
    def show(run: Run, oven_heat: int = 90):
        results.append((run()["heat"], oven_heat))

    made = typer.main.get_command(kitchen).in_full()
    made.main(["cake"], standalone_mode=False)
    with pytest.raises(SystemExit):
        made.main(["cake", "--no-preheat"])
    assert results == [(90, 90)]
    assert "No such option" in capsys.readouterr().err


def test_the_function_is_imported_only_once_its_command_is_named(capsys):
    kitchen = typer.Typer(rich_markup_mode=None)
    for name in ("bake", "boil"):
        derived(kitchen, name, f"no_such_kitchen:{name}", summary=f"Just {name}.")(lambda run: None)
    made = typer.main.get_command(kitchen)
    made.main(["--help"], standalone_mode=False)
    assert "Just boil." in capsys.readouterr().out
    with pytest.raises(ModuleNotFoundError, match="no_such_kitchen"):
        made.main(["boil", "--help"], standalone_mode=False)


def test_every_flag_has_its_help():
    top = typer.main.get_command(app).commands
    named = [*top.values(), *top["answers"].commands.values(), *top["plans"].commands.values()]
    commands = [each.in_full() if isinstance(each, Derived) else each for each in named]
    assert [(c.name, p.name) for c in commands for p in c.params if not p.help.removesuffix(" Repeatable.")] == []
