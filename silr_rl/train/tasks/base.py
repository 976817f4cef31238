"""What a task supplies. The trainer, the folder, resuming, comparing and reporting are the same for every task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from silr_rl.models.sources import ModelSource
from silr_rl.runtime.processes import Processes
from silr_rl.store.runs import RunFolder

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig
    from silr_rl.train.recorder import Recorder

LANGUAGE_MODEL_KEYS = ("model", "dtype", "thinking", "share_prompts", "adapted_layers", "warm_start", "lora")


class Source(NamedTuple):
    """The scenarios or questions of one role. `size` is how many are used."""

    name: str
    sha256: str
    size: int


class Prompts(NamedTuple):
    """The training rows, the tokens of their prompts, and the first prompt as the model reads it."""

    rows: list[dict[str, Any]]
    tokens: list[list[int]]
    style: str
    first: str


@dataclass(frozen=True)
class Measures:
    """How a task's results are named and shown.

    Attributes:
        rate, won, total: the keys of a policy's headline figure, and of the two counts that it is the ratio of.
        unit: what `total` counts, in the singular.
        heading, axis: over a run's table, and under the axis of a figure.
        columns: further keys of a policy's results, each with its title and its format.
        pooled: the keys that a comparison averages over seeds. It shows the first.
        curves: the training metrics that are plotted, with their titles.
        purpose, limits: for the model card.
    """

    rate: str
    won: str
    total: str
    unit: str
    heading: str
    axis: str
    columns: Mapping[str, tuple[str, str]]
    pooled: Sequence[str]
    curves: Mapping[str, str]
    purpose: str
    limits: str


class Task(ABC):
    """Making one checks the data and the reward, quickly and without torch.

    Attributes:
        defaults: where its configuration departs from the common defaults.
        former_defaults: by dotted key, the defaults of earlier releases. What was stored under them keeps them.
        keys: the configuration's keys that it reads and some other task does not.
        shown: those of them that summaries and reports repeat.
        default_rewards: what `silr compare` trains.
        logs: its files in a run folder, beside the metrics.
        baselines: the policies that a run evaluates beside its own models.
        episodic: whether it plays episodes, which a gate can guard and the report's viewer can show.
        files: digests of the user's files that it rests on, by their role.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    former_defaults: ClassVar[Mapping[str, Any]] = {}
    keys: ClassVar[Sequence[str]]
    shown: ClassVar[Sequence[str]] = ()
    default_rewards: ClassVar[Sequence[str]]
    credits: ClassVar[Sequence[str]] = ("step", "episode", "return_to_go", "episode_step")
    logs: ClassVar[Sequence[str]]
    uses_language_model: ClassVar[bool] = True
    episodic: ClassVar[bool] = False
    measures: ClassVar[Measures]

    training: Source
    evaluation: Source
    held_out: bool
    baselines: Sequence[str] = ()
    files: Mapping[str, str] = {}
    _model: Any

    def __init__(self, config: "TrainConfig") -> None:
        self.config = config

    @staticmethod
    @abstractmethod
    def reward_name(reward: Any) -> str:
        """Raises InputError unless it is one of the task's rewards."""

    @classmethod  # noqa: B027
    def check(cls, config: "TrainConfig") -> None:
        """Raise InputError for a configuration that this task cannot follow."""

    @classmethod
    def idle_keys(cls, config: "TrainConfig") -> Iterable[tuple[str, str]]:
        """The dotted keys that it would ignore under this configuration, each with the words after "has no effect"."""
        return ()

    @classmethod
    def grpo_defaults(cls, common: Mapping[str, Any]) -> Mapping[str, Any]:
        return common

    @classmethod
    def shown_settings(cls, config: Mapping[str, Any]) -> dict[str, Any]:
        values = {key.replace("_", " "): config[key] for key in cls.shown if key in config}
        return {name: ("on" if v else "off") if isinstance(v, bool) else v for name, v in values.items()}

    @abstractmethod
    def prepare(self, network: Any, tokenizer: Any, args: Any) -> Prompts:
        """Take the model that the next two methods will use."""

    def release(self) -> None:
        """Let go of that model."""
        del self._model

    @abstractmethod
    def trainer_options(self, recorder: "Recorder", args: Any) -> dict[str, Any]:
        """Further arguments of the trainer, with `reward_funcs` among them."""

    def warm_start(self) -> None:  # noqa: B027
        """Train the adapter in place before GRPO."""

    @property
    def has_warm_start(self) -> bool:
        return self.config.warm_start.adapter is not None

    @staticmethod
    @abstractmethod
    def status(metrics: Mapping[str, Any]) -> str:
        """For a line of progress."""

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        """What a run evaluates of its own, with `trained` among them."""
        paths = {
            "base": run.base if self.config.prompt == "readings" else self.config.model,
            **({"warm": run.warm} if self.has_warm_start else {}),
            "trained": run.adapter,
        }
        return {name: ModelSource(str(path), self.config.record()) for name, path in paths.items()}

    def evaluate_on_dev(self, processes: Processes) -> Mapping[str, Any]:
        """The results of the policy in training. Only a task with the key `dev` is asked."""
        raise NotImplementedError

    @abstractmethod
    def evaluate(
        self, policy: str | ModelSource, store: Path, processes: Processes
    ) -> tuple[Mapping[str, Any], Iterable[Mapping[str, Any]]]:
        """A model's or a baseline's results and traces. `store` is a folder for the work so far."""
