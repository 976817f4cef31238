"""The one configuration of a training run: its keys, its defaults, and how it is read."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator, model_validator

from silr_rl.answers.channels import NLI_MODEL
from silr_rl.env.prompts import Style, default_max_tokens
from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.rewards.advantages import Advantage
from silr_rl.rewards.arms import RECOVERY_BONUS, STEP_COST, SUMMABLE
from silr_rl.rewards.lookup import CostRanking, get_reward
from silr_rl.runtime.progress import log
from silr_rl.store.reading import fold_keys, parse_yaml, read_text
from silr_rl.store.records import FORMAT, flatten, upgraded
from silr_rl.store.runs import RunFolder
from silr_rl.train.idle_keys import idle_keys
from silr_rl.train.received import check_stored_code
from silr_rl.train.tasks import TASKS, task_of
from silr_rl.train.tasks.base import LANGUAGE_MODEL_KEYS
from silr_rl.verifier import get_gate

Credit = Literal["step", "episode", "return_to_go", "episode_step", "value"]
MAX_WEIGHTS = 2**28

# Where the defaults depart from TRL's and PEFT's own. They are tuned for the default model on a CPU.
GRPO_DEFAULTS: Mapping[str, Any] = {
    "max_steps": 160,
    "num_generations": 16,
    "per_device_train_batch_size": 64,
    "max_completion_length": 16,
    "learning_rate": 3e-4,
    "warmup_steps": 5,
    "entropy_coef": 0.06,
    "activation_checkpointing": False,
    "disable_dropout": True,
    "logging_steps": 1,
    "save_steps": 50,
    "save_total_limit": 2,
}
LORA_DEFAULTS: Mapping[str, Any] = {
    "r": 16,
    "lora_alpha": 32,
    "target_modules": ["q_proj", "k_proj", "v_proj", "o_proj", "down_proj"],
    "task_type": "CAUSAL_LM",
}
# What a stored configuration means by leaving these keys out.
LATER_DEFAULTS: Mapping[str, Any] = {
    "policy": "language_model",
    "joint": False,
    "constrained": False,
    "refusal_slope": 0.0,
    "rank_by_cost": False,
    "safety_first": False,
    "readings": {"layers": None, "skip": ["severity.*", "violated.*"]},
    "dev": {"every": 0, "limit": None, "patience": None},
}


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

    @field_validator("*", mode="before")
    @classmethod
    def _plain_value(cls, value: Any, info: Any) -> Any:
        kind = cls.model_fields[info.field_name].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError("true and false are not valid here")
        return str(value) if isinstance(value, Path) else value


class WarmStart(_Section):
    """Supervised steps on random legal calls, which teach the syntax and nothing about which call is good."""

    steps: int = Field(default=10, ge=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    states: int = Field(default=4, ge=1)
    calls_per_state: int = Field(default=16, ge=1)
    adapter: str | None = Field(default=None, min_length=1)


class FinalEvaluation(_Section):
    """The ungated evaluation that ends a run. By default it takes the whole test split of the training suite."""

    suite: str | None = None
    limit: int | None = Field(default=None, ge=1)


class Answers(_Section):
    """For `task: answers`."""

    train_limit: int | None = Field(default=None, ge=1)
    hold_out_every: int = Field(default=0, ge=0)
    corpus: str | None = Field(default=None, min_length=1)
    nli: str = Field(default=NLI_MODEL, min_length=1)
    nli_score: Literal["label", "difference"] = "label"
    # Left out of the record unless set, as are the other later keys.
    normalisation: Literal["default", "hotpotqa"] = Field(default="default", exclude_if=lambda name: name == "default")
    tolerance: float = Field(default=0.0, ge=0, lt=1, exclude_if=lambda share: not share)


class Dev(_Section):
    """Ungated evaluation on the dev split during training. `patience` counts evaluations without a new best."""

    every: int = Field(default=0, ge=0)
    limit: int | None = Field(default=None, ge=1)
    patience: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _needs_every(self) -> Self:
        if not self.every and (self.limit or self.patience):
            raise ValueError("limit and patience have no effect without dev.every")
        return self


class Numeric(_Section):
    """For `policy: numeric`."""

    hidden: list[Annotated[int, Field(ge=1, le=16_384)]] = Field(default=[256, 256], max_length=16)
    exploration: float = Field(default=0.0, ge=0)

    @field_validator("hidden")
    @classmethod
    def _fits_in_memory(cls, hidden: list[int]) -> list[int]:
        if (weights := sum(a * b for a, b in pairwise(hidden))) > MAX_WEIGHTS:
            raise ValueError(f"these layers have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}")
        return hidden


class Readings(_Section):
    """For `prompt: readings`: how many of the model's layers are kept, and patterns for the features not shown."""

    layers: int | None = Field(default=None, ge=1)
    skip: list[str] = Field(default=LATER_DEFAULTS["readings"]["skip"], max_length=1_000)


