"""The optimiser Muon. It weighs rare directions of a gradient like common ones, so exceptions are learned early."""

from typing import Any

import torch

from silr_rl.errors import InputError

# With the second, a learning rate means about what it does for AdamW.
_OPTIONS = {"momentum": 0.9, "adjust_lr_fn": "match_rms_adamw", "weight_decay": 0.0}


def muon(learning_rate: float) -> tuple[Any, dict[str, Any]]:
    """Its class and its arguments, as the trainer takes them."""
    return torch.optim.Muon, {"lr": learning_rate, **_OPTIONS}


def use_muon(trainer: Any) -> None:
    weights = (weight for weight in trainer.model.parameters() if weight.requires_grad)
    if trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled or any(weight.ndim != 2 for weight in weights):
        raise InputError("`optimizer: muon` takes whole matrices only, so no biases, DoRA, FSDP or DeepSpeed")
    trainer.optimizer_cls_and_kwargs = muon(trainer.args.learning_rate)
