"""What a task supplies: data, rewards and an evaluation. It knows nothing of the learner that is trained for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, PlainValidator, field_serializer, field_validator, model_validator

from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite
from silr_rl.env.numbers import Layout, layout_of, require_fit
from silr_rl.env.prompts import Style
from silr_rl.env.rules import Env, Rules
from silr_rl.errors import InputError, brief, located
from silr_rl.models.sources import ModelSource
from silr_rl.policies.base import Policy
from silr_rl.policies.informed import Informed
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.advantages import Advantage
from silr_rl.rewards.lookup import Reward, get_reward
from silr_rl.runtime.processes import Processes
from silr_rl.train.settings import ANY_CASE, Settings

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.models.local import LocalModel
    from silr_rl.train.recorder import Recorder
    from silr_rl.train.rollouts import Rollouts

# A policy's results, and its traces.
Evaluated = tuple[Mapping[str, Any], Iterable[Mapping[str, Any]]]


def _suite_names(given: Any) -> str | list[str]:
    names = given if isinstance(given, list | tuple) else [given]
    if not names or not all(isinstance(name, str | Path) and str(name).strip() for name in names):
        raise ValueError(f"expected a suite's name or file, or a list of them, not {brief(given)}")
    first, *others = (str(name).strip() for name in names)
    return [first, *others] if others else first


Suites = Annotated[str | list[str], PlainValidator(_suite_names)]


class Playout(Settings):
    """For `credit: playout`: the baseline that plays the rest of an episode, and what a dear recovery is charged."""

    policy: Annotated[Literal["rule", "first", "thrifty", "opf", "random"], ANY_CASE] = "rule"
    cost_weight: float = Field(default=3.0, ge=0)

    def finisher(self, seed: int) -> Policy:
        """For frozen scenarios. It keeps within their orders."""
        policy = make_policy(self.policy, PolicyOptions(seed=seed))
        return policy if self.policy in ("rule", "opf") else Informed(policy)


class FinalEvaluation(Settings):
    """The ungated evaluation that ends a run. By default it takes the whole test split of the training suite."""

    suite: str | None = None
    limit: int | None = Field(default=None, ge=1)


class TaskSettings(Settings):
    suite: str = Field(min_length=1)
    reward: str | Callable[..., float]
    advantage: Annotated[Advantage, ANY_CASE] = "reward"
    eval: FinalEvaluation = FinalEvaluation()

    @staticmethod
    def reward_name(reward: Any) -> str:
        """Raises InputError unless it is one of the task's rewards."""
        return get_reward(reward).name

    @field_validator("reward", mode="plain")
    @classmethod
    def _known_reward(cls, reward: Any) -> Any:
        name = cls.reward_name(reward := reward if callable(reward) else str(reward).strip())
        return reward if callable(reward) or ":" in reward else name

    @field_serializer("reward", when_used="json")
    def _importable(self, reward: Any) -> str:
        return f"{reward.__module__}:{self.reward_name(reward)}" if callable(reward) else str(reward)


class Data(NamedTuple):
    """The scenarios or questions of one role. `size` is how many are used."""

    name: str
    sha256: str
    size: int


class Task(ABC):
    """Made from its settings and the seed. That checks the data and the reward, quickly and without torch.

    Attributes:
        grpo: where it wants other defaults than the learner's.
        default_rewards: what `silr compare` trains.
        logs: its files in a run folder, beside the metrics.
        unevaluated: those of a learner's models that it does not evaluate.
        baselines: the policies that a run evaluates beside its own models.
        files: digests of the user's files that it rests on, by their role.
    """

    settings_type: ClassVar[type[TaskSettings]]
    grpo: ClassVar[Mapping[str, Any]] = {}
    default_rewards: ClassVar[Sequence[str]]
    logs: ClassVar[Sequence[str]] = ()
    unevaluated: ClassVar[Collection[str]] = ()

    training: Data
    evaluation: Data
    held_out: bool
    baselines: Sequence[str] = ()
    files: Mapping[str, str] = {}

    def __init__(self, settings: Any, seed: int) -> None:
        self.settings, self.seed = settings, seed

    def check(self, args: Any) -> None:  # noqa: B027
        """Raise InputError for arguments of the trainer that would distort its rewards."""

    @abstractmethod
    def status(self, metrics: Mapping[str, Any]) -> str:
        """For a line of progress."""

    @abstractmethod
    def evaluate(self, policy: str | ModelSource, store: Path, processes: Processes) -> Evaluated:
        """A model or a baseline. `store` is a folder for the work so far."""


class PromptTask(Task):
    """A text is rewarded as it stands. Each of the `rows` and `evaluation_rows` has a `prompt`, as TRL wants it."""

    rows: list[dict[str, Any]]
    evaluation_rows: list[dict[str, Any]]

    @abstractmethod
    def reward_callback(self, model: "LocalModel", recorder: "Recorder", args: Any) -> Callable[..., Any]:
        """For TRL's `reward_funcs`. `model` is the one in training."""


class EpisodeSettings(TaskSettings):
    credit: str

    @property
    @abstractmethod
    def rules(self) -> Rules:
        """Those of training."""

    @model_validator(mode="after")
    def _ranks_need_one_state(self) -> Self:
        if self.credit != "step" and self.advantage == "lexicographic":
            raise ValueError("credit: lexicographic advantages rank verdicts at one state, so they need `credit: step`")
        return self


class EpisodeTask(Task):
    """Calls are played in a simulator, from the starts of `suite`. If it `keeps_time`, those lie on a timeline."""

    keeps_time: ClassVar[bool] = False
    suite: Suite
    env: Env
    reward: Reward

    @abstractmethod
    def rollouts(self, recorder: "Recorder", args: Any, style: Style, log_every: int, score_once: bool) -> "Rollouts":
        """The first half of each GRPO step. With `score_once`, like proposals may share one call of the reward."""

    @abstractmethod
    def evaluation_starts(self) -> Sequence[Situation]: ...

    def watch(self, trainer: Any, recorder: "Recorder", policy: Callable[[], Policy]) -> None:
        """Add callbacks to the trainer. `policy` gives the one in training, as it is at that time."""

    def layout_for(self, learner: str) -> Layout:
        """The features and calls of the one network. A `learner` that is tied to them is refused on any other."""
        with located("suite"):
            layout = layout_of(self.suite, learner)
        if self.settings.eval.suite:
            with located("eval.suite"):
                require_fit(layout, self.evaluation_starts(), learner)
        return layout

    def check(self, args: Any) -> None:
        """An episode's proposals are rows of their own, so a loss that averages over rows would weigh it by length."""
        allowed: dict[str, tuple[Any, ...]] = {
            "loss_type": ("dapo", "cispo", "vespo"),
            "scale_rewards": ("group", "none"),
            "log_completions": (False,),
        }
        for key, values in allowed.items():
            if self.settings.credit not in ("step", "playout") and getattr(args, key) not in values:
                choices = " or ".join(map(str, values)).lower()
                raise InputError(f"grpo.{key}: with `credit: {self.settings.credit}` it must be {choices}")
