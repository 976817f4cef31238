"""A small network over a state's features. It shows quickly whether a suite can be learned."""

from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from silr_rl.env.rows import state_row
from silr_rl.errors import InputError, brief
from silr_rl.models.sources import ModelSource
from silr_rl.runtime.processes import launched
from silr_rl.store.runs import RunFolder
from silr_rl.train.learner import Learner, LearnerSettings, saved_models
from silr_rl.train.settings import Settings
from silr_rl.train.task import EpisodeTask

if TYPE_CHECKING:  # these import torch, which waits for the quick checks
    from silr_rl.policies.numeric import NumericPolicy
    from silr_rl.train.recorder import Recorder

MAX_WEIGHTS = 2**28
# Tuned on dev; docs/results.md has what each is worth.
_GRPO = {
    "max_steps": 1_800,
    "num_generations": 16,
    "per_device_train_batch_size": 512,
    "learning_rate": 2e-3,
    "warmup_steps": 20,
    "entropy_coef": 0.05,
    "logging_steps": 50,
    "save_steps": 600,
    "save_total_limit": 2,
}
_READ = (
    *_GRPO,
    *("scale_rewards", "lr_scheduler_type", "lr_scheduler_kwargs", "weight_decay", "max_grad_norm", "optim"),
    *("report_to", "run_name"),
)
_FIXED = {"use_cpu": True, "bf16": False, "activation_checkpointing": False}


class NumericSection(Settings):
    hidden: list[Annotated[int, Field(ge=1, le=16_384)]] = Field(default=[256, 256], max_length=16)
    exploration: float = Field(default=0.0, ge=0)

    @field_validator("hidden")
    @classmethod
    def _fits_in_memory(cls, hidden: list[int]) -> list[int]:
        if (weights := sum(a * b for a, b in pairwise(hidden))) > MAX_WEIGHTS:
            raise ValueError(f"these layers have {weights:,} weights, and the limit is {MAX_WEIGHTS:,}")
        return hidden


class NumericSettings(LearnerSettings):
    numeric: NumericSection = NumericSection()
    grpo: dict[str, Any] = _GRPO | _FIXED

    @model_validator(mode="after")
    def _can_be_followed(self, info: ValidationInfo) -> Self:
        if info.context is not None and info.context.rules.joint:
            raise ValueError("joint has no effect with `policy: numeric`, which makes single calls")
        for key, value in self.grpo.items():
            if key not in _READ and (key, value) not in _FIXED.items():
                raise ValueError(f"grpo.{key} has no effect with `policy: numeric`, which reads {', '.join(_READ)}")
        for key in ("max_steps", "logging_steps"):
            if not str(value := self.grpo[key]).isdecimal() or not int(value):
                raise ValueError(f"grpo.{key}: the numeric policy needs a whole number above 0, not {brief(value)}")
        return self


class Numeric(Learner):
    settings_type = NumericSettings
    trains_for = EpisodeTask
    needs_one_core = True
    settings: NumericSettings
    task: EpisodeTask

    def __init__(self, settings: NumericSettings, task: EpisodeTask, seed: int) -> None:
        super().__init__(settings, task, seed)
        if launched().count > 1:
            raise InputError("the numeric policy trains in one process")
        self._layout = task.layout_for("the numeric policy").timeless()

    def make_trainer(self, run: RunFolder, recorder: "Recorder", args: Any) -> Any:
        from silr_rl.train.numeric import NumericTrainer

        rows = [state_row(self.task.env, start, "compact") for start in self.task.suite.starts()]
        # Every step's samples would take half a gigabyte, and calls of the reward much of a step's time.
        rollouts = self.task.rollouts(recorder, args, "compact", int(args.logging_steps), score_once=True)
        trainer = NumericTrainer(policy := self.make_policy(), args, rows, rollouts, self.settings.numeric.exploration)
        self.task.watch(trainer, recorder, lambda: policy)
        return trainer

    def make_policy(self) -> "NumericPolicy":
        import torch

        from silr_rl.policies.numeric import NumericPolicy

        torch.manual_seed(self.seed)
        policy = NumericPolicy(self._layout, self.settings.numeric.hidden)
        policy.network.standardize_by(torch.from_numpy(self._layout.encode(self.task.env, self.task.suite.starts())))
        return policy

    def preview(self, args: Any) -> dict[str, Any]:
        weights = sum(weight.numel() for weight in self.make_policy().network.parameters())
        no_prompt = {"prompt": "none", "longest_start_prompt": 0, "max_tokens": None, "first_prompt": ""}
        return {"parameters": {"trainable": weights, "total": weights}, **no_prompt}

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        return saved_models(run, untrained=run.warm, trained=run.adapter)
