"""A language model as a policy."""

from collections.abc import Sequence
from typing import Any

import torch

from silr_rl.agent.chat import Chat
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.models.decoding import Sampling, generate_shared, generate_unshared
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

    def __call__(self, domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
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
            batch = prompts[first : first + BATCH_SIZE]
            shared = self._sharing.allows(max(map(len, batch)) + self._sampling.max_tokens)
            generate = generate_shared if shared else generate_unshared
            texts += self._chat.decode(generate(self._model, batch, self._sampling, self._generator))
            progress.update(len(texts))
        return texts
