"""Folding an adapter into its base model's weights, without changing what the two compute."""

from collections import Counter
from typing import Any

from torch import nn


def merge(adapted: Any) -> Any:
    """The plain model. The weights of `adapted` must be in float32 and not quantised, or the update is rounded."""
    model = adapted.get_base_model()
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    # Modules may share a matrix, as tied embeddings do with the head, and the update of one must not reach the other.
    users = Counter(weight.data_ptr() for _, weight in model.named_parameters(remove_duplicate=False))
    for module in model.modules():
        for name, weight in [*module.named_parameters(recurse=False)]:
            if users[weight.data_ptr()] > 1 and module not in (embeddings, head):  # an adapted one lies in a wrapper
                setattr(module, name, nn.Parameter(weight.detach().clone()))
    if embeddings.weight is not head.weight:
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
    return adapted.merge_and_unload()


def rewrites_base(lora: Any) -> str | None:
    """The initialisation, if it is one that moves part of the base weights into the adapter."""
    name = str(lora.init_lora_weights)
    return name if name.startswith(("pissa", "olora", "loftq")) else None
