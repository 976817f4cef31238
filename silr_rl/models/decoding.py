"""Generating completions.

Drafts are guesses at how a completion goes on, which let one pass of the model serve several tokens. A guess only
decides which logits are computed early. Every token is still drawn from the model's own distribution.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from transformers import GenerationConfig, MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from silr_rl.errors import InputError
from silr_rl.models.packing import common_length, fewest_rows
from silr_rl.models.prefix_tree import Encoded, Forest, Node

# A pass of the model has a fixed cost of up to about this many tokens.
PASS_TOKENS = 96

# From a completion so far to the tokens that are worth encoding before they are drawn.
Drafts = Mapping[tuple[int, ...], Sequence[int]]

# A wrong guess wastes one token's work, and a right one may save a whole pass.
_LEAST_SHARE = 0.4


class Legal(Protocol):
    def get(self, completion: tuple[int, ...], free: Sequence[int], /) -> Sequence[int]: ...


@dataclass(frozen=True)
class Sampling:
    """Temperature 0 is greedy. The filters mean what they do in `transformers`.

    `legal` has, for each prompt, the only tokens that may follow each completion so far. Without it any may.
    """

    max_tokens: int
    end_tokens: Sequence[int]
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float | None = None
    drafts: Drafts = field(default_factory=dict)
    legal: Sequence[Legal] = ()


class Prefill(NamedTuple):
    """Encoded prompts, and the logits at each distinct end."""

    forest: Forest
    nodes: list[Node]
    logits: torch.Tensor


def prefill(model: Any, prompts: Sequence[Sequence[int]], known: Encoded | None = None) -> Prefill:
    """A prefix that all prompts have is encoded first and alone, if the rows would otherwise repeat much of it."""
    distinct = sorted(set(map(tuple, prompts)))
    common = distinct[0][: common_length(distinct[0], distinct[-1])]
    unknown = len(common) - (len(known.path(common)) if known else 0)
    if (fewest_rows(distinct) - 1) * unknown > PASS_TOKENS:
        known = prefill(model, [common], known).forest.encoded()
    forest = Forest(prompts, known, cached=True)
    nodes = list(dict.fromkeys(forest.ends))
    return Prefill(forest, nodes, forest.logits(model, nodes).detach())


@torch.no_grad()
def complete(
    model: Any, begun: Prefill, sampling: Sampling, generator: torch.Generator | None = None
) -> list[list[int]]:
    """A completion for each prompt, end token included. Samples are independent but share work while they agree.

    Draw as far as the logits at hand reach, encode what was drawn together with its drafts, and repeat.
    """
    forest, nodes, logits = begun
    completions: list[list[int]] = [[] for _ in forest.ends]
    tips = dict(enumerate(forest.ends))
    drafted: dict[tuple[Node, int], Node] = {}
    while True:
        places, waiting = {node: place for place, node in enumerate(nodes)}, {}
        while tips:
            # Equal prompts share a node, and may yet differ in what is legal.
            keys = {i: (node, tuple(_allowed(sampling, i, completions[i]))) for i, node in tips.items()}
            rows = {key: row for row, key in enumerate(dict.fromkeys(keys.values()))}
            at_hand, allowed = logits[[places[node] for node, _ in rows]], [allowed for _, allowed in rows]
            tokens = _choose_among(at_hand, allowed, [rows[key] for key in keys.values()], sampling, generator)
            for (index, node), token in zip(list(tips.items()), tokens, strict=True):
                done, new = completions[index], [token]
                while len(forced := _allowed(sampling, index, done + new)) == 1:  # it needs no logits
                    new += forced
                done += new
                if done[-1] in sampling.end_tokens or len(done) >= sampling.max_tokens:
                    del tips[index]
                    continue
                while new and (node, new[0]) in drafted:
                    node = tips[index] = drafted[node, new.pop(0)]
                if new:
                    waiting[index] = forest.extend(tips.pop(index), new)[-1]
        if not waiting:
            return completions
        tips = waiting
        texts = {node: tuple(completions[index]) for index, node in tips.items()}
        drafted = _add_drafts(forest, texts, sampling)
        nodes = list(dict.fromkeys([*texts, *drafted.values()]))
        logits = forest.logits(model, nodes)


def _allowed(sampling: Sampling, index: int, completion: Sequence[int]) -> Sequence[int]:
    return sampling.legal[index].get(tuple(completion), ()) if sampling.legal else ()


def _choose_among(
    logits: torch.Tensor,
    allowed: Sequence[Sequence[int]],
    rows: list[int],
    sampling: Sampling,
    generator: torch.Generator | None,
) -> list[int]:
    """`_choose`, with only the `allowed` tokens of each row. A row that has none is free."""
    if not any(allowed):
        return _choose(logits, rows, sampling, generator)
    legal = np.zeros(logits.shape, dtype=bool)
    for row, tokens in enumerate(allowed):
        legal[row, list(tokens) or slice(None)] = True
    columns = np.flatnonzero(legal.any(axis=0))  # a draw takes time for every column
    banned = torch.from_numpy(~legal[:, columns]).to(logits.device)
    drawn = _choose(logits[:, columns].masked_fill(banned, -torch.inf), rows, sampling, generator)
    return list(columns[drawn].tolist())


def continuations(examples: Iterable[Sequence[int]]) -> Drafts:
    """Every token that follows each prefix of an example."""
    following: dict[tuple[int, ...], dict[int, None]] = {}
    for tokens in examples:
        for length, token in enumerate(tokens):
            following.setdefault(tuple(tokens[:length]), {})[token] = None
    return {prefix: list(tokens) for prefix, tokens in following.items()}


def drafts_from(examples: Iterable[Sequence[int]]) -> Drafts:
    """The continuations that many examples agree on. An example's last token ends it, and so needs no encoding."""
    prefixes = Counter(tuple(tokens[:length]) for tokens in examples for length in range(1, len(tokens)))
    drafts: dict[tuple[int, ...], list[int]] = {}
    for prefix, count in prefixes.items():
        if len(prefix) > 1 and count >= _LEAST_SHARE * prefixes[prefix[:-1]]:
            drafts.setdefault(prefix[:-1], []).append(prefix[-1])
    return drafts


def _add_drafts(forest: Forest, texts: dict[Node, tuple[int, ...]], sampling: Sampling) -> dict[tuple[Node, int], Node]:
    """Grow each node's likely continuations, and return the node that each guess leads to."""
    drafted, pending = {}, list(texts.items())
    while pending:
        node, text = pending.pop()
        for token in sampling.drafts.get(text, ()) if len(text) + 1 < sampling.max_tokens else ():
            [drafted[node, token]] = forest.extend(node, [token])
            pending.append((drafted[node, token], (*text, token)))
    return drafted


@torch.no_grad()
def generate_unshared(
    model: Any, prompts: Sequence[Sequence[int]], sampling: Sampling, generator: torch.Generator | None = None
) -> list[list[int]]:
    """The same through the model's own `generate`, which works for any architecture."""
    width, pad = max(map(len, prompts)), sampling.end_tokens[0]
    ids = torch.tensor([[pad] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=model.device)
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=model.device)

    def force_choice(so_far: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        rows = list(range(len(logits)))
        allowed = [_allowed(sampling, row, done) for row, done in enumerate(so_far[:, width:].tolist())]
        forced = torch.full_like(logits, -torch.inf)
        forced[rows, _choose_among(logits, allowed, rows, sampling, generator)] = 0.0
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