@dataclasses.dataclass(frozen=True)
class _Named:
    """The dotted keys that the user gave. Configurations with the same values are equal, whichever those were."""

    keys: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)


class TrainConfig(_Section):
    """docs/configuration.md explains each key."""

    task: str = "recovery"
    policy: str = "language_model"
    seed: int = Field(default=0, ge=0, lt=2**31)
    model: str = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    suite: str = Field(default="anm", min_length=1)
    backend: str | None = None
    reward: str | Callable[..., float] = "geometric"
    advantage: Advantage = "reward"
    stall_guard: bool = True
    step_cost: float = STEP_COST
    recovery_bonus: float = RECOVERY_BONUS
    refusal_slope: float = Field(default=0.0, ge=0)
    rank_by_cost: CostRanking = False
    gate: str = "structured"
    horizon: int = Field(default=4, ge=1, le=100_000)
    credit: Credit = "step"
    discount: float = Field(default=0.95, ge=0, le=1)
    step_weight: float = Field(default=1.0, ge=0)
    max_proposals: int = Field(default=3, ge=1, le=1_000)
    calls_per_tick: int = Field(default=1, ge=1, le=100, exclude_if=lambda calls: calls == 1)
    cost_weight: float = Field(default=1.0, gt=0, le=1e6, exclude_if=lambda weight: weight == 1)
    safety_first: bool = False
    foresight: bool = Field(default=False, exclude_if=lambda chosen: not chosen)
    joint: bool = False
    prompt: Style = "compact"
    readings: Readings = Readings()
    thinking: bool | None = None
    constrained: bool = False
    share_prompts: bool = True
    adapted_layers: float = Field(default=0.5, gt=0, le=1)
    warm_start: WarmStart = WarmStart()
    eval: FinalEvaluation = FinalEvaluation()
    dev: Dev = Dev()
    numeric: Numeric = Numeric()
    answers: Answers = Answers()
    grpo: dict[str, Any] = Field(default_factory=dict, validate_default=True)
    lora: dict[str, Any] = Field(default_factory=dict, validate_default=True)
    _named: _Named = PrivateAttr(default=_Named())

    @model_validator(mode="wrap")
    @classmethod
    def _defaults_of_the_task(cls, given: Any, build: Callable[[Any], Self]) -> Self:
        defaults = task_of(given).defaults
        sections = {
            key: {**section, **dict(given.get(key, {}))} for key, section in defaults.items() if key in _SECTIONS
        }
        summed = {} if str(given.get("credit", "step")).lower() == "step" else {"reward": SUMMABLE}
        config = build({**summed, **defaults, **given, **sections})
        config._named = _Named(frozenset(flatten(given)))
        return config

    @model_validator(mode="after")
    def _keys_of_the_task(self) -> Self:
        task, owned = (
            task_of(dict(self)),
            {k for tasks in TASKS.values() for other in tasks.values() for k in other.keys},
        )
        for key in sorted(self.changed().keys() & owned - {*task.keys}):
            raise ValueError(f"{key} has no effect with `task: {self.task}` and `policy: {self.policy}`")
        task.check(self)
        return self

    @field_validator("task", "policy", "dtype", "advantage", "credit", "prompt", "rank_by_cost", mode="before")
    @classmethod
    def _fold_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("gate")
    @classmethod
    def _known_gate(cls, gate: str) -> str:
        return get_gate(gate).name

    @field_validator("reward", mode="plain")
    @classmethod
    def _known_reward(cls, reward: Any, info: Any) -> Any:
        name = task_of(info.data).reward_name(reward := reward if callable(reward) else str(reward).strip())
        return reward if callable(reward) or ":" in reward else name

    @field_validator("grpo", "lora")
    @classmethod
    def _over_defaults(cls, given: dict[str, Any], info: Any) -> dict[str, Any]:
        if info.field_name == "lora":
            return {**LORA_DEFAULTS, **given}
        room = default_max_tokens(*(info.data.get(key) for key in ("prompt", "thinking", "joint")))
        return {**task_of(info.data).grpo_defaults({**GRPO_DEFAULTS, "max_completion_length": room}), **given}

    @field_validator("credit")
    @classmethod
    def _fits_the_advantage(cls, credit: str, info: Any) -> str:
        if credit not in (known := task_of(info.data).credits):
            raise ValueError(f"with `task: {info.data.get('task')}` it is {' or '.join(known)}, not {credit}")
        if credit != "step" and info.data.get("advantage") == "lexicographic":
            raise ValueError("lexicographic advantages rank the verdicts at one state, so they need `credit: step`")
        return credit

    def changed(self) -> dict[str, Any]:
        defaults = {key: field.default for key, field in type(self).model_fields.items()} | {"lora": LORA_DEFAULTS}
        return {key: value for key, value in self if value != defaults[key]}

    def names(self, key: str) -> bool:
        """Whether the user gave this dotted key, rather than leave it to its default."""
        return key in self._named.keys

    def as_begun(self, stored: Mapping[str, Any]) -> Self:
        """Stored work goes on under the defaults that it began with, in every key that the user does not name."""
        config, was, now = self, flatten(stored), flatten(self.model_dump())
        for key, former in task_of(dict(self)).former_defaults.items():
            if not self.names(key) and was.get(key, former) == former != now[key]:
                log.info("Keeping the stored %s of %s", key, former)
                config = _replaced(config, key, former)
        return config

    def without_effect(self, named: Sequence[str] = ()) -> Iterator[tuple[str, str]]:
        """Each key that the run would ignore and why, among those `named` or departing from their defaults."""
        usual = flatten(TrainConfig(task=self.task, policy=self.policy, suite=self.suite).model_dump())
        departing = {key for key, value in flatten(self.model_dump()).items() if value != usual.get(key)}
        for key, reason in (*idle_keys(self), *task_of(dict(self)).idle_keys(self)):
            if any(f"{name}.".startswith(f"{key}.") for name in (*departing, *named)):
                yield key, reason

    def record(self) -> dict[str, Any]:
        """The configuration as JSON, which `load_config` reads back."""
        reward = self.reward
        if callable(reward):
            reward = f"{reward.__module__}:{get_reward(reward).name}"
        # A comparison's default folder is named after this record, so a later key stays out unless it is set.
        left_out = {"reward", "numeric", *(LATER_DEFAULTS.keys() - self.changed().keys())}
        left_out -= task_of(dict(self)).defaults.keys()
        if not task_of(dict(self)).uses_language_model:
            left_out = {"reward", "answers", "prompt", "readings", "joint", "constrained", *LANGUAGE_MODEL_KEYS}
        return {"format": FORMAT, **self.model_dump(mode="json", exclude=left_out), "reward": reward}


