"""How sure a model is of each step that it wrote, for the calibration channel."""

from collections.abc import Sequence

import torch

from silr_rl.answers.pools import Question
from silr_rl.answers.prompts import worked_prompt
from silr_rl.answers.wording import split_steps
from silr_rl.models.local import LocalModel
from silr_rl.models.requests import without_thoughts


@torch.no_grad()
def step_confidences(model: LocalModel, question: Question, completions: Sequence[str]) -> list[list[float]]:
    """The geometric mean of the probabilities of each step's tokens, at temperature 1; 0 beyond the context."""
    [prompt] = model.encode([worked_prompt(question)])
    texts = [without_thoughts(text).encode(errors="replace").decode() for text in completions]
    room = int(max(0, min(model.context - len(prompt), 2**31)))
    encoded = model.tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
    tokens = [ids[:room] for ids in encoded["input_ids"]]
    log_probs = model.score([prompt] * len(tokens), tokens).log_probs.cpu() if room else torch.zeros(0)
    found = []
    for text, offsets, row in zip(texts, encoded["offset_mapping"], log_probs.split([*map(len, tokens)]), strict=True):
        ends = torch.tensor([end for _, end in offsets[:room]])
        parts = [row[(step.start < ends) & (ends <= step.end)] for step in split_steps(text)]
        found.append([float(part.mean().exp()) if len(part) else 0.0 for part in parts])
    return found
