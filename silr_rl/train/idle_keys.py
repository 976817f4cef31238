"""Keys that a run would ignore. They are refused, so that nobody believes that they had an effect."""

from collections.abc import Iterator, Mapping
from typing import Any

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


def idle_keys(changed: Mapping[str, Any], credit: str, grpo: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with the reason. `changed` has the top-level keys that depart from their defaults."""
    for key, credits in _READ_UNDER.items():
        if key in changed and credit not in (*credits, "value"):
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
