"""Keys that a run would ignore. They are refused, so that nobody believes that they had an effect."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from silr_rl.train.config import TrainConfig

# The kinds of credit that read each key.
_READ_UNDER = {
    "max_proposals": ("episode", "return_to_go", "episode_step"),
    "discount": ("return_to_go", "episode_step"),
    "step_weight": ("episode_step",),
}
_FOR_EVALUATION = (
    *("metric_for_best_model", "greater_is_better", "load_best_model_at_end"),
    *("do_predict", "include_for_metrics", "prediction_loss_only"),
)


def idle_keys(config: "TrainConfig") -> Iterator[tuple[str, str]]:
    """Each with the reason, whether or not the user has changed it. A task adds its own."""
    credit, grpo, warm_start = config.credit, config.grpo, config.warm_start
    if warm_start.adapter or not warm_start.steps:
        reason = "beside warm_start.adapter, which replaces it" if warm_start.adapter else "with warm_start.steps at 0"
        for key in ("learning_rate", "states", "calls_per_state", *["steps"] * bool(warm_start.steps)):
            yield f"warm_start.{key}", reason
    listed = isinstance(config.lora["target_modules"], list) and config.lora.get("layers_to_transform") is None
    if config.adapted_layers < 1 and not listed:
        yield "adapted_layers", "unless lora.target_modules is a list and lora.layers_to_transform is unset; remove it"
    if config.lora.get("lora_dropout") and grpo.get("disable_dropout"):
        yield "lora.lora_dropout", "while grpo.disable_dropout is true; remove it, or set that to false"
    if not config.lora.get("use_qalora"):
        yield "lora.qalora_group_size", "without lora.use_qalora"
    for key, credits in _READ_UNDER.items():
        if credit not in (*credits, "value"):
            yield key, f"with `credit: {credit}`; remove it, or use credit {' or '.join(credits)}"
    for key in (key for key, value in grpo.items() if value is not None and value is not False):
        if "eval" in key.split("_") or key in _FOR_EVALUATION:
            yield (
                f"grpo.{key}",
                "here, since the trainer evaluates nothing; remove it, and run `silr eval` on a checkpoint",
            )
        elif key.startswith("vllm_") and not grpo.get("use_vllm"):
            yield f"grpo.{key}", "without grpo.use_vllm"
        elif key == "num_train_epochs" and str(grpo["max_steps"]) != "-1":
            yield f"grpo.{key}", "unless grpo.max_steps is -1"
        elif key == "max_tool_calling_iterations":
            yield f"grpo.{key}", "here, since `horizon` sets an episode's length"
