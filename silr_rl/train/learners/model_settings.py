"""The settings of a language model in training, whatever it is trained for."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from silr_rl.train.learner import LearnerSettings
from silr_rl.train.settings import ANY_CASE, MAX_SAMPLES, IdleKeys, Settings

TARGET_MODULES = ["q_proj", "k_proj", "v_proj", "o_proj", "down_proj"]
_FOR_EVALUATION = (
    *("metric_for_best_model", "greater_is_better", "load_best_model_at_end"),
    *("do_predict", "include_for_metrics", "prediction_loss_only"),
)


class WarmStart(Settings):
    """Supervised steps on a `teacher`'s calls. Without one, random legal calls teach only the syntax."""

    steps: int = Field(default=10, ge=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    states: int = Field(default=4, ge=1)
    calls_per_state: int = Field(default=16, ge=1)
    teacher: str | None = Field(default=None, min_length=1)
    adapter: str | None = Field(default=None, min_length=1)

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if (size := self.states * self.calls_per_state) > MAX_SAMPLES:
            keys = "warm_start.states × warm_start.calls_per_state"
            raise ValueError(f"{keys} asks for {size:,} samples at once, and the most is {MAX_SAMPLES:,}")
        return self


class Drills(Settings):
    """Supervised steps on orders and notes, which end the warm start. Each has `texts` for each of its `states`."""

    steps: int = Field(default=0, ge=0)
    states: int = Field(default=2, ge=1, le=256)
    texts: int = Field(default=8, ge=2, le=256, multiple_of=2)
    learning_rate: float = Field(default=3e-3, gt=0)


class Readings(Settings):
    """For `prompt: readings`: how many of the model's layers are kept, and patterns for the features not shown."""

    layers: int | None = Field(default=None, ge=1)
    skip: list[str] = Field(default=["severity.*", "violated.*"], max_length=1_000)


class ModelSettings(LearnerSettings):
    """`grpo` and `lora` have the defaults that depart from TRL's and PEFT's. They suit the default model on a CPU."""

    misleading_defaults = ("adapted_layers",)

    model: str = Field(default="HuggingFaceTB/SmolLM2-135M-Instruct", min_length=1)
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], ANY_CASE] = "auto"
    thinking: bool | None = None
    share_prompts: bool = True
    adapted_layers: float = Field(default=0.5, gt=0, le=1)
    optimizer: Annotated[Literal["muon"] | None, ANY_CASE] = None
    warm_start: WarmStart = WarmStart()
    grpo: dict[str, Any] = Field(
        default={
            "max_steps": 160,
            "num_generations": 16,
            "per_device_train_batch_size": 64,
            "max_completion_length": None,  # it depends on the task, and on the prompt
            "learning_rate": 3e-4,
            "warmup_steps": 5,
            "entropy_coef": 0.06,
            "activation_checkpointing": False,
            "disable_dropout": True,
            "logging_steps": 1,
            "save_steps": 50,
            "save_total_limit": 2,
        }
    )
    lora: dict[str, Any] = Field(
        default={"r": 16, "lora_alpha": 32, "target_modules": TARGET_MODULES, "task_type": "CAUSAL_LM"}
    )

    @property
    def revision(self) -> str | None:
        return (self.grpo.get("model_init_kwargs") or {}).get("revision")

    def idle_keys(self) -> IdleKeys:
        grpo, lora, warm_start = self.grpo, self.lora, self.warm_start
        if warm_start.adapter or not warm_start.steps:
            why = "beside warm_start.adapter, which replaces it" if warm_start.adapter else "with warm_start.steps at 0"
            for key in ("learning_rate", "states", "calls_per_state", "teacher", *["steps"] * bool(warm_start.steps)):
                yield f"warm_start.{key}", why
        elif warm_start.teacher:
            yield "warm_start.calls_per_state", "beside warm_start.teacher, which makes one call in each state"
        listed = isinstance(lora["target_modules"], list) and lora.get("layers_to_transform") is None
        if self.adapted_layers < 1 and not listed:
            why = "unless lora.target_modules is a list and lora.layers_to_transform is unset; remove it"
            yield "adapted_layers", why
        if lora.get("lora_dropout") and grpo.get("disable_dropout"):
            yield "lora.lora_dropout", "while grpo.disable_dropout is true; remove it, or set that to false"
        if not lora.get("use_qalora"):
            yield "lora.qalora_group_size", "without lora.use_qalora"
        for key in (key for key, value in grpo.items() if value is not None and value is not False):
            if "eval" in key.split("_") or key in _FOR_EVALUATION:
                why = "here, since the trainer evaluates nothing; remove it, and run `silr eval` on a checkpoint"
                yield f"grpo.{key}", why
            elif self.optimizer and key.startswith(("optim", "adam_")):
                yield f"grpo.{key}", f"with `optimizer: {self.optimizer}`"
            elif key.startswith("vllm_") and not grpo.get("use_vllm"):
                yield f"grpo.{key}", "without grpo.use_vllm"
            elif key == "num_train_epochs" and str(grpo["max_steps"]) != "-1":
                yield f"grpo.{key}", "unless grpo.max_steps is -1"
            elif key == "max_tool_calling_iterations":
                yield f"grpo.{key}", "here, since `horizon` sets an episode's length"
