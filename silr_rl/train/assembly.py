"""Putting a task and a learner together, which is also the last check of a configuration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from silr_rl.errors import InputError, first_line
from silr_rl.models.sources import ModelSource
from silr_rl.store.runs import RunFolder
from silr_rl.train.config import TrainConfig
from silr_rl.train.keys import classes_of

if TYPE_CHECKING:  # it imports torch, which waits for the quick checks
    from silr_rl.train.recorder import Recorder


class Training:
    """Making one checks the data and the reward, quickly and without torch."""

    def __init__(self, config: TrainConfig) -> None:
        task, learner = classes_of(config.run)
        self.config = config
        self.task = task(config.task, config.run.seed)
        self.learner = learner(config.learner, self.task, config.run.seed)

    def arguments(self, out: Path) -> Any:
        """TRL's `GRPOConfig`. Making it joins the other processes."""
        from silr_rl.train.arguments import make_grpo_config

        args = make_grpo_config(self.config.learner.grpo, out, self.config.run.seed, self.learner.dtype)
        self.task.check(args)
        return args

    def make_trainer(self, run: RunFolder, args: Any) -> tuple[Any, "Recorder"]:
        """Comes before the run's folder is claimed, so that whatever TRL refuses is refused before any work."""
        from transformers import PrinterCallback, ProgressCallback

        from silr_rl.train.arguments import check_optimizer
        from silr_rl.train.recorder import Recorder

        recorder = Recorder(run, args, self.task.logs, self.task.status)
        try:
            check_optimizer(trainer := self.learner.make_trainer(run, recorder, args))
        except InputError:
            raise
        except (ValueError, TypeError, ImportError, RuntimeError) as error:
            raise InputError(f"the trainer refuses this configuration: {first_line(error)}") from error
        for printer in (PrinterCallback, ProgressCallback):  # they write to standard output, which is for results
            trainer.remove_callback(printer)
        trainer.add_callback(recorder)
        recorder.trainer = trainer
        return trainer, recorder

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        """Those that the run evaluates."""
        return {name: model for name, model in self.learner.models(run).items() if name not in self.task.unevaluated}
