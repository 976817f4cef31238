"""A warm start that teaches syntax only: the targets are legal calls drawn at random, never a verdict or a plan."""

import random
from collections.abc import Sequence
from typing import Any

import torch

from silr_rl.agent.chat import Chat
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.eval.baselines import random_call
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing
from silr_rl.progress import Progress
from silr_rl.train.config import WarmStart


def warm_start(
    model: Any, chat: Chat, domain: Domain[Any], starts: Sequence[Situation], settings: WarmStart, seed: int
) -> None:
    """Train the model's adapter in place."""
    rng, sharing = random.Random(seed), Sharing(model)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=settings.learning_rate, weight_decay=0.0)
    progress = Progress("warm start", settings.steps)
    for step in range(settings.steps):
        batch = rng.choices(starts, k=settings.states)
        encoded = chat.encode([chat.messages(domain, start) for start in batch])
        prompts, completions = [], []
        for start, prompt in zip(batch, encoded, strict=True):
            for _ in range(settings.calls_per_state):
                prompts.append(prompt)
                completions.append(chat.answer(domain, random_call(domain, start.state, rng)))
        shared = sharing.allows(max(map(len, prompts)) + max(map(len, completions)))
        loss = -(score_shared if shared else score_unshared)(model, prompts, completions).log_probs.mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        progress.update(step + 1, f"loss {loss.item():.2f}")
