"""The door: a file, `--set` and what a run has stored are read into the settings of a run, its task and its learner."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.errors import InputError, brief, located
from silr_rl.models.sources import check_model_options
from silr_rl.policies.loading import function_source
from silr_rl.runtime.imports import check_import
from silr_rl.runtime.progress import log
from silr_rl.store.reading import parse_yaml, read_text
from silr_rl.store.records import FORMAT, flatten, require_unchanged, upgraded
from silr_rl.store.runs import RunFolder
from silr_rl.train.keys import RunSettings, merged, overlaps, read_parts
from silr_rl.train.learner import LearnerSettings
from silr_rl.train.settings import Settings
from silr_rl.train.task import TaskSettings

# A timeline that is a gym-anm environment. Scenario files and CityLearn's schemas are checked as they are read.
_ENVIRONMENT = re.compile(r"\s*anm\s*:\s*(.+?):[^:]*?(:\s*(train|dev|test)\s*)?", re.IGNORECASE | re.DOTALL)


class Stored(NamedTuple):
    """The configuration of the run or the comparison that is continued."""

    folder: Path
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class TrainConfig:
    """Configurations with the same settings are equal, whichever of them the user has `named`."""

    run: RunSettings
    task: TaskSettings
    learner: LearnerSettings
    named: Mapping[str, Any] = field(compare=False, repr=False)
    continues: Stored | None = field(default=None, compare=False, repr=False)

    def record(self) -> dict[str, Any]:
        """Every key that applies, as JSON which `load_config` reads back."""
        return merged({"format": FORMAT}, *(part.model_dump(mode="json") for part in self._parts))

    def changed(self, changes: Mapping[str, Any]) -> "TrainConfig":
        """A field of `grpo` that is at its default follows the changes, as the room for an answer does a prompt."""
        values = merged(*(part.model_dump() for part in self._parts))
        usual = read_parts({**values, "grpo": {}})[2].grpo
        values["grpo"] = {key: value for key, value in values["grpo"].items() if (key, value) not in usual.items()}
        config = TrainConfig(*read_parts(merged(values, changes)), merged(self.named, changes))
        for key, reason in config.foreign(merged(changes)).items():
            raise InputError(f"{key} has no effect {reason}")
        return config

    def without_effect(self, named: Collection[str] = ()) -> dict[str, str]:
        return self.task.without_effect(named) | self.learner.without_effect(named)

    def foreign(self, keys: Collection[str]) -> dict[str, str]:
        """Those of the keys that belong to another task or learner."""
        reason = f"with `task: {self.run.task}` and `policy: {self.run.policy}`"
        return {key: reason for key in keys if not any(key in type(part).model_fields for part in self._parts)}

    @property
    def _parts(self) -> tuple[Settings, ...]:
        return self.run, self.task, self.learner


Configuration = TrainConfig | str | Path | None


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """The defaults, then a YAML or JSON file, then overrides with dotted keys such as `grpo.max_steps`.

    The fields under `grpo` and `lora` belong to TRL and PEFT, and are checked when a run starts.
    """
    return _read(path, overrides or {}, None)


def read_config(given: Configuration, stored: Stored | None, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """The same, where work that is `stored` goes on with its own value of every key that the user does not name."""
    if not isinstance(given, TrainConfig):
        return _read(given, overrides or {}, stored)
    return given if stored in (None, given.continues) else _read(None, given.named, stored)


def stored_run(run: RunFolder, resume: bool) -> Stored | None:
    return Stored(run.path, run.read_config()) if resume and run.is_run() else None


def _read(path: str | Path | None, overrides: Mapping[str, Any], stored: Stored | None) -> TrainConfig:
    in_file, is_record = _read_file(path, overrides)
    named = merged(in_file, overrides)
    overridden = flatten(merged(overrides))
    values = _continued(stored, named) if stored else named

    def place(key: str) -> str:
        if stored and not overlaps(key, flatten(named)):
            return f"{stored.folder}: "
        return f"{path}: " if overlaps(key, flatten(in_file)) and not overlaps(key, overridden) else ""

    config = TrainConfig(*read_parts(values, place), named, stored)
    # What has been trained with must still open, so there a key without an effect only gets a warning.
    idle = config.foreign(values) | config.without_effect(overridden if is_record else flatten(named))
    for key, reason in idle.items():
        if not stored and (not is_record or overlaps(key, overridden)):
            raise InputError(f"{place(key)}{key} has no effect {reason}")
        if not key.startswith("warm_start."):  # a comparison's runs record how their shared adapter was made
            log.warning("%s has no effect %s", key, reason.partition(";")[0])
    if stored:
        usual = flatten(TrainConfig(*read_parts({**dict(config.run), "suite": config.task.suite}), {}).record())
        for key, value in flatten(config.record()).items():
            if value != usual.get(key) and not overlaps(key, flatten(named)):
                log.info("Keeping the stored %s of %s", key, brief(value))
    return config


def _read_file(path: str | Path | None, overrides: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """Its keys, and whether a run wrote it."""
    if path is None:
        return {}, False
    if not isinstance(path, str | Path):
        raise InputError(f"expected a file's path, not {brief(path)}; pass settings as load_config(overrides=...)")
    text = read_text(Path(path).expanduser())
    with located(path):
        document = parse_yaml(text)
        if not isinstance(document, dict | None):
            raise InputError(f"expected lines of `key: value`, found {brief(document)}")
        values = upgraded(merged(document or {}), "run_config")
        is_record = values.pop("format", None) is not None
    if in_run := Path(path).name == RunFolder(Path()).config.name:
        _check_stored_code(Path(path).parent, merged(values, overrides), merged(overrides))
    return values, is_record or in_run


def _continued(stored: Stored, named: Mapping[str, Any]) -> dict[str, Any]:
    """A named value that differs is refused when the folder is checked."""
    values = merged({key: value for key, value in stored.settings.items() if key != "format"}, named)
    _check_stored_code(stored.folder, values, named)
    for key in ("task", "policy"):  # now, since the other keys could not be read under another
        require_unchanged(stored.folder, {key: stored.settings.get(key)}, {key: str(values.get(key)).strip().lower()})
    return values


def _check_stored_code(run: Path, settings: Mapping[str, Any], overridden: Mapping[str, Any]) -> None:
    """Refuse, before anything is imported, the code in `settings` that the user has not named."""
    named = flatten(overridden)
    check_model_options(run, settings, named)
    if "reward" not in overridden and ":" in (reward := str(settings.get("reward")).strip()):
        check_import(run, reward.rpartition(":")[0])
    teacher = flatten(settings).get("warm_start.teacher")
    if "warm_start.teacher" not in named and (source := function_source(str(teacher))):
        check_import(run, source)
    for key, value in flatten(settings).items():
        if key in {"suite", "eval.suite"} - named.keys() and (environment := _ENVIRONMENT.fullmatch(str(value))):
            check_import(run, environment[1])


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Overrides from `key=value` texts, whose values are read as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        with located(f"--set {brief(assignment)}"):
            if not equals or not key.strip():
                raise InputError("expected key=value, as in grpo.max_steps=50")
            overrides[key.strip().lower()] = parse_yaml(value)
    return overrides
