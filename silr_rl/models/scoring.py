"""Log-probabilities of given completions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from silr_rl.models.prefix_tree import Encoded, Forest, Node

Sequences = Sequence[Sequence[int]]


class TokenScores(NamedTuple):
    """One entry for each completion token, completion after completion."""

    log_probs: torch.Tensor
    entropies: torch.Tensor


def score_shared(
    model: Any, prompts: Sequences, completions: Sequences, temperature: float = 1.0, known: Encoded | None = None
) -> TokenScores:
    """One forward pass in which every distinct prefix is encoded, and scored by the output head, once."""
    forest = Forest(prompts, known)
    # The first prompt's end is always asked for, so that a batch with no completion token still has a graph.
    distinct: dict[Node, int] = {forest.ends[0]: 0}
    sources = [
        distinct.setdefault(node, len(distinct))
        for end, completion in zip(forest.ends, completions, strict=True)
        for node in [end, *forest.extend(end, completion[:-1])][: len(completion)]
    ]
    return _pick(forest.logits(model, list(distinct)), sources, completions, temperature)


def score_unshared(model: Any, prompts: Sequences, completions: Sequences, temperature: float = 1.0) -> TokenScores:
    """The same result from a plain forward pass for each sequence."""
    logits = []
    for prompt, completion in zip(prompts, completions, strict=True):
        ids = torch.tensor([[*prompt, *completion]], device=model.device)
        logits.append(model(input_ids=ids, use_cache=False).logits[0, len(prompt) - 1 : -1].float())
    return _pick(torch.cat(logits), list(range(sum(map(len, completions)))), completions, temperature)


def _pick(logits: torch.Tensor, sources: list[int], completions: Sequences, temperature: float) -> TokenScores:
    log_probs = (logits / temperature).log_softmax(dim=-1)
    entropies = -(log_probs.exp() * log_probs).sum(dim=-1)
    tokens = [token for completion in completions for token in completion]
    rows, columns = (torch.tensor(index, dtype=torch.long, device=logits.device) for index in (sources, tokens))
    return TokenScores(log_probs[rows, columns], entropies[rows])
