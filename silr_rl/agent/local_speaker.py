"""A local model as a speaker. For an object, we write its keys and the model only the values, so it always parses."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import torch

from silr_rl.agent.episodes import Unanswered
from silr_rl.agent.speakers import Field, Request
from silr_rl.models.decoding import Sampling, generate_shared, generate_unshared
from silr_rl.models.loading import context_length, encode_prompts, end_token_ids
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing

# Long prompts gain nothing from sharing a batch, and their padding costs time.
BATCH_TOKENS = 2_500

Tokens = list[int]


class LocalSpeaker:
    def __init__(self, model: Any, tokenizer: Any, template_options: Mapping[str, Any] | None = None) -> None:
        self.model, self.tokenizer, self._options = model.eval(), tokenizer, template_options
        self._ends, self._sharing = end_token_ids(model, tokenizer), Sharing(model)

    def __call__(self, requests: Sequence[Request]) -> list[str | Unanswered]:
        prompts, context = self.encode([request.messages for request in requests]), context_length(self.model)
        replies: dict[int, str | Unanswered] = {
            index: Unanswered(f"a prompt of {len(prompt):,} tokens and its answer exceed the context of {context:,}")
            for index, (prompt, request) in enumerate(zip(prompts, requests, strict=True))
            if len(prompt) + request.max_tokens * max(1, len(request.fields)) > context
        }
        for batch in _batches([index for index in range(len(requests)) if index not in replies], requests, prompts):
            answer = self._fill if requests[batch[0]].fields else self._write
            replies.update(zip(batch, answer([requests[i] for i in batch], [prompts[i] for i in batch]), strict=True))
        return [replies[index] for index in range(len(requests))]

    def encode(self, prompts: Sequence[Any]) -> list[Tokens]:
        return encode_prompts(self.tokenizer, prompts, self._options) if prompts else []

    def _write(self, requests: Sequence[Request], prompts: Sequence[Tokens], ends: Sequence[int] = ()) -> list[str]:
        first = requests[0]
        sampling = Sampling(first.max_tokens, [*self._ends, *ends], first.temperature, top_p=first.top_p)
        shared = self._sharing.allows(max(map(len, prompts)) + first.max_tokens)
        generator = torch.Generator(self.model.device).manual_seed(first.seed)
        tokens = (generate_shared if shared else generate_unshared)(self.model, prompts, sampling, generator)
        return list(self.tokenizer.batch_decode(tokens, skip_special_tokens=True))

    def _fill(self, requests: Sequence[Request], prompts: Sequence[Tokens]) -> list[str]:
        objects: list[dict[str, Any]] = [{} for _ in requests]
        for place, (name, options) in enumerate(requests[0].fields):
            opened = [json.dumps({**known, name: ""}, ensure_ascii=False)[: -4 if options else -2] for known in objects]
            begun = [prompt + self._tokens(text) for prompt, text in zip(prompts, opened, strict=True)]
            values: Sequence[Any]
            if options:
                values = [self._choose(tokens, r.fields[place]) for tokens, r in zip(begun, requests, strict=True)]
            else:
                texts = self._write(requests, begun, self._closers)
                values = [text.partition('"')[0].partition("\n")[0].strip() for text in texts]
            for known, value in zip(objects, values, strict=True):
                known[name] = value
        return [json.dumps(known, ensure_ascii=False) for known in objects]

    @torch.no_grad()
    def _choose(self, prompt: Tokens, field: Field) -> int | str:
        """The likeliest option. The brace keeps 1 from collecting the probability of 10."""
        endings = [self._tokens(f" {json.dumps(option)}}}") for option in field.options]
        score = score_shared if self._sharing.allows(len(prompt) + max(map(len, endings))) else score_unshared
        parts = score(self.model, [prompt] * len(endings), endings).log_probs.split([len(e) for e in endings])
        return field.options[int(torch.stack([part.sum() for part in parts]).argmax())]

    def _tokens(self, text: str) -> Tokens:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    @cached_property
    def _closers(self) -> list[int]:
        """The tokens that end a JSON string."""
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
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
