"""Runs the trials' model with 8-bit matrix products, which a CPU without bfloat16 needs to finish them in hours.

python eval/int8.py TEXT_FILE shows how far that moves the model's predictions from those in float32.
"""

import sys
import warnings
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numba
import numpy as np
import torch
from scipy.linalg import hadamard
from torch import nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from silr_rl.models.loading import load_model
from silr_rl.models.local import LocalModel
from silr_rl.models.sources import ModelSource

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
HEAD = 64
# A few inputs are far larger than the rest. Rotating both factors spreads them out, and leaves the product as it is.
ROTATION = torch.tensor(hadamard(64) / 8, dtype=torch.float32)


def rotated(rows: torch.Tensor) -> torch.Tensor:
    return (rows.reshape(-1, len(ROTATION)) @ ROTATION).view(-1, rows.shape[-1])


class Int8Linear(nn.Module):
    """`sizes` are the inputs' usual magnitudes, half of which move into the weights. Only `real` tokens count."""

    real: torch.Tensor | None = None

    def __init__(self, weight: torch.Tensor, sizes: torch.Tensor) -> None:
        super().__init__()
        self.balance = (weight.square().mean(dim=0).sqrt() / sizes).sqrt()
        weight = rotated(weight / self.balance)
        scales, zeros = weight.abs().amax(dim=1).double() / 127, torch.zeros(len(weight), dtype=torch.long)
        with warnings.catch_warnings(action="ignore"):
            rounded = torch.quantize_per_channel(weight, scales, zeros, 0, torch.qint8)
        self.packed = torch.ops.quantized.linear_prepack(rounded, None)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.flatten(0, -2)
        rows = rotated(rows * self.balance if self.real is None else rows.index_select(0, self.real).mul_(self.balance))
        scales = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-9)  # or a batch would share one scale
        outputs = torch.ops.quantized.linear_dynamic(rows.div_(scales), self.packed, reduce_range=True).mul_(scales)
        if self.real is not None:
            outputs = outputs.new_zeros(inputs[..., 0].numel(), outputs.size(1)).index_copy_(0, self.real, outputs)
        return outputs.view(*inputs.shape[:-1], -1)


@numba.njit(parallel=True, fastmath=True)
def attend(queries, keys, values, visible):
    """Reads only the keys that a token sees, which in a packed row are few."""
    rows, heads, count, _ = queries.shape
    outputs = np.zeros((rows, count, heads, HEAD), np.float32)
    for head in numba.prange(heads):
        total = np.empty(HEAD, np.float32)
        for row, token in np.ndindex(rows, count):
            seen = np.flatnonzero(visible[row, token])
            scores, weights = np.empty(len(seen), np.float32), np.float32(0)
            for n, place in enumerate(seen):
                score = np.float32(0)
                for d in range(HEAD):
                    score += queries[row, head, token, d] * keys[row, head, place, d]
                scores[n] = score
            total[:], top = 0, scores.max()
            for n, place in enumerate(seen):
                weight = np.exp(scores[n] - top)
                weights += weight
                for d in range(HEAD):
                    total[d] += weight * values[row, head, place, d]
            for d in range(HEAD):
                outputs[row, token, head, d] = total[d] / weights
    return outputs


def attention(module, queries, keys, values, mask, scaling, **options):
    if mask is None or queries.size(2) == keys.size(2) or 2 * queries.size(2) > keys.size(2):
        return sdpa_attention_forward(module, queries, keys, values, mask, scaling=scaling, **options)
    whole = [held.as_strided((*held.shape[:2], held.stride(1) // HEAD, HEAD), held.stride()) for held in (keys, values)]
    arrays = [each.numpy() for each in ((queries * scaling).contiguous(), *whole, mask[:, 0] == 0)]
    return torch.from_numpy(attend(*arrays)), None


@torch.no_grad()
def quantise(model: LocalModel) -> LocalModel:
    """Magnitudes are taken on a paragraph of the licence."""
    model.score([[1]], [[1]])  # the first call tests prefix sharing, to a precision that only float32 has
    network, sizes = model.network.requires_grad_(False), {}
    linear = {name: module for name, module in network.named_modules() if isinstance(module, nn.Linear)}
    for module in linear.values():  # the first token is unlike all others
        module.register_forward_pre_hook(lambda m, args: sizes.update({m: args[0][0, 1:].square().mean(dim=0).sqrt()}))
    text = Path(__file__).parents[1].joinpath("LICENSE").read_text()[:700]
    network(torch.tensor(model.encode([[{"role": "user", "content": text}]])))
    while linear:
        name, module = linear.popitem()
        size = sizes.pop(module)
        network.set_submodule(name, Int8Linear(module.weight, size + size.mean()))
    inner = [module for module in network.model.modules() if isinstance(module, Int8Linear)]

    def skip_padding(_, __, given):
        real = (given["input_ids"] > 0) | (given["position_ids"] > 0)
        places = None if real.all() else real.flatten().nonzero()[:, 0]
        for module in inner:
            module.real = places

    network.register_forward_pre_hook(skip_padding, with_kwargs=True)
    AttentionInterface.register("visible", attention)
    network.config._attn_implementation = "visible"
    return model


def load() -> LocalModel:
    network, tokenizer = load_model(MODEL, torch.device("cpu"), "float32")
    return LocalModel(network.eval(), tokenizer)


def in_int8():
    """Within this context, whatever names a model gets this one. It is loaded once, and only if it is asked."""
    loaded = cache(lambda: quantise(load()))
    return patch.object(ModelSource, "load", lambda *_: loaded())


if __name__ == "__main__":
    from silr_rl.models.decoding import prefill

    model = load()
    [tokens] = model.encode([[{"role": "user", "content": Path(sys.argv[1]).read_text()}]])
    start, prompts = [tokens[: len(tokens) * 2 // 3]], [tokens[:n] for n in range(len(tokens) * 2 // 3, len(tokens))]
    with torch.no_grad():
        exact = model.network(torch.tensor([tokens])).logits[0, len(start[0]) - 1 : -1].log_softmax(dim=-1)
        known = prefill(quantise(model).network, start).forest.encoded()
        rounded = prefill(model.network, prompts, known).logits.log_softmax(dim=-1)
    print(f"KL divergence: {(exact.exp() * (exact - rounded)).sum(dim=-1).mean():.4f} nats a token, over {len(exact)}")
    print(f"the same likeliest token: {(exact.argmax(dim=-1) == rounded.argmax(dim=-1)).float().mean():.1%}")
