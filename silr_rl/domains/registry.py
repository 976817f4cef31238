"""Domains by name: built-in ones, with a user's grid or dataset after a colon, entry points, and import paths."""

import os
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.errors import InputError, brief, gist, unknown
from silr_rl.imports import import_named

BUILT_IN = ("anm", "citylearn")
ENTRY_POINTS = "silr_rl.domains"


def get_domain(name: str, backend: str | None = None, folder: Path = Path()) -> Domain[Any]:
    """The named domain on one of its back ends; None is its default. A path in the name is sought in `folder` first.

    Every spelling of a name gives the same object, whose own `name` works from any folder.
    """

    def absolute(path: str) -> str:
        found = [place for place in (folder / os.path.expanduser(path), Path(path)) if os.path.exists(place)]
        return str(found[0].resolve()) if found else path

    return _shared_domain(_with_path(name, absolute), backend)


def name_seen_from(folder: Path, domain: Domain[Any]) -> str:
    """The name for a scenario file in this folder, so that the file can move together with what it names."""
    return _with_path(
        domain.name, lambda path: os.path.relpath(path, folder.resolve()) if os.path.isabs(path) else path
    )


def installed_domains() -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}


@cache
def _shared_domain(name: str, backend: str | None) -> Domain[Any]:
    # The simulators take seconds to import.
    head, _, source = name.partition(":")
    domain: Domain[Any]
    if head == "anm":
        from silr_rl.domains.anm.domain import AnmDomain

        domain = AnmDomain(backend, source or None)
    elif backend is not None:
        raise InputError(f"only the anm domain has back ends to choose from, and this is {brief(name, 200)}")
    elif head == "citylearn":
        from silr_rl.domains.citylearn.domain import CityDomain

        domain = CityDomain(source or None)
    else:
        from silr_rl.domains.guard import Guarded

        domain = Guarded(_users_domain(name))
    domain.name = name
    return domain


def _users_domain(name: str) -> Domain[Any]:
    source, colon, attribute = name.rpartition(":")
    installed = installed_domains()
    if name.lower() in installed:
        source, attribute = installed[name.lower()].module, installed[name.lower()].attr
    elif name.endswith(".py"):
        raise InputError(f"name the class in the file too, as in {name}:MyDomain")
    elif name.lower().endswith((".json", ".yaml", ".yml")):
        raise InputError(f"unknown domain {brief(name)}; write anm:FILE for a grid, or citylearn:FILE for a district")
    elif not colon:
        raise InputError(f"{unknown('domain', name, (*BUILT_IN, *installed))} (or give file.py:Class)")
    # A scenario file chooses the name, so nothing but a domain is ever called.
    found = import_named("a domain", source, attribute, "subclass of silr_rl.Domain", _is_domain)
    try:
        domain: Domain[Any] = found() if isinstance(found, type) else found
    except Exception as error:  # the user's code
        raise InputError(f"{name} cannot be created: {gist(error)}") from error
    return domain


def _is_domain(value: Any) -> bool:
    return isinstance(value, Domain) or (isinstance(value, type) and issubclass(value, Domain) and value is not Domain)


def _with_path(name: str, change: Callable[[str], str]) -> str:
    """The name in its usual spelling, with `change` applied to the part that may be a path."""
    head, _, rest = (name := name.strip()).partition(":")
    if (head := head.strip().lower()) not in BUILT_IN:
        head, rest = "", name
    path, colon, attribute = rest.strip().rpartition(":")
    if path.endswith(".py"):
        rest = change(path) + colon + attribute
    elif head and rest.strip():
        rest = change(rest.strip())
    return ":".join(part for part in (head, rest.strip()) if part)
