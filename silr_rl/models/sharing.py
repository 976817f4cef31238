"""Whether a model can run on prefix trees. It is tried, not assumed from the model's name."""

import math
from typing import Any

import torch

from silr_rl.errors import first_line
from silr_rl.models.prefix_tree import Forest, forward_arguments
from silr_rl.runtime.progress import log

_PROMPTS = ((5, 6, 7, 8), (5, 9, 10, 11, 12, 13))
_NEXT_TOKENS = (14, 15)


class Sharing:
    """Answers, for one model, whether sequences of a given length may be packed, and says once why not."""

    def __init__(self, model: Any, obstacle: str | None = None) -> None:
        self.obstacle = obstacle or _probe(model)
        self._window = _attention_window(model.config.get_text_config())
        self._told = False

    def allows(self, length: int) -> bool:
        if not self.obstacle and length > self._window:
            self.obstacle = f"a sequence of {length} tokens outgrows the model's attention window of {self._window}"
        if self.obstacle and not self._told:
            self._told = True
            log.warning("Prompts are not shared within a group, which is slower: %s.", self.obstacle)
        return not self.obstacle


def _attention_window(config: Any) -> float:
    """The tree's mask replaces the model's own, so it is right only while a local window would hide nothing."""
    if set(getattr(config, "layer_types", None) or ()) == {"full_attention"}:
        return math.inf
    sizes = [getattr(config, key, None) for key in ("sliding_window", "attention_chunk_size", "window_size")]
    return min((size for size in sizes if isinstance(size, int) and size > 0), default=math.inf)


@torch.no_grad()
def _probe(model: Any) -> str | None:
    """Run two short sequences packed and plain, and report what stands in the way of packing, if anything."""
    config = model.config.get_text_config()
    if getattr(config, "_attn_implementation", "eager") not in ("eager", "sdpa"):
        return f"{config._attn_implementation} attention takes no custom mask"
    if "position_ids" not in forward_arguments(model):
        return f"{config.model_type} models take no token positions"
    was_training = model.training
    model.eval()
    try:
        plain = [
            model(input_ids=torch.tensor([[*prompt, token]], device=model.device)).logits[0, -2:].float()
            for prompt, token in zip(_PROMPTS, _NEXT_TOKENS, strict=True)
        ]
        forest = Forest(_PROMPTS, cached=True)
        first = forest.logits(model, forest.ends)
        tips = [forest.extend(end, [token])[0] for end, token in zip(forest.ends, _NEXT_TOKENS, strict=True)]
        second, resumed = forest.logits(model, tips), Forest(_PROMPTS, forest.encoded())
        packed = torch.stack([first, second, resumed.logits(model, resumed.ends)], dim=1)
        expected = torch.stack(plain)[:, [0, 1, 0]]
        error = (packed - expected).std() / expected.std()
    except Exception as failure:  # architectures refuse a custom mask or cache in too many ways to list
        return f"{config.model_type} models do not take a packed batch ({first_line(failure)})"
    finally:
        model.train(was_training)
    exact = model.dtype == torch.float32 and not hasattr(model, "_original_forward")  # set by mixed precision
    if not error <= (1e-4 if exact else 0.1):
        return f"{config.model_type} models give other logits on a packed batch"
    return None
