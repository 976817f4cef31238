"""Log-probabilities of given completions."""

from collections.abc import Sequence
from itertools import islice, repeat
from typing import Any, NamedTuple

import torch

from silr_rl.models.network import MASKED
from silr_rl.models.prefix_tree import Encoded, Forest, Node

Sequences = Sequence[Sequence[int]]


class TokenScores(NamedTuple):
    """One entry for each completion token, completion after completion."""

    log_probs: torch.Tensor
    entropies: torch.Tensor


def score_shared(
    model: Any,
    prompts: Sequences,
    completions: Sequences,
    temperature: float = 1.0,
    known: Encoded | None = None,
    support: torch.Tensor | None = None,
) -> TokenScores:
    """One forward pass in which every distinct prefix is encoded, and scored by the output head, once.

    `support` has for each completion token those that it was drawn among, padded with −1.
    """
    forest = Forest(prompts, known)
    # The first prompt's end is always asked for, so that a batch with no completion token still has a graph.
    distinct: dict[Node, int] = {forest.ends[0]: 0}
    # A token that had no rival is certain, so it needs no logits, and a run of them at the end no encoding.
    drawn = repeat(True) if support is None else iter(((support >= 0).sum(dim=1) > 1).tolist())
    sources = []
    for end, completion in zip(forest.ends, completions, strict=True):
        chosen = list(islice(drawn, len(completion)))
        last = max((place for place, open_ in enumerate(chosen) if open_), default=0)
        nodes = [end, *forest.extend(end, completion[:last])]
        sources += [distinct.setdefault(nodes[n], len(distinct)) if open_ else 0 for n, open_ in enumerate(chosen)]
    logits = forest.logits(model, list(distinct))
    if support is None:
        return _pick(logits, sources, completions, temperature)
    rows = torch.tensor(sources, dtype=torch.long)[:, None]
    among = logits[rows, support.clamp(min=0)].masked_fill(support < 0, MASKED)
    tokens = support.new_tensor([token for completion in completions for token in completion])
    places = (support == tokens[:, None]).int().argmax(dim=1).tolist()
    return _pick(among, list(range(len(among))), [places], temperature)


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
