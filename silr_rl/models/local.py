"""A model in this process, which samples and scores: on prefix trees where it can, and plainly where it cannot."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from llguidance import LLTokenizer
from llguidance.hf import from_tokenizer

from silr_rl.errors import InputError
from silr_rl.models.decoding import Sampling, complete, generate_unshared, prefill
from silr_rl.models.loading import end_token_ids
from silr_rl.models.prefix_tree import Encoded
from silr_rl.models.scoring import Sequences, TokenScores, score_shared, score_unshared
from silr_rl.models.sharing import Sharing


class LocalModel:
    """`options` are the chat template's arguments.

    `recent` is what the latest batch of replies has encoded. Only a model whose weights no longer change keeps it.
    """

    recent: Encoded | None = None

    def __init__(self, network: Any, tokenizer: Any, options: Mapping[str, Any] | None = None) -> None:
        self.network, self.tokenizer, self.options = network, tokenizer, dict(options or {})
        self.end_tokens = end_token_ids(network, tokenizer)
        self.context: float = getattr(network.config.get_text_config(), "max_position_embeddings", None) or math.inf

    def encode(
        self, prompts: Sequence[Any], room: int = 0, advice: str = "shorten either", **options: Any
    ) -> list[list[int]]:
        """As GRPOTrainer encodes. A prompt is never cut: one that leaves no `room` for the answer is an error."""
        options = {**self.options, **options, "add_generation_prompt": True, "tokenize": True, "return_dict": True}
        encoded = list(self.tokenizer.apply_chat_template(list(prompts), **options)["input_ids"]) if prompts else []
        if room and (longest := max(map(len, encoded))) + room > self.context:
            raise InputError(
                f"a prompt of {longest:,} tokens and an answer of up to {room:,} exceed the model's context"
                f" of {self.context:,}; {advice}"
            )
        return encoded

    def render(self, messages: Any, *, to_answer: bool = True, **options: Any) -> str:
        options |= {"tokenize": False, "add_generation_prompt": to_answer}
        return str(self.tokenizer.apply_chat_template(messages, **{**self.options, **options}))

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    @torch.no_grad()
    def sample(
        self, prompts: Sequences, sampling: Sampling, generator: torch.Generator, known: Encoded | None = None
    ) -> tuple[list[list[int]], Encoded | None]:
        """A completion for each prompt, and what was encoded on the way, from which a later call can start."""
        if not self._sharing.allows(max(map(len, prompts)) + sampling.max_tokens):
            return generate_unshared(self.network, prompts, sampling, generator), None
        begun = prefill(self.network, prompts, known)
        return complete(self.network, begun, sampling, generator), begun.forest.encoded()

    def score(self, prompts: Sequences, completions: Sequences) -> TokenScores:
        if not self._sharing.allows(max(map(len, prompts)) + max(map(len, completions))):
            return score_unshared(self.network, prompts, completions)
        return score_shared(self.network, prompts, completions, known=self.recent)

    def generator(self, seed: int) -> torch.Generator:
        return torch.Generator(self.network.device).manual_seed(seed)

    @cached_property
    def vocabulary(self) -> LLTokenizer:
        try:
            return from_tokenizer(self.tokenizer, eos_token=self.end_tokens[0])
        except ValueError as error:
            raise InputError("a reply in JSON needs a model whose tokenizer works on bytes, as most do") from error

    @cached_property
    def _sharing(self) -> Sharing:
        return Sharing(self.network)
