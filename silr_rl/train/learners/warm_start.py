"""The warm start: supervised steps on a teacher's calls or, to teach the syntax alone, on random legal calls."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from transformers import get_constant_schedule, get_wsd_schedule

from silr_rl.domains.situations import Situation
from silr_rl.env.prompts import BRIEFINGS
from silr_rl.models.prefix_tree import without_cudnn_attention
from silr_rl.policies.base import Policy
from silr_rl.policies.baselines import random_call
from silr_rl.policies.chat import Chat
from silr_rl.runtime.progress import Progress, log
from silr_rl.train.learners.drills import drill_lessons
from silr_rl.train.learners.model_settings import Drills, ModelSettings, WarmStart
from silr_rl.train.learners.muon import muon
from silr_rl.train.learners.teacher import Lesson, Teacher
from silr_rl.verifier import Call

# In parts, each with a pass of its own, since attention costs the square of a pass's tokens.
_Batch = Sequence[Sequence[Lesson]]


def warm_start(
    chat: Chat, starts: Sequence[Situation], model: ModelSettings, seed: int, teacher: Teacher | None
) -> None:
    """Train the model's adapter in place. A teacher's calls are noisy, so with them the learning rate falls to 0."""
    settings = model.warm_start
    log.info("Warm start: %d steps on %s", settings.steps, "the teacher's calls" if teacher else "random legal calls")
    rng, steps = random.Random(seed), settings.steps
    if teacher:
        lessons, size = _shuffled(teacher(steps * settings.states), rng), settings.states
    else:
        lessons, size = _at_random(chat, starts, settings, rng), settings.states * settings.calls_per_state
    batches = [[[*islice(lessons, size)]] for _ in range(steps)]
    _imitate("warm start", chat, batches, model, settings.learning_rate, decays=bool(teacher))


def drill(
    chat: Chat, policy: Policy, starts: Sequence[Situation], model: ModelSettings, drills: Drills, seed: int
) -> None:
    """`policy` plays the model. All its answers are gathered before the first step changes it."""
    log.info("Drills: %d steps on orders and notes", drills.steps)
    by_state = iter(drill_lessons(policy, starts, drills.steps * drills.states, drills.texts, seed))
    batches = [[*islice(by_state, drills.states)] for _ in range(drills.steps)]
    _imitate("drills", chat, batches, model, drills.learning_rate, decays=True)


def _imitate(
    label: str, chat: Chat, batches: Sequence[_Batch], model: ModelSettings, rate: float, *, decays: bool
) -> None:
    weights, steps = [weight for weight in chat.model.network.parameters() if weight.requires_grad], len(batches)
    kind, options = muon(rate) if model.optimizer else (torch.optim.AdamW, {"lr": rate, "weight_decay": 0.0})
    optimizer = kind(weights, **options)
    if decays:
        schedule = get_wsd_schedule(optimizer, min(5, steps // 4), steps // 2, steps, decay_type="linear")
    else:
        schedule = get_constant_schedule(optimizer)
    progress, losses = Progress(label, steps), list[float]()
    for step, batch in enumerate(batches):
        loss = sum(_backward(chat, part, 1 / len(batch)) for part in batch)
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses = [*losses[-9:], loss]
        progress.update(step + 1, f"loss {sum(losses) / len(losses):.3f}")


def _backward(chat: Chat, lessons: Sequence[Lesson], share: float) -> float:
    completions = [chat.answer(call, here.domain, forbidden) for here, call, forbidden in lessons]
    loss = -share * chat.model.score(chat.encode([each.situation for each in lessons]), completions).log_probs.mean()
    loss.backward()
    return loss.item()


def _shuffled(lessons: Sequence[Lesson], rng: random.Random) -> Iterator[Lesson]:
    while True:
        yield from rng.sample(lessons, len(lessons))


def _at_random(chat: Chat, starts: Sequence[Situation], settings: WarmStart, rng: random.Random) -> Iterator[Lesson]:
    def draw(here: Situation) -> Call:
        if chat.style in BRIEFINGS:
            return rng.choice(here.domain.briefing(here.state).moves)
        return random_call(here, rng, joint=chat.env.rules.joint)

    while True:
        for here in rng.choices(starts, k=settings.states):
            yield from (Lesson(here, draw(here)) for _ in range(settings.calls_per_state))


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
