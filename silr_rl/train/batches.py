"""Proposals as the tensors that TRL's loss takes."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch


class Sample(NamedTuple):
    """The tokens of one proposal. `support` has those that each was drawn among, if not all; vLLM adds `log_probs`."""

    prompt: list[int]
    completion: list[int]
    log_probs: list[float | None] | None = None
    support: list[list[int]] | None = None


class Batch(NamedTuple):
    """This process's proposals with their advantages, and all processes' scores by group, and metrics."""

    samples: list[Any]
    advantages: list[float]
    scores: list[list[float]]
    metrics: dict[str, float]
    explores: bool  # whether the entropy bonus applies


def with_listed(batch: Batch, listed: Mapping[tuple[int, ...], Sequence[list[int]]], weight: float) -> Batch:
    """After the samples of each prompt come all its `listed` answers, as a bonus on their mean log-probability.

    An entropy bonus fades just as an answer dies out, and one strong enough to prevent that also pays for noise.
    """
    rows: list[tuple[Sample, float]] = []
    for prompt, pairs in groupby(zip(batch.samples, batch.advantages, strict=True), lambda pair: pair[0].prompt):
        drawn, answers = [*pairs], listed[tuple(prompt)]
        rows += drawn + [(Sample(prompt, answer), weight * len(drawn) / len(answers)) for answer in answers]
    return batch._replace(samples=[sample for sample, _ in rows], advantages=[advantage for _, advantage in rows])


def trl_metrics(batch: Batch, ends: Sequence[tuple[int, bool]], name: str, weight: float) -> dict[str, float]:
    """What TRL logs of a batch of its own. `ends` has each completion's length, and whether it was cut off."""
    scores, metrics = np.array(batch.scores), {"completions/clipped_ratio": fmean(cut for _, cut in ends)}
    for kind, lengths in {"": [n for n, _ in ends], "_terminated": [n for n, cut in ends if not cut] or [0]}.items():
        metrics |= {f"completions/{f.__name__}{kind}_length": float(f(lengths)) for f in (np.mean, np.min, np.max)}
    mean, spread = float(scores.mean()), float(scores.std(ddof=1))
    metrics |= {f"rewards/{name}/mean": mean, f"rewards/{name}/std": spread}
    tied = float(np.isclose(scores.std(axis=1, ddof=1), 0).mean())
    return metrics | {"reward": weight * mean, "reward_std": abs(weight) * spread, "frac_reward_zero_std": tied}


def loss_inputs(batch: Batch, parts: int, most: int, pad_token: int, multiple: int | None) -> dict[str, Any]:
    """Rows for `parts` micro-batches of one size, on every process the same: `most` is the most samples that any has.

    Episodes differ in length, so the gaps are filled with rows that have no completion and add nothing to the loss.
    """
    samples, size = batch.samples, math.ceil(most / parts)
    rows: list[tuple[Sample, float]] = []
    for part in np.array_split(np.arange(len(samples)), parts):
        rows += [(samples[place], batch.advantages[place]) for place in part]
        rows += [(Sample(samples[part[0]].prompt, []), 0.0)] * (size - len(part))

    def padded(lists: Sequence[Sequence[Any]], filler: Any, left: bool = False) -> torch.Tensor:
        return _table(lists, filler, left, multiple or 1)

    prompts, completions = [sample.prompt for sample, _ in rows], [sample.completion for sample, _ in rows]
    inputs = {
        "prompt_ids": padded(prompts, pad_token, left=True),
        "prompt_mask": padded([[1] * len(prompt) for prompt in prompts], 0, left=True),
        "completion_ids": padded(completions, pad_token),
        "completion_mask": padded([[1] * len(completion) for completion in completions], 0),
        "advantages": torch.tensor([advantage for _, advantage in rows]),
    }
    if samples[0].log_probs is not None:
        log_probs = [[math.nan if value is None else value for value in s.log_probs or ()] for s, _ in rows]
        inputs["sampling_per_token_logps"] = padded(log_probs, 0.0)
    if samples[0].support is not None:
        kinds: dict[tuple[int, ...], int] = {(): 0}  # the samples draw among few different sets of tokens
        places = [[kinds.setdefault(tuple(among), len(kinds)) for among in s.support or ()] for s, _ in rows]
        inputs["sampling_mask"] = _table(list(kinds), -1)[padded(places, 0)]
    return inputs


def _table(lists: Sequence[Sequence[Any]], filler: Any, left: bool = False, multiple: int = 1) -> torch.Tensor:
    """What TRL's `pad` gives, without a tensor for each row."""
    lengths = np.array([len(values) for values in lists])
    filled = np.arange(math.ceil(lengths.max() / multiple) * multiple) < lengths[:, None]
    table = np.full(filled.shape, filler, np.float32 if isinstance(filler, float) else np.int64)
    table[filled[:, ::-1] if left else filled] = np.fromiter(chain.from_iterable(lists), table.dtype)
    return torch.from_numpy(table)
