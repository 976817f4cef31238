"""The flags that commands share, and those that a command takes from a function of the API."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from inspect import Parameter, Signature, getdoc, signature
from pathlib import Path
from pkgutil import resolve_name
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand

from silr_rl.cli.output import results_only
from silr_rl.errors import refuse_idle

# The API's function, with the values from the command line filled in.
Run = partial[Any]
Function = Callable[..., Any]

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in grpo.max_steps=50.")
]
BackendOption = Annotated[
    str | None,
    typer.Option(
        help="The solver: for anm, power-grid-model or gym-anm; for grid, batched or pandapower.", show_default=False
    ),
]
Out = Annotated[Path | None, typer.Option(help="Also save the result to this new JSON file, for `silr report`.")]
Suites = Annotated[list[str], typer.Option(help="A built-in suite or a file, with an optional :split; repeatable.")]
ANM, PAPER24 = ["anm"], ["paper24"]
StallGuard = Annotated[bool, typer.Option("--stall-guard", help="Score -1 for a step that does nothing.")]

# A flag that is repeated names one value at a time.
_SINGULAR = {
    "policies": ["--policy"],
    "predicates": ["--predicate"],
    "calls": ["--call"],
    "gates": ["--gate"],
    "rewards": ["--reward", "--rewards"],
}
_MODELS = ("policy", "policies", "fallback", "judge", "repair")
_NAMES = (*_MODELS, "suite", "replay", "timeline")  # these need not be paths, and stay as they were typed
_SERVING = ("model", "concurrency", "timeout", "retries", "api_key_env")


def typed(context: typer.Context, *options: str) -> list[str]:
    """Those of the options that stand on the command line, even with their default value."""
    return [name for name in options if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE"]


class Derived(TyperCommand):
    """A stand-in until the command is named. Only then is its function imported, so that `silr --help` is quick."""

    def in_full(self) -> Any:
        assert self.callback
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(self.name, help=self.help)(self.callback())
        return typer.main.get_command(app)

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        return self.in_full().make_context(*arguments, **options)


def derived(
    app: typer.Typer,
    name: str,
    function: str,
    helps: Mapping[str, str] = {},
    *,
    summary: str | None = None,
    without: Collection[str] = (),
) -> Callable[[Function], None]:
    """Add a command with a flag for each of a function's parameters, so that each name and default is written once.

    The command gets a `Run` first. It may declare further flags, and declare one of the function's in its own way.

    Args:
        function: as `module:name`.
        helps: for the flags that the function's docstring does not explain.
        summary: in place of the command's docstring.
        without: the parameters that get no flag.
    """

    def add(show: Function) -> None:
        register = app.command(name, cls=Derived, help=summary or show.__doc__)
        register(lambda: _with_flags(show, resolve_name(function), helps, without))

    return add


def _with_flags(show: Function, function: Function, helps: Mapping[str, str], without: Collection[str]) -> Function:
    parameters, documented = _parameters(function)
    flags = {
        name: _flag(parameter, {**helps, **documented}.get(name, ""), is_first=place == 0)
        for place, (name, parameter) in enumerate(parameters.items())
        if name not in without
    }
    _, *declared = signature(show).parameters.values()

    def command(context: typer.Context, **values: Any) -> None:
        given = {name: values[name] for name in flags if values[name] is not None}
        if "api_key_env" in flags:
            _refuse_idle_serving(context, given)
        values["context"] = context
        show(partial(results_only()(function), **given), **{each.name: values[each.name] for each in declared})

    every = {**flags, **{each.name: each for each in (*declared, signature(command).parameters["context"])}}
    command.__signature__ = Signature([each.replace(kind=each.KEYWORD_ONLY) for each in every.values()])  # type: ignore[attr-defined]
    return command


def _parameters(function: Function) -> tuple[dict[str, Parameter], dict[str, str]]:
    """And their help. `**options` stands for the options of `load_policy`, and `**serving` for an endpoint's alone."""
    parameters, helps = dict(signature(function).parameters), _documented(function)
    options, serving = parameters.pop("options", None), parameters.pop("serving", None)
    if options or serving:
        from silr_rl.models.sources import Serving
        from silr_rl.policies.loading import load_policy
        from silr_rl.policies.options import PolicyOptions

        offered = {**(signature(PolicyOptions).parameters if options else {}), **signature(Serving).parameters}
        added = {name: each for name, each in offered.items() if name not in (*parameters, "serving")}
        parameters |= added
        helps |= {name: text for name, text in _documented(load_policy).items() if name in added}
    return parameters, helps


def _flag(parameter: Parameter, help_text: str, is_first: bool) -> Parameter:
    """A required first parameter, the input, is the command's argument. One that takes several values is repeatable."""
    name, default, annotation = parameter.name, parameter.default, parameter.annotation
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    kind = Path if Path in kinds and name not in _NAMES else kinds[0]
    word = name.replace("_", "-")
    spellings = [f"--{word}/--no-{word}" if kind is bool and default is not False else f"--{word}"]
    if is_list := any(get_origin(each) in (Iterable, Sequence) for each in kinds):
        kind, spellings = list[Path] if kind is Path else list[str], _SINGULAR.get(name, spellings)
        default = [default] if isinstance(default, str) else default or None
    info = typer.Option(*spellings, help=f"{help_text} Repeatable." if is_list else help_text)
    if is_first and default is Parameter.empty and name != "out":
        info = typer.Argument(help=help_text)
    return parameter.replace(annotation=Annotated[kind, info], default=default)


def _documented(function: Function) -> dict[str, str]:
    """Each indented `name: text` of the docstring, as a sentence."""
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", getdoc(function) or "", re.MULTILINE)
    return {name: " ".join((text[0].upper() + text[1:]).split()) for name, text in entries}


def _refuse_idle_serving(context: typer.Context, given: Mapping[str, Any]) -> None:
    from silr_rl.models.sources import WITHOUT_ENDPOINT, is_endpoint

    named = [given[name] for name in _MODELS if name in given]
    models = [model for value in named for model in (value if isinstance(value, list) else [value])]
    if not any(map(is_endpoint, models)):
        refuse_idle(typed(context, *_SERVING), WITHOUT_ENDPOINT)
