"""What a learner supplies: a policy, and the trainer that changes its weights. It knows a task only by its kind."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from silr_rl.models.sources import ModelSource
from silr_rl.store.runs import RunFolder
from silr_rl.train.settings import Settings
from silr_rl.train.task import Task

if TYPE_CHECKING:  # it imports torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder


class LearnerSettings(Settings):
    """The task's settings are the validators' `context`. TRL's fields under `grpo` are checked when a run starts."""

    grpo: dict[str, Any]


class Learner(ABC):
    """Making one checks that it can be trained for the task, quickly and without torch.

    Attributes:
        trains_for: the kind of task that it takes.
        needs_one_core: whether runs of a comparison may go side by side by default.
        has_warm_start: whether `warm_up` changes the weights. A comparison then gives its runs `warm_start.adapter`.
    """

    settings_type: ClassVar[type[LearnerSettings]]
    trains_for: ClassVar[type[Task]]
    needs_one_core: ClassVar[bool] = False
    has_warm_start = False
    dtype = "auto"

    def __init__(self, settings: Any, task: Any, seed: int) -> None:
        self.settings, self.task, self.seed = settings, task, seed

    @abstractmethod
    def make_trainer(self, run: RunFolder, recorder: "Recorder", args: Any) -> Any:
        """A transformers `Trainer` with what `NumericTrainer` adds to one. Nothing may be written yet."""

    @abstractmethod
    def preview(self, args: Any) -> dict[str, Any]:
        """Its part of a dry run's result, made without any weights."""

    @abstractmethod
    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        """What a run evaluates of its own, with `trained` among them."""

    def warm_up(self, trainer: Any, run: RunFolder) -> None:  # noqa: B027
        """Give the trainer's model the weights that GRPO starts from."""

    def revision(self) -> str | None:
        """The hub commit that its first weights came from."""
        return None

    def resolved(self, model: Any) -> dict[str, Any]:
        """Its sections other than `grpo`, with the defaults of the library that reads them."""
        return {}


def saved_models(run: RunFolder, **folders: Path | str) -> dict[str, ModelSource]:
    """To be loaded and prompted as `silr eval` would."""
    return {name: ModelSource(str(folder), run.read_config()) for name, folder in folders.items()}
