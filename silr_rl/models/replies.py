"""A local model's replies: free text, an object under its schema, or the probability of each option."""

import json
from collections.abc import Iterator, Sequence

import torch

from silr_rl.errors import Unanswered
from silr_rl.models.decoding import Sampling
from silr_rl.models.grammar import Grammar
from silr_rl.models.local import LocalModel
from silr_rl.models.packing import common_length
from silr_rl.models.requests import Messages, Request

# Long prompts gain nothing from sharing a batch, and their padding costs time.
BATCH_TOKENS = 5_000

Tokens = list[int]


def local_replies(model: LocalModel, requests: Sequence[Request]) -> list[str | Unanswered]:
    prompts, context = [_encode(model, request.messages) for request in requests], model.context
    replies: dict[int, str | Unanswered] = {
        index: Unanswered(
            f"a prompt of {len(prompt):,} tokens and its answer exceed the context of {context:,}", too_long=True
        )
        for index, (prompt, request) in enumerate(zip(prompts, requests, strict=True))
        if len(prompt) + request.reply_tokens > context
    }
    fitting = [index for index in range(len(requests)) if index not in replies]
    for batch in _batches(model, fitting, requests, prompts):
        asked, begun = [requests[i] for i in batch], [prompts[i] for i in batch]
        replies.update(zip(batch, (_weigh if asked[0].options else _write)(model, asked, begun), strict=True))
    return [replies[index] for index in range(len(requests))]


def _encode(model: LocalModel, messages: Messages) -> Tokens:
    """A last turn of the model's own is the start of its reply."""
    if messages[-1]["role"] == "assistant":
        return _encode(model, messages[:-1]) + model.tokens(messages[-1]["content"])
    return model.encode([messages])[0]


def _write(model: LocalModel, requests: Sequence[Request], prompts: Sequence[Tokens]) -> list[str]:
    like = requests[0]
    legal = [Grammar(model.vocabulary, request.schema) for request in requests if request.fields]
    sampling = Sampling(like.reply_tokens, model.end_tokens, like.temperature, top_p=like.top_p or 1.0, legal=legal)
    tokens, encoded = model.sample(prompts, sampling, model.generator(like.seed), model.recent)
    if like.messages[-1]["role"] != "assistant":  # a few replies that are finished off must not displace their block
        model.recent = encoded
    return list(model.tokenizer.batch_decode(tokens, skip_special_tokens=True))


@torch.no_grad()
def _weigh(model: LocalModel, requests: Sequence[Request], prompts: Sequence[Tokens]) -> list[str]:
    """Each reply has the options' `chances`, in their order. The closing quote keeps 1 from collecting that of 10."""
    begun, endings = [], []
    for request, prompt in zip(requests, prompts, strict=True):
        texts = [json.dumps({request.fields[0].name: option}, ensure_ascii=False) for option in request.options]
        whole = [model.tokens(text) for text in texts]
        common = min(common_length(min(whole), max(whole)), len(min(whole)) - 1)
        begun += [prompt + whole[0][:common]] * len(whole)
        endings += [tokens[common:] for tokens in whole]
    parts = model.score(begun, endings).log_probs.split([*map(len, endings)])
    totals = torch.stack([part.sum() for part in parts]).split([len(request.options) for request in requests])
    return [json.dumps({"chances": each.softmax(dim=0).nan_to_num().tolist()}) for each in totals]


def _batches(
    model: LocalModel, indices: Sequence[int], requests: Sequence[Request], prompts: Sequence[Tokens]
) -> Iterator[list[int]]:
    """Runs of requests with the same settings. What a prompt shares, or is encoded already, takes no room."""

    def settings(request: Request) -> object:
        return bool(request.fields), bool(request.options), request.reply_tokens, request.temperature, request.top_p

    batch: list[int] = []
    tokens = 0
    for index in indices:
        known = len(model.recent.path(prompts[index])) if model.recent else 0
        added = len(prompts[index]) - max(known, common_length(prompts[index], prompts[batch[-1]]) if batch else 0)
        too_long = added and tokens + added > BATCH_TOKENS
        if batch and (too_long or settings(requests[index]) != settings(requests[batch[0]])):
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += added
    if batch:
        yield batch