def _replaced(settings: Any, key: str, value: Any) -> Any:
    name, dot, rest = key.partition(".")
    update = {name: _replaced(dict(settings)[name], rest, value) if dot else value}
    return settings | update if isinstance(settings, dict) else settings.model_copy(update=update)


_SECTIONS: Mapping[str, type[_Section] | None] = {
    "warm_start": WarmStart,
    "eval": FinalEvaluation,
    "dev": Dev,
    "numeric": Numeric,
    "readings": Readings,
    "answers": Answers,
    "grpo": None,
    "lora": None,
}


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> TrainConfig:
    """The defaults, then a YAML or JSON file, then overrides with dotted keys such as `grpo.max_steps`.

    The fields under `grpo` and `lora` belong to TRL and PEFT, and are checked when a run starts.
    """
    return read_config(path, overrides or {}, begun=False)


def read_config(path: str | Path | None, overrides: Mapping[str, Any], *, begun: bool) -> TrainConfig:
    """Work that has `begun`, and a file that a run wrote, may hold keys without an effect. Those only get a warning."""
    settings: dict[str, Any] = {}
    is_record = False
    if not isinstance(path, str | Path | None):
        raise InputError(f"expected a file's path, not {brief(path)}; pass settings as load_config(overrides=...)")
    if path is not None:
        text = read_text(Path(path).expanduser())
        with located(path):
            document = parse_yaml(text)
            if not isinstance(document, dict | None):
                raise InputError(f"expected lines of `key: value`, found {brief(document)}")
            _merge(settings, document or {})
            is_record = "format" in settings
            settings = upgraded(settings, "run_config")
            settings.pop("format", None)
    in_file = set(settings)
    overridden: dict[str, Any] = {}
    for target in (settings, overridden):
        _merge(target, overrides)
    stored = False
    if path is not None and (stored := Path(path).name == RunFolder(Path()).config.name):
        check_stored_code(Path(path).parent, settings, overridden)
    try:
        config = TrainConfig(**settings)
    except ValidationError as error:
        problem = error.errors()[0]
        top, *inner = problem["loc"] or ["task"]
        by_override = top in overridden and (not inner or inner[0] in overridden[top])
        raise InputError((f"{path}: " if top in in_file and not by_override else "") + _explain(problem)) from error
    # These are ignored at their defaults too, so naming one is enough. A record names every key.
    named = [] if is_record or begun else [key for key in ["adapted_layers"] if config.names(key)]
    for key, reason in config.without_effect(named):
        by_override = key in flatten(overridden)
        if not begun and (by_override or not (stored or is_record)):
            raise InputError(f"{'' if by_override else f'{path}: '}{key} has no effect {reason}")
        if not key.startswith("warm_start."):  # a comparison's runs record how their shared adapter was made
            log.warning("%s has no effect %s", key, reason.partition(";")[0])
    return config.as_begun(settings) if is_record else config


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


