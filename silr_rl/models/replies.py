"""A local model's replies. For an object, we write its keys and the model only the values, so it always parses."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch

from silr_rl.errors import Unanswered
from silr_rl.models.decoding import Sampling
from silr_rl.models.local import LocalModel
from silr_rl.models.requests import Field, Request

# Long prompts gain nothing from sharing a batch, and their padding costs time.
BATCH_TOKENS = 2_500

Tokens = list[int]


def local_replies(model: LocalModel, requests: Sequence[Request]) -> list[str | Unanswered]:
    prompts, context = model.encode([request.messages for request in requests]), model.context
    replies: dict[int, str | Unanswered] = {
        index: Unanswered(
            f"a prompt of {len(prompt):,} tokens and its answer exceed the context of {context:,}", too_long=True
        )
        for index, (prompt, request) in enumerate(zip(prompts, requests, strict=True))
        if len(prompt) + request.max_tokens * max(1, len(request.fields)) > context
    }
    for batch in _batches([index for index in range(len(requests)) if index not in replies], requests, prompts):
        asked, begun = [requests[i] for i in batch], [prompts[i] for i in batch]
        texts = _fill(model, asked, begun) if asked[0].fields else _write(model, asked[0], begun)
        replies.update(zip(batch, texts, strict=True))
    return [replies[index] for index in range(len(requests))]


def _write(model: LocalModel, like: Request, prompts: Sequence[Tokens], ends: Sequence[int] = ()) -> list[str]:
    sampling = Sampling(like.max_tokens, [*model.end_tokens, *ends], like.temperature, top_p=like.top_p or 1.0)
    tokens, _ = model.sample(prompts, sampling, model.generator(like.seed))
    return list(model.tokenizer.batch_decode(tokens, skip_special_tokens=True))


def _fill(model: LocalModel, requests: Sequence[Request], prompts: Sequence[Tokens]) -> list[str]:
    objects: list[dict[str, Any]] = [{} for _ in requests]
    for place, (name, options) in enumerate(requests[0].fields):
        opened = [json.dumps({**known, name: ""}, ensure_ascii=False)[: -4 if options else -2] for known in objects]
        begun = [prompt + model.tokens(text) for prompt, text in zip(prompts, opened, strict=True)]
        values: Sequence[Any]
        if options:
            values = [_choose(model, tokens, r.fields[place]) for tokens, r in zip(begun, requests, strict=True)]
        else:
            texts = _write(model, requests[0], begun, _closers(model.tokenizer))
            values = [text.partition('"')[0].partition("\n")[0].strip() for text in texts]
        for known, value in zip(objects, values, strict=True):
            known[name] = value
    return [json.dumps(known, ensure_ascii=False) for known in objects]


@torch.no_grad()
def _choose(model: LocalModel, prompt: Tokens, field: Field) -> int | str:
    """The likeliest option. The brace keeps 1 from collecting the probability of 10."""
    endings = [model.tokens(f" {json.dumps(option)}}}") for option in field.options]
    parts = model.score([prompt] * len(endings), endings).log_probs.split([len(e) for e in endings])
    return field.options[int(torch.stack([part.sum() for part in parts]).argmax())]


@lru_cache(maxsize=1)
def _closers(tokenizer: Any) -> list[int]:
    """The tokens that end a JSON string."""
    texts = tokenizer.batch_decode([[token] for token in range(len(tokenizer))])
    return [token for token, text in enumerate(texts) if '"' in text or "\n" in text]


def _batches(indices: Sequence[int], requests: Sequence[Request], prompts: Sequence[Tokens]) -> Iterator[list[int]]:
    """Runs of requests with the same settings. A prompt's samples stay together, since they share its tokens."""

    def settings(request: Request) -> Any:
        fields = [(field.name, bool(field.options)) for field in request.fields]
        return fields, request.max_tokens, request.temperature, request.top_p

    batch: list[int] = []
    tokens = 0
    for index in indices:
        added = 0 if batch and prompts[index] == prompts[batch[-1]] else len(prompts[index])
        too_long = added and tokens + added > BATCH_TOKENS
        if batch and (too_long or settings(requests[index]) != settings(requests[batch[0]])):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += added
    if batch:
        yield batch
