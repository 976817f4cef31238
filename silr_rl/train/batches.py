"""Proposals as the tensors that TRL's loss takes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from trl.trainer.utils import pad

from silr_rl.train.episodes import Sample


def turn_batch(
    samples: Sequence[Sample], advantages: Sequence[float], parts: int, most: int, pad_token: int
) -> dict[str, Any]:
    """Rows for `parts` micro-batches of one size, on every process the same: `most` is the most samples that any has.

    Episodes differ in length, so the gaps are filled with rows that have no completion and add nothing to the loss.
    """
    size = math.ceil(most / parts)
    rows: list[tuple[Sample, float]] = []
    for part in np.array_split(np.arange(len(samples)), parts):
        rows += [(samples[place], advantages[place]) for place in part]
        rows += [(Sample(samples[part[0]].prompt, []), 0.0)] * (size - len(part))

    def padded(lists: Sequence[Sequence[Any]], filler: Any, side: str = "right") -> Any:
        kind = torch.float32 if isinstance(filler, float) else torch.long
        return pad([torch.tensor(values, dtype=kind) for values in lists], filler, side)

    prompts, completions = [sample.prompt for sample, _ in rows], [sample.completion for sample, _ in rows]
    batch = {
        "prompt_ids": padded(prompts, pad_token, "left"),
        "prompt_mask": padded([[1] * len(prompt) for prompt in prompts], 0, "left"),
        "completion_ids": padded(completions, pad_token),
        "completion_mask": padded([[1] * len(completion) for completion in completions], 0),
        "advantages": torch.tensor([advantage for _, advantage in rows]),
    }
    if samples[0].log_probs is not None:
        log_probs = [[math.nan if value is None else value for value in s.log_probs or ()] for s, _ in rows]
        batch["sampling_per_token_logps"] = padded(log_probs, 0.0)
    if samples[0].support is not None:
        batch["sampling_mask"] = pad([padded(sample.support or [[-1]], -1) for sample, _ in rows], -1)
    return batch
