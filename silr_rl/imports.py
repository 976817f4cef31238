"""Importing a user's own code, named as `file.py:name` or `module:name`."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from silr_rl.errors import InputError, gist, unknown


def import_named(what: str, source: str, name: str, kind: str, fits: Callable[[Any], bool]) -> Any:
    """`what` is the thing's role and `kind` its sort, both for messages. Only a value that `fits` is returned."""
    path = Path(source).expanduser() if source.endswith(".py") else None
    # As for a script, the modules beside it can be imported; but last, so that none hides an installed one.
    if (folder := str(path.resolve().parent if path else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = _run_file(path) if path else importlib.import_module(source)
    except Exception as error:  # importing runs the user's code
        raise InputError(f"cannot import {what} from {source}: {gist(error)}") from error
    fitting = {key: value for key, value in vars(module).items() if fits(value)}
    if name not in fitting:
        raise InputError(f"{source}: {unknown(kind, name, fitting)}")
    return fitting[name]


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"silr_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
