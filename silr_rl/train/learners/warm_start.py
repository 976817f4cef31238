"""A warm start that teaches syntax only: the targets are legal calls drawn at random, never a verdict or a plan."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from silr_rl.domains.situations import Situation
from silr_rl.models.prefix_tree import without_cudnn_attention
from silr_rl.policies.baselines import random_call
from silr_rl.policies.chat import Chat
from silr_rl.runtime.progress import Progress, log
from silr_rl.train.learners.model_settings import WarmStart


def warm_start(chat: Chat, starts: Sequence[Situation], settings: WarmStart, seed: int) -> None:
    """Train the model's adapter in place."""
    log.info("Warm start: %d steps on random legal calls", settings.steps)
    rng, progress = random.Random(seed), Progress("warm start", settings.steps)
    weights = [weight for weight in chat.model.network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=settings.learning_rate, weight_decay=0.0)
    for step in range(settings.steps):
        batch = [start for start in rng.choices(starts, k=settings.states) for _ in range(settings.calls_per_state)]
        completions = [
            chat.answer(random_call(start, rng, joint=chat.env.rules.joint), start.domain) for start in batch
        ]
        loss = -chat.model.score(chat.encode(batch), completions).log_probs.mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        progress.update(step + 1, f"loss {loss.item():.2f}")


@contextmanager
def checkpointing(model: Any, args: Any) -> Iterator[None]:
    """The trainer turns activation checkpointing on only once it trains."""
    if not args.activation_checkpointing:
        yield
        return
    options = dict(args.activation_checkpointing_kwargs or {})
    layers = {key: options.pop(key) for key in ("every_n_layers", "offload") if key in options}
    model.train().activation_checkpointing_enable(activation_checkpointing_kwargs=options or None, **layers)
    with without_cudnn_attention():
        yield
    model.activation_checkpointing_disable()
