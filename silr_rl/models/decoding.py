"""Generating completions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import DynamicCache, GenerationConfig, MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from silr_rl.errors import InputError
from silr_rl.models.prefix_tree import Forest


@dataclass(frozen=True)
class Sampling:
    """Temperature 0 is greedy. The filters mean what they do in `transformers`."""

    max_tokens: int
    end_tokens: Sequence[int]
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float | None = None


@torch.no_grad()
def generate_shared(
    model: Any, prompts: Sequence[Sequence[int]], sampling: Sampling, generator: torch.Generator | None = None
) -> list[list[int]]:
    """A completion for each prompt, end token included. Samples are independent but share work while they agree."""
    forest, cache = Forest(prompts), DynamicCache()
    completions: list[list[int]] = [[] for _ in prompts]
    tips = dict(enumerate(forest.ends))
    for _ in range(sampling.max_tokens):
        distinct = {node: place for place, node in enumerate(dict.fromkeys(tips.values()))}
        logits = forest.logits(model, list(distinct), cache)
        tokens = _choose(logits, [distinct[node] for node in tips.values()], sampling, generator)
        for index, token in zip(list(tips), tokens, strict=True):
            completions[index].append(token)
            if token in sampling.end_tokens:
                del tips[index]
            else:
                [tips[index]] = forest.extend(tips[index], [token])
        if not tips:
            break
    return completions


@torch.no_grad()
def generate_unshared(
    model: Any, prompts: Sequence[Sequence[int]], sampling: Sampling, generator: torch.Generator | None = None
) -> list[list[int]]:
    """The same through the model's own `generate`, which works for any architecture."""
    width, pad = max(map(len, prompts)), sampling.end_tokens[0]
    ids = torch.tensor([[pad] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=model.device)
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=model.device)

    def force_choice(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        rows = list(range(len(logits)))
        forced = torch.full_like(logits, -torch.inf)
        forced[rows, _choose(logits, rows, sampling, generator)] = 0.0
        return forced

    config = GenerationConfig(
        max_new_tokens=sampling.max_tokens,
        eos_token_id=list(sampling.end_tokens),
        pad_token_id=pad,
        do_sample=False,
        repetition_penalty=1.0,
    )
    output = model.generate(
        input_ids=ids, attention_mask=mask, generation_config=config, logits_processor=[force_choice]
    )
    completions = []
    for row in output[:, width:].tolist():
        ends = [place for place, token in enumerate(row) if token in sampling.end_tokens]
        completions.append(row[: ends[0] + 1] if ends else row)
    return completions


def _choose(logits: torch.Tensor, rows: list[int], sampling: Sampling, generator: torch.Generator | None) -> list[int]:
    """Draw one token for each entry of `rows`, from that row of the logits."""
    if not logits.amax(dim=-1).isfinite().all():
        raise InputError("the model's logits are not finite; if training diverged, lower the learning rates")
    if sampling.temperature == 0:
        return logits.argmax(dim=-1)[rows].tolist()
    logits = logits / sampling.temperature
    if sampling.top_k:
        logits = TopKLogitsWarper(sampling.top_k)(None, logits)
    if sampling.top_p < 1:
        logits = TopPLogitsWarper(sampling.top_p)(None, logits)
    if sampling.min_p:
        logits = MinPLogitsWarper(sampling.min_p)(None, logits)
    probabilities = logits.softmax(dim=-1)
    # All of a row's draws in one call, which is far cheaper than one call over copies of the row.
    most = max(Counter(rows).values())
    draws = torch.multinomial(probabilities, most, replacement=True, generator=generator).tolist()
    return [draws[row].pop() for row in rows]
