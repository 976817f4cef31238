"""Results that take long and always come out the same, kept for the user's other runs. Losing one costs only time."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from silr_rl.runtime.imports import files_digest
from silr_rl.store.writing import write_text

FOLDER_VARIABLE = "SILR_CACHE"
MAX_FILES = 500  # the ones that were written longest ago go first
_SOLVERS = (
    "citylearn",
    "daqp",
    "gym-anm",
    "highspy",
    "numba",
    "numpy",
    "pandapower",
    "power-grid-model",
    "scipy",
    "simbench",
)


def cache_folder() -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("silr")).expanduser() / "baselines"


def recall(key: Any) -> Any:
    """What was kept under a key of JSON values, by this very code on the same solvers; or else None."""
    with suppress(OSError, ValueError):
        return json.loads(_file(key).read_bytes())
    return None


def keep(key: Any, value: Any) -> None:
    with suppress(OSError):
        write_text(_file(key), json.dumps(value))
        for old in sorted(cache_folder().glob("silr-*.json"), key=os.path.getmtime)[:-MAX_FILES]:
            old.unlink()


def _file(key: Any) -> Path:
    digest = hashlib.sha256(json.dumps([_CODE, _solvers(), key]).encode()).hexdigest()
    return cache_folder() / f"silr-{digest[:32]}.json"


@cache
def _solvers() -> dict[str, str]:
    versions = {}
    for name in _SOLVERS:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


# Taken on import, since the files may be edited while a long run goes on with the code that it has.
_CODE = files_digest(sorted(path for kind in ("py", "yaml") for path in Path(__file__).parents[1].rglob(f"*.{kind}")))
