"""A local language model as a policy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.prompts import Style, default_max_tokens
from silr_rl.env.rules import Env
from silr_rl.models.decoding import Sampling
from silr_rl.models.prefix_tree import Encoded
from silr_rl.models.sources import ModelSource, template_options
from silr_rl.policies.base import Policy
from silr_rl.policies.chat import Chat
from silr_rl.policies.options import PolicyOptions
from silr_rl.runtime.progress import Progress

BATCH_SIZE = 32


class LocalPolicy(Policy):
    """Greedy at temperature 0. A greedy answer depends on the prompt alone, so each prompt is then asked once."""

    def __init__(self, source: ModelSource, options: PolicyOptions) -> None:
        self._source, self._options, own = source, options, source.settings
        self.joint, self.samples = bool(own.get("joint")), options.temperature > 0
        self._style: Style = options.style(own.get("prompt", "compact"))
        self._thinking = own.get("thinking") if options.thinking is None else options.thinking
        self._model = source.load(template_options({**own, "thinking": self._thinking}, self._style))
        self.digests = {"weights": digest} if (digest := source.digest) else {}
        self._chat = cache(self._make_chat)
        self.begin_block(0)

    def settings(self, env: Env) -> dict[str, Any]:
        chat, thinking = self._chat(env), self._model.options.get("enable_thinking")
        return replace(self._options, thinking=thinking).settings(chat.style, chat.max_tokens)

    def begin_block(self, number: int) -> None:
        self._generator = self._model.generator(self._options.seed + number * 0x9E3779B1)
        self._answers: dict[tuple[int, ...], str] = {}
        self._sampling: Sampling | None = None
        self._known: Encoded | None = None  # an episode's next prompt begins as its last one did

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        chat = self._chat(env)
        if self._sampling is None or self._sampling.max_tokens != chat.max_tokens:
            drafts = chat.drafts(situations[0].state)
            self._sampling = Sampling(chat.max_tokens, self._model.end_tokens, self._options.temperature, drafts=drafts)
        prompts = [tuple(ids) for ids in chat.encode(situations)]
        if self.samples:
            return self._answer(chat, prompts, self._sampling)
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._answers]
        self._answers.update(zip(new, self._answer(chat, new, self._sampling), strict=True))
        return [self._answers[prompt] for prompt in prompts]

    def _answer(self, chat: Chat, prompts: Sequence[Sequence[int]], sampling: Sampling) -> list[str]:
        texts, progress = list[str](), Progress("  prompts answered in this round:", len(prompts))
        for batch in (prompts[first : first + BATCH_SIZE] for first in range(0, len(prompts), BATCH_SIZE)):
            completions, self._known = self._model.sample(batch, sampling, self._generator, self._known)
            texts += chat.decode(completions)
            progress.update(len(texts))
        return texts

    def _make_chat(self, env: Env) -> Chat:
        own, mode = self._source.settings, (self._style, self._thinking, env.rules.joint)
        as_trained = mode == (own.get("prompt", "compact"), own.get("thinking"), self.joint)
        room = self._options.max_tokens or (as_trained and own.get("grpo", {}).get("max_completion_length"))
        return Chat(self._model, env, self._style, room or default_max_tokens(*mode))
