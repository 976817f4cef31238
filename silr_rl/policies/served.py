"""A served model as a policy."""

import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from silr_rl.domains.situations import Situation
from silr_rl.env.prompts import NATIVE, tool_schemas
from silr_rl.env.rules import Env
from silr_rl.errors import Unanswered
from silr_rl.models.requests import Request
from silr_rl.models.served import ServedModel
from silr_rl.models.sources import locate_model
from silr_rl.policies.base import Policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.runtime.progress import log
from silr_rl.store.runs import POLICY_SETTINGS

MAX_TOKENS = 1024


class ServedPolicy(Policy):
    """If the model's name at the server is also an export's folder here, it is prompted as its run prompted it."""

    def __init__(self, url: str, options: PolicyOptions) -> None:
        name = options.serving.model
        trained = locate_model(name).settings if name and os.path.isfile(os.path.join(name, POLICY_SETTINGS)) else {}
        thinking = trained.get("thinking") if options.thinking is None else options.thinking
        self._options, self._style = replace(options, thinking=thinking), options.style(trained.get("prompt", "tools"))
        as_trained = (self._style, thinking) == (trained.get("prompt"), trained.get("thinking"))
        self._max_tokens = options.max_tokens or (as_trained and trained["grpo"]["max_completion_length"]) or MAX_TOKENS
        self.joint, self.trained_as = bool(trained.get("joint")), trained
        self._model = ServedModel(url, options.serving, thinking)
        self.block_size, self.samples = max(self.block_size, self._model.block_size), options.temperature > 0

    def settings(self, env: Env) -> dict[str, Any]:
        return {"model": self._model.name, **self._options.settings(self._style, self._max_tokens)}

    def __call__(self, env: Env, situations: Sequence[Situation]) -> list[str | Unanswered]:
        offered = situations if self._style in NATIVE else ()
        extras = [
            {"tools": tool_schemas(each.domain, self._style), "parallel_tool_calls": env.rules.joint}
            for each in offered
        ]
        warned = self._model.cut_off
        texts = self._model([self._request(env, situation) for situation in situations], extras)
        if self._model.cut_off and not warned:
            log.warning(
                "An answer was cut off at %d tokens. If many are invalid, raise --max-tokens.", self._max_tokens
            )
        return texts

    def _request(self, env: Env, situation: Situation) -> Request:
        messages = env.prompt(situation, self._style)
        # Chat templates take a call's arguments as an object, and the protocol as JSON text.
        for call in (call for message in messages for call in message.get("tool_calls", ())):
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        # One seed for all would give a retry the answer that was just refused.
        seed = zlib.crc32(json.dumps([self._options.seed, *situation.seed]).encode()) >> 1
        return Request(messages, self._max_tokens, temperature=self._options.temperature, top_p=None, seed=seed)
