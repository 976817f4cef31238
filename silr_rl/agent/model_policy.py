"""A language model as a policy."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from silr_rl.agent.prompts import build_prompt
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.models.decoding import Sampling, generate_shared, generate_unshared
from silr_rl.models.loading import encode_prompts, end_token_ids
from silr_rl.models.sharing import Sharing
from silr_rl.progress import Progress

BATCH_SIZE = 32


class ModelPolicy:
    """Greedy at temperature 0. A greedy answer depends on the prompt alone, so each prompt is then asked once."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        max_tokens: int,
        temperature: float = 0.0,
        seed: int = 0,
        template_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._model, self._tokenizer, self._template_options = model.eval(), tokenizer, template_options
        self._sampling = Sampling(max_tokens, end_token_ids(model, tokenizer), temperature)
        self._sharing = Sharing(model)
        self._generator = torch.Generator(model.device).manual_seed(seed)
        self._answers: dict[tuple[int, ...], str] = {}

    def __call__(self, domain: Domain[Any], situations: Sequence[Situation]) -> list[str]:
        messages = [build_prompt(domain, situation) for situation in situations]
        prompts = [tuple(ids) for ids in encode_prompts(self._tokenizer, messages, self._template_options)]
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
            completions = generate(self._model, batch, self._sampling, self._generator)
            texts += self._tokenizer.batch_decode(completions, skip_special_tokens=True)
            progress.update(len(texts))
        return texts
