"""Commands that take their flags from a function of the API, so that each name and default is written once."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from inspect import Parameter, Signature, getdoc, signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperGroup

from silr_rl.cli.output import ApiKeyEnv, Concurrency, Retries, ServedModel, Timeout, serving_options

# The API's function, with the values from the command line filled in.
Run = Callable[[], dict[str, Any]]
Command = Callable[..., None]

_SINGULAR = {"policies": "policy", "predicates": "predicate", "calls": "call"}
_MODELS = ("policy", "policies", "judge", "repair")


class LazyGroup(TyperGroup):
    """The commands of `silr_rl.cli.<name>`, imported only once the group is named, so that `silr --help` is quick."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.commands = typer.main.get_group(import_module(f"silr_rl.cli.{self.name}").app).commands
        return super().parse_args(ctx, args)


def flags_of(function: Callable[..., dict[str, Any]], shared_help: Mapping[str, str]) -> Callable[[Command], Command]:
    """Give a command a flag for each of the function's parameters, and for `**serving` those of an endpoint.

    The command gets a `Run` first, and may declare further flags. Help comes from the function's `Args:`, or else from
    `shared_help`.
    """
    helps, parameters = {**shared_help, **_documented(function)}, dict(signature(function).parameters)
    is_served = parameters.pop("serving", None) is not None
    flags = [_flag(each, helps.get(each.name, ""), place == 0) for place, each in enumerate(parameters.values())]
    flags += signature(_endpoint_flags).parameters.values() if is_served else ()

    def decorate(show: Command) -> Command:
        _, *further = signature(show).parameters.values()

        def command(context: typer.Context, **values: Any) -> None:
            given = {name: values[name] for name in parameters if values[name] is not None}
            if is_served:
                models = [model for name in _MODELS for model in _listed(given.get(name))]
                given |= serving_options(context, *models)
            show(partial(function, **given), **{each.name: values[each.name] for each in further})

        declared = [signature(command).parameters["context"], *flags, *further]
        command.__signature__ = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in declared])  # type: ignore[attr-defined]
        command.__name__, command.__doc__ = show.__name__, show.__doc__
        return command

    return decorate


def _endpoint_flags(
    model: ServedModel = None,
    concurrency: Concurrency = 8,
    timeout: Timeout = 120.0,
    retries: Retries = 4,
    api_key_env: ApiKeyEnv = None,
) -> None:
    """Only its signature is used."""


def _flag(parameter: Parameter, help_text: str, is_first: bool) -> Parameter:
    """A required first parameter, the input, is the command's argument. One that takes several values is repeatable."""
    name, default, annotation = parameter.name, parameter.default, parameter.annotation
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    kind = Path if set(kinds) - {NoneType} == {str, Path} and name not in _MODELS else kinds[0]
    if any(get_origin(each) is Iterable for each in kinds):
        kind, default, help_text = list[str], None, f"{help_text} Repeatable."
    flag = _SINGULAR.get(name, name).replace("_", "-")
    info = typer.Option(f"--{flag}/--no-{flag}" if default is True else f"--{flag}", help=help_text)
    if is_first and default is Parameter.empty and name != "out":
        info = typer.Argument(help=help_text)
    return parameter.replace(annotation=Annotated[kind, info], default=default)


def _documented(function: Callable[..., Any]) -> dict[str, str]:
    """Each entry under `Args:`, as a sentence."""
    section = (getdoc(function.func if isinstance(function, partial) else function) or "").partition("Args:")[2]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join((text[0].upper() + text[1:]).split()) for name, text in entries}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
