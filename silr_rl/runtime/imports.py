"""Importing a user's own code, named as `file.py:name` or `module:name`."""

import hashlib
import importlib
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import PathFinder
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from silr_rl.errors import USER_FAULTS, InputError, gist, unknown
from silr_rl.runtime.trust import note_as_own, opened, opening, require_consent


def import_named(what: str, source: str, name: str, kind: str, fits: Callable[[Any], bool]) -> Any:
    """`what` is the thing's role and `kind` its sort, both for messages. Only a value that `fits` is returned."""
    path = Path(source).expanduser() if source.endswith(".py") else None
    if path and not os.path.isfile(path):
        raise InputError(f"cannot import {what} from {source}: no such file")
    # A module that is loaded runs nothing new, and a file can pick from it only a domain, a grid or a timeline.
    if (origin := opened()) and (path or source not in sys.modules):
        check_import(origin, source)
    # As for a script, the modules beside it can be imported; but last, so that none hides an installed one.
    folder = str(path.resolve().parent if path else Path.cwd())
    if folder not in sys.path and (path or not _is_installed(source)):
        sys.path.append(folder)
    try:
        with opening(None):  # what trusted code names is trusted too
            module = _run_file(path) if path else importlib.import_module(source)
    except USER_FAULTS as error:  # importing runs the user's code
        raise InputError(f"cannot import {what} from {source}: {gist(error)}") from error
    fitting = {key: value for key, value in vars(module).items() if fits(value)}
    if name not in fitting:
        raise InputError(f"{source}: {unknown(kind, name, fitting)}")
    if not origin:
        note_as_own(place_of(source))
    return fitting[name]


def check_import(origin: str | Path, source: str) -> None:
    """Refuse the file or module that `origin` names, unless the user has consented to it."""
    require_consent(origin, f"the Python code in {source}", place_of(source), source)


def place_of(source: str) -> str:
    """Where the code lies, found without running it, since one name means other code in another folder."""
    if source.endswith(".py"):
        return str(Path(source).expanduser().resolve())
    spec = PathFinder.find_spec(source.partition(".")[0], [*sys.path, str(Path.cwd())])
    return f"{source} in {spec.origin or ', '.join(spec.submodule_search_locations or ())}" if spec else source


def is_importable(module: str) -> bool:
    return _is_installed(module) or place_of(module) != module


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]
    return package in sys.modules or (package.isidentifier() and importlib.util.find_spec(package) is not None)


def code_files(source: str) -> list[Path]:
    """The file of code that has been imported, and those in its folder or package that it imports in turn."""
    named = source if source.endswith(".py") else getattr(sys.modules.get(source), "__file__", None)
    if not named or not named.endswith(".py"):
        return []
    path = Path(named).expanduser().resolve()
    finder = ModuleFinder([str(path.parent)], excludes=["silr_rl"])
    if named == source:
        finder.run_script(str(path))
    else:
        root = path.parents[source.count(".") + (path.stem == "__init__")]
        # Among installed packages, its neighbours are libraries and not the user's.
        others = [entry.name.partition(".")[0] for entry in root.iterdir()] if root.name.endswith("-packages") else []
        finder = ModuleFinder([str(root)], excludes=list({"silr_rl", *others} - {source.partition(".")[0]}))
        finder.import_hook(source)
    files = (getattr(module, "__file__", None) or "" for _, module in sorted(finder.modules.items()))
    return [Path(file) for file in files if file.endswith(".py")]


def files_digest(paths: Iterable[Path]) -> str:
    """Of their content alone, so that files may move, or be checked out with other line ends."""
    parts = [hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).digest() for path in paths]
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def function_digests(role: str, function: str | Callable[..., Any]) -> dict[str, str]:
    """A function passed in Python counts by its own text, since the script around it is edited for other reasons."""
    if isinstance(function, str):
        source = function.strip().rpartition(":")[0]
        return {f"{role}'s file": files_digest(code_files(source))} if source else {}
    bound = ""
    while isinstance(function, partial):
        # Only plain values, since the text of others may differ from one process to the next.
        bound += json.dumps([function.args, function.keywords], default=lambda _: None, skipkeys=True)
        function = function.func
    try:
        text = inspect.getsource(function if inspect.isroutine(function) else type(function)) + bound
    except (OSError, TypeError):  # typed at a prompt, or compiled
        return {}
    return {f"{role}'s code": hashlib.sha256(text.encode()).hexdigest()[:12]}


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"silr_user_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Not through the loader, whose cached bytecode would hide an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
