"""A local language model as a policy."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.env.prompts import Style, default_max_tokens
from silr_rl.env.rules import Env
from silr_rl.models.decoding import Sampling
from silr_rl.models.local import LocalModel
from silr_rl.models.prefix_tree import Encoded
from silr_rl.models.sources import ModelSource, template_options
from silr_rl.models.tailoring import is_tailored
from silr_rl.policies.base import Policy
from silr_rl.policies.chat import Chat
from silr_rl.policies.options import PolicyOptions
from silr_rl.policies.tailored import require_readable
from silr_rl.runtime.progress import Progress

BATCH_SIZE = 32

# A prompt's tokens, and what tells its legal calls from others.
_Ask = tuple[tuple[int, ...], int]


class LocalPolicy(Policy):
    """Greedy at temperature 0. A greedy answer depends on the prompt alone, so each prompt is then asked once."""

    def __init__(self, source: ModelSource, options: PolicyOptions, loaded: LocalModel | None = None) -> None:
        self._options, self.trained_as = options, (trained := source.settings)
        self.joint, self.samples = bool(trained.get("joint")), options.temperature > 0
        self._style: Style = options.style(trained.get("prompt", "compact"))
        self._thinking = trained.get("thinking") if options.thinking is None else options.thinking
        self._model = loaded or source.load(template_options({**trained, "thinking": self._thinking}, self._style))
        self.digests = {"weights": digest} if (digest := source.digest) else {}
        self._constrained = bool(trained.get("constrained")) if options.constrained is None else options.constrained
        self._chat = cache(self._make_chat)
        self.begin_block(0)

    def settings(self, env: Env) -> dict[str, Any]:
        chat, thinking = self._chat(env), self._model.options.get("enable_thinking")
        settings = replace(self._options, thinking=thinking).settings(chat.style, chat.max_tokens)
        return {**settings, "constrained": self._constrained}

    def begin_block(self, number: int) -> None:
        self._generator = self._model.generator(self._options.seed + number * 0x9E3779B1)
        self._answers: dict[_Ask, str] = {}
        self._sampling: Sampling | None = None
        self._known: Encoded | None = None  # an episode's next prompt begins as its last one did
        self._fitting: set[Domain[Any]] = set()

    def check(self, env: Env, starts: Sequence[Situation]) -> None:
        model, unchecked = self._model, [here for here in starts if here.domain not in self._fitting]
        if unchecked and is_tailored(model.tokenizer):
            policy = f"{self.name}, with `prompt: readings`,"
            require_readable(model.network, model.tokenizer, unchecked, policy=policy)
            self._fitting.update(here.domain for here in unchecked)

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str]:
        chat = self._chat(env)
        self.check(env, situations)
        if self._sampling is None or self._sampling.max_tokens != chat.max_tokens:
            drafts = chat.drafts(situations)
            self._sampling = Sampling(chat.max_tokens, self._model.end_tokens, self._options.temperature, drafts=drafts)
        legal = chat.legal(situations)
        asks = [(tuple(ids), id(legal[n]) if legal else 0) for n, ids in enumerate(chat.encode(situations))]
        unanswered = {ask: n for n, ask in enumerate(asks) if ask not in self._answers}
        new = [*range(len(asks))] if self.samples else [*unanswered.values()]
        texts, progress = list[str](), Progress("  prompts answered in this round:", len(new))
        for batch in (new[first : first + BATCH_SIZE] for first in range(0, len(new), BATCH_SIZE)):
            sampling = replace(self._sampling, legal=legal and [legal[n] for n in batch])
            prompts = [asks[n][0] for n in batch]
            completions, self._known = self._model.sample(prompts, sampling, self._generator, self._known)
            texts += chat.decode(completions)
            progress.update(len(texts))
        if self.samples:
            return texts
        self._answers.update(zip((asks[n] for n in new), texts, strict=True))
        return [self._answers[ask] for ask in asks]

    def _make_chat(self, env: Env) -> Chat:
        trained, mode = self.trained_as, (self._style, self._thinking, env.rules.joint)
        as_trained = mode == (trained.get("prompt", "compact"), trained.get("thinking"), self.joint)
        room = self._options.max_tokens or (as_trained and trained.get("grpo", {}).get("max_completion_length"))
        return Chat(self._model, env, self._style, room or default_max_tokens(*mode), self._constrained)