def _merge(settings: dict[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in fold_keys(dict(changes)).items():
        name, dot, rest = key.partition(".")
        if name not in _SECTIONS:
            settings[key] = value
            continue
        fields = {rest: value} if dot else {} if value is None else value
        if not isinstance(fields, Mapping):
            raise InputError(f"{name}: expected a section of `key: value` lines, found {brief(value)}")
        section = settings.setdefault(name, {})
        for field, given in fold_keys(dict(fields)).items():
            outer, dot, inner = field.partition(".")  # as in grpo.chat_template_kwargs.enable_thinking
            held = section.get(outer)
            section[outer] = {**(held if isinstance(held, dict) else {}), inner: given} if dot else given


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"])) or "task"
    if key.startswith("rank_by_cost."):
        return f"rank_by_cost: expected auto, true or false, not {brief(problem['input'])}"
    if problem["type"] == "extra_forbidden":
        known = list(TrainConfig.model_fields)
        for name, section in _SECTIONS.items():
            defaults = GRPO_DEFAULTS if name == "grpo" else LORA_DEFAULTS
            known += [f"{name}.{field}" for field in (section.model_fields if section else defaults)]
        section_name, dot, rest = key.partition(".")
        if dot and section_name not in _SECTIONS:  # a mistyped section, before a field that only TRL or PEFT knows
            known = [f"{name}.{rest}" for name in _SECTIONS]
        if misplaced := [option for option in known if option.endswith(f".{key}")]:
            return f"unknown key {brief(key)}; did you mean {misplaced[-1]!r}?"
        return str(unknown("key", key, known))
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}" if problem["loc"] else str(problem["ctx"]["error"])
    return f"{key}: {problem['msg'][0].lower()}{problem['msg'][1:]}, not {brief(problem['input'])}"
