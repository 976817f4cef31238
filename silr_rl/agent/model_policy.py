"""A language model as a policy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from silr_rl.agent.chat import Chat
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.models.decoding import Sampling, complete, generate_unshared, prefill
from silr_rl.models.prefix_tree import Encoded
from silr_rl.models.sharing import Sharing
from silr_rl.progress import Progress

BATCH_SIZE = 32


class ModelPolicy:
    """Greedy at temperature 0. A greedy answer depends on the prompt alone, so each prompt is then asked once."""

    def __init__(self, model: Any, chat: Chat, *, temperature: float = 0.0, seed: int = 0) -> None:
        self._model, self._chat, self._seed = model.eval(), chat, seed
        self._sampling = Sampling(chat.max_tokens, chat.end_tokens, temperature)
        self._sharing = Sharing(model)
        self.begin_block(0)

    def begin_block(self, number: int) -> None:
        """Forget earlier blocks of scenarios, so that this one's answers do not depend on which ran before it."""
        self._generator = torch.Generator(self._model.device).manual_seed(self._seed + number * 0x9E3779B1)
        self._answers: dict[tuple[int, ...], str] = {}
        # An episode's next prompt begins as its last one did.
        self._known: Encoded | None = None

    def __call__(self, domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        if situations and self._known is None and not self._sharing.obstacle:
            self._sampling = replace(self._sampling, drafts=self._chat.drafts(domain, situations[0].state))
        prompts = [tuple(ids) for ids in self._chat.encode([self._chat.messages(domain, s) for s in situations])]
        if self._sampling.temperature > 0:
            return self._answer(prompts)
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._answers]
        self._answers.update(zip(new, self._answer(new), strict=True))
        return [self._answers[prompt] for prompt in prompts]

    def _answer(self, prompts: Sequence[Sequence[int]]) -> list[str]:
        texts: list[str] = []
        progress = Progress("  prompts answered in this round:", len(prompts))
        for first in range(0, len(prompts), BATCH_SIZE):
            texts += self._chat.decode(self._generate(prompts[first : first + BATCH_SIZE]))
            progress.update(len(texts))
        return texts

    @torch.no_grad()
    def _generate(self, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
        if not self._sharing.allows(max(map(len, prompts)) + self._sampling.max_tokens):
            return generate_unshared(self._model, prompts, self._sampling, self._generator)
        begun, self._known = prefill(self._model, prompts, self._known), None
        completions = complete(self._model, begun, self._sampling, self._generator)
        self._known = begun.forest.encoded()
        return completions
