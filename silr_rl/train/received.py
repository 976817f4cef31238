"""The code that a run's stored configuration names."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silr_rl.models.sources import check_model_options
from silr_rl.runtime.imports import check_import
from silr_rl.store.records import flatten

# A timeline that is a gym-anm environment. Scenario files and CityLearn's schemas are checked as they are read.
_ENVIRONMENT = re.compile(r"\s*anm\s*:\s*(.+?):[^:]*?(:\s*(train|dev|test)\s*)?", re.IGNORECASE | re.DOTALL)


def check_stored_code(run: Path, settings: Mapping[str, Any], overridden: Mapping[str, Any]) -> None:
    """Refuse, before anything is imported, the code in `settings` that the user has not named."""
    named = flatten(overridden)
    check_model_options(run, settings, named)
    if "reward" not in overridden and ":" in (reward := str(settings.get("reward")).strip()):
        check_import(run, reward.rpartition(":")[0])
    for key, value in flatten(settings).items():
        if key in {"suite", "eval.suite"} - named.keys() and (environment := _ENVIRONMENT.fullmatch(str(value))):
            check_import(run, environment[1])
