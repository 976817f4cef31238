"""Recovery by a small network over the state's features. It shows quickly whether a suite can be learned."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from silr_rl.env.numbers import layout_of
from silr_rl.env.rows import state_row
from silr_rl.errors import InputError, brief
from silr_rl.models.sources import ModelSource
from silr_rl.policies.base import Policy
from silr_rl.runtime.processes import launched
from silr_rl.store.runs import RunFolder
from silr_rl.train.tasks.recovery import RecoveryTask

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig
    from silr_rl.train.recorder import Recorder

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
_ALSO_READ = (
    "scale_rewards",
    "lr_scheduler_type",
    "lr_scheduler_kwargs",
    "weight_decay",
    "max_grad_norm",
    "optim",
    "report_to",
    "run_name",
)
_FIXED = {"use_cpu": True, "bf16": False, "activation_checkpointing": False}


class NumericTask(RecoveryTask):
    defaults: ClassVar[Mapping[str, Any]] = {**RecoveryTask.defaults, "horizon": 8, "numeric": {"exploration": 0.02}}
    former_defaults: ClassVar[Mapping[str, Any]] = {**RecoveryTask.former_defaults, "numeric.exploration": 0.0}
    keys: ClassVar[Sequence[str]] = (*RecoveryTask.episode_keys, "numeric")
    shown: ClassVar[Sequence[str]] = ("policy", "stall_guard", "refusal_slope", "credit", "rank_by_cost")
    uses_language_model = False

    @classmethod
    def grpo_defaults(cls, common: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**_GRPO, **_FIXED}

    @classmethod
    def check(cls, config: "TrainConfig") -> None:
        for key, value in config.grpo.items():
            if key not in (*_GRPO, *_ALSO_READ) and (key, value) not in _FIXED.items():
                read = ", ".join((*_GRPO, *_ALSO_READ))
                raise InputError(f"grpo.{key} has no effect with `policy: numeric`, which reads {read}")
        for key in ("max_steps", "logging_steps"):
            if not str(value := config.grpo[key]).isdecimal() or not int(value):
                raise InputError(f"grpo.{key}: the numeric policy needs a whole number above 0, not {brief(value)}")
        if launched().count > 1:
            raise InputError("the numeric policy trains in one process")

    @property
    def has_warm_start(self) -> bool:
        return False

    def models(self, run: RunFolder) -> dict[str, ModelSource]:
        folders: dict[str, Path] = {"untrained": run.warm, "trained": run.adapter}
        return {name: ModelSource(str(folder)) for name, folder in folders.items()}

    def make_policy(self) -> Any:
        import torch

        from silr_rl.policies.numeric import NumericPolicy

        layout = layout_of(self.suite).timeless()
        torch.manual_seed(self.config.seed)
        self._model = policy = NumericPolicy(layout, self.config.numeric.hidden)
        policy.network.standardize_by(torch.from_numpy(layout.encode(self.env, self.suite.starts())))
        return policy

    def make_trainer(self, recorder: "Recorder", args: Any) -> Any:
        from silr_rl.train.numeric import NumericTrainer

        rows = [state_row(self.env, start, "compact") for start in self.suite.starts()]
        # Every step's samples would take half a gigabyte.
        rollouts = self.make_rollouts(recorder, args, "compact", int(args.logging_steps))
        return NumericTrainer(self.make_policy(), args, rows, rollouts, self.config.numeric.exploration)

    def live_policy(self) -> Policy:
        policy: Policy = self._model
        return policy
