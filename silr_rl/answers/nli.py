"""Natural-language inference on a cross-encoder, in batches."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from silr_rl.answers.channels import Inference, Pair
from silr_rl.errors import InputError
from silr_rl.models.loading import default_device, explained
from silr_rl.runtime.trust import is_trusted

BATCH_TOKENS = 2_048
MAX_TOKENS = 512
_LABELS = ("entailment", "neutral", "contradiction")


class Nli:
    """In float32 everywhere, so that a label does not turn on the hardware."""

    def __init__(self, source: str, device: Any = None) -> None:
        trust: dict[str, Any] = {"trust_remote_code": is_trusted()}
        with explained(source), torch.random.fork_rng([]):  # loading draws numbers, and a run must repeat
            # A long premise loses its start: for the logic channel, the latest steps matter most.
            self._tokenizer = AutoTokenizer.from_pretrained(source, truncation_side="left", **trust)
            model = AutoModelForSequenceClassification.from_pretrained(source, dtype=torch.float32, **trust)
        self._model = model.to(device or default_device()).eval()
        places = {str(label).lower(): place for place, label in model.config.id2label.items()}
        if not places.keys() >= set(_LABELS):
            raise InputError(f"{source} is no NLI model: its labels are not {', '.join(_LABELS)}")
        self._order = [places[label] for label in _LABELS]

    @torch.no_grad()
    def __call__(self, pairs: Sequence[Pair]) -> list[Inference]:
        if not pairs:
            return []
        encoded = self._tokenizer(*map(list, zip(*pairs, strict=True)), truncation=True, max_length=MAX_TOKENS)
        longest_first = sorted(range(len(pairs)), key=lambda index: -len(encoded["input_ids"][index]))
        found: dict[int, Inference] = {}
        while (done := len(found)) < len(pairs):
            batch = longest_first[done : done + BATCH_TOKENS // len(encoded["input_ids"][longest_first[done]])]
            rows = {key: [column[index] for index in batch] for key, column in encoded.items()}
            logits = self._model(**self._tokenizer.pad(rows, return_tensors="pt").to(self._model.device)).logits
            chances = logits.float().softmax(dim=-1)[:, self._order].tolist()
            found.update((index, Inference(*row)) for index, row in zip(batch, chances, strict=True))
        return [found[index] for index in range(len(pairs))]
