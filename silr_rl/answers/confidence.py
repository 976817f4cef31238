"""How sure a model is of each step that it wrote, for the calibration channel."""

from collections.abc import Sequence
from typing import Any

import torch

from silr_rl.agent.speakers import without_thoughts
from silr_rl.answers.wording import split_steps
from silr_rl.models.loading import context_length
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing


class Confidence:
    """The geometric mean of the probabilities of a step's tokens, at temperature 1."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer, self._sharing = model, tokenizer, Sharing(model)

    @torch.no_grad()
    def __call__(self, prompt: Sequence[int], completions: Sequence[str]) -> list[list[float]]:
        """A step that lies beyond the model's context gets 0."""
        texts = [without_thoughts(text).encode(errors="replace").decode() for text in completions]
        room = int(max(0, min(context_length(self._model) - len(prompt), 2**31)))
        encoded = self._tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
        tokens = [ids[:room] for ids in encoded["input_ids"]]
        score = score_shared if self._sharing.allows(len(prompt) + max(map(len, tokens))) else score_unshared
        log_probs = score(self._model, [prompt] * len(tokens), tokens).log_probs if room else torch.zeros(0)
        found = []
        for text, offsets, own in zip(
            texts, encoded["offset_mapping"], log_probs.cpu().split([*map(len, tokens)]), strict=True
        ):
            ends = torch.tensor([end for _, end in offsets[:room]])
            parts = [own[(step.start < ends) & (ends <= step.end)] for step in split_steps(text)]
            found.append([float(part.mean().exp()) if len(part) else 0.0 for part in parts])
        return found
