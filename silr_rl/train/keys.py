"""Sorting a configuration's flat keys into the settings of the run, its task and its learner."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar

from pydantic import Field, ValidationError

from silr_rl.errors import InputError, brief, one_of, unknown
from silr_rl.store.reading import fold_keys
from silr_rl.store.records import flatten
from silr_rl.train.learner import Learner, LearnerSettings
from silr_rl.train.registry import LEARNERS, TASKS, TUNED
from silr_rl.train.settings import Settings
from silr_rl.train.task import Task, TaskSettings

Part = TypeVar("Part", bound=Settings)


class RunSettings(Settings):
    task: str = "recovery"
    policy: str = "language_model"
    seed: int = Field(default=0, ge=0, lt=2**31)


def classes_of(run: RunSettings) -> tuple[type[Task], type[Learner]]:
    task = resolve_name(TASKS[run.task][0])
    for learner in map(resolve_name, LEARNERS[run.policy]):
        if issubclass(task, learner.trains_for):
            return task, learner
    raise InputError(f"`policy: {run.policy}` cannot be trained for `task: {run.task}`")


def read_parts(
    values: Mapping[str, Any], place: Callable[[str], str] = lambda key: ""
) -> tuple[RunSettings, TaskSettings, LearnerSettings]:
    """Keys of other tasks and learners are passed over. `place` says where a key came from, for an error."""

    def read(kind: type[Part], given: Mapping[str, Any], context: Any = None) -> Part:
        try:
            return kind.model_validate({key: given[key] for key in kind.model_fields if key in given}, context=context)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise InputError(place(key or "task") + _explain(key, problem)) from error

    run = read(RunSettings, values)
    names = {"task": one_of("task", run.task, TASKS), "policy": one_of("policy", run.policy, LEARNERS)}
    task, learner = classes_of(run := run.model_copy(update=names))
    for name in values:
        if not any(name in kind.model_fields for kind in _settings_types(task, learner)):
            raise InputError(place(name) + _unknown_key(next(iter(flatten({name: values[name]})), name)))
    values = merged({"grpo": task.grpo}, TUNED.get((run.task, run.policy), {}), values)
    task_settings = read(task.settings_type, values)
    return run, task_settings, read(learner.settings_type, values, task_settings)


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """By section, whether keys are dotted or nested. A later layer wins."""
    values: dict[str, Any] = {}
    for key, value in (pair for layer in layers for pair in fold_keys(dict(layer)).items()):
        name, dot, rest = key.partition(".")
        fields, section = {rest: value} if dot else value, _section(values.get(name))
        if isinstance(fields, Mapping):
            for field, given in fold_keys(dict(fields)).items():
                outer, dot, inner = field.partition(".")  # as in grpo.chat_template_kwargs.enable_thinking
                section[outer] = {**_section(section.get(outer)), inner: given} if dot else given
            values[name] = section
        elif value is not None or not section:  # an empty section changes nothing
            values[name] = value
    return values


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Whether one of the dotted keys is this one, lies within it, or holds it."""
    return any(f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") for other in others)


def _section(held: Any) -> dict[str, Any]:
    return dict(held) if isinstance(held, dict) else {}


def _settings_types(*first: type[Task] | type[Learner]) -> Iterator[type[Settings]]:
    """Those of the `first` classes come before any other task or learner is imported."""
    yield from (RunSettings, *(part.settings_type for part in first))
    names = [*(name for name, _ in TASKS.values()), *(name for names in LEARNERS.values() for name in names)]
    yield from (resolve_name(name).settings_type for name in names)


def _unknown_key(key: str) -> str:
    defaults = [(name, field.default) for kind in _settings_types() for name, field in kind.model_fields.items()]
    sections = [(name, dict(default)) for name, default in defaults if isinstance(default, Settings | dict)]
    known = [*(name for name, _ in defaults), *(f"{name}.{field}" for name, fields in sections for field in fields)]
    section, dot, rest = key.partition(".")
    if dot and section not in dict(sections):  # a mistyped section, before a field that only TRL or PEFT knows
        known = [f"{name}.{rest}" for name, _ in sections]
    if misplaced := sorted(option for option in known if option.endswith(f".{key}")):
        likeliest = f"grpo.{key}" if f"grpo.{key}" in misplaced else misplaced[0]
        return f"unknown key {brief(key)}; did you mean {likeliest!r}?"
    return str(unknown("key", key, set(known)))


def _explain(key: str, problem: Mapping[str, Any]) -> str:
    match problem["type"]:
        case "extra_forbidden":
            return _unknown_key(key)
        case "dict_type" | "model_type":
            return f"{key}: expected a section of `key: value` lines, found {brief(problem['input'])}"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    return f"{key}: {problem['msg'][0].lower()}{problem['msg'][1:]}, not {brief(problem['input'])}"
