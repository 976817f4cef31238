"""A served model as a policy."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from silr_rl.agent.endpoint import Endpoint, content_of
from silr_rl.agent.episodes import Unanswered
from silr_rl.agent.prompts import Messages, Style, build_prompt, tool_schemas
from silr_rl.domains.protocol import Domain
from silr_rl.domains.shadow import Situation
from silr_rl.progress import log


@dataclass
class EndpointPolicy:
    endpoint: Endpoint
    model: str
    style: Style
    thinking: bool | None
    max_tokens: int
    temperature: float
    seed: int
    _warned: bool = False

    def __call__(self, domain: Domain[Any], situations: Sequence[Situation]) -> list[str | Unanswered]:
        choices = self.endpoint.complete([self._request(domain, situation) for situation in situations])
        return [choice if isinstance(choice, Unanswered) else self._text(choice) for choice in choices]

    def _request(self, domain: Domain[Any], situation: Situation) -> dict[str, Any]:
        request = {
            "model": self.model,
            "messages": _on_the_wire(build_prompt(domain, situation, self.style)),
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
        }
        if self.temperature:  # one seed for all would give a retry the answer that was just refused
            request["seed"] = zlib.crc32(json.dumps([self.seed, *situation.moment]).encode()) >> 1
        if self.style == "tools":
            request["tools"] = tool_schemas(domain)
        if self.thinking is not None:  # not in OpenAI's own protocol, so it is sent only when asked for
            request["extra_body"] = {"chat_template_kwargs": {"enable_thinking": self.thinking}}
        return request

    def _text(self, choice: Mapping[str, Any]) -> str:
        if choice.get("finish_reason") == "length" and not self._warned:
            self._warned = True
            log.warning("An answer was cut off at %d tokens. If many are invalid, raise --max-tokens.", self.max_tokens)
        calls = choice["message"].get("tool_calls")
        return self.endpoint.without_key(json.dumps(calls) if calls else content_of(choice))


def _on_the_wire(messages: Messages) -> Messages:
    """Chat templates take a call's arguments as an object, and the protocol as JSON text."""
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
    return messages
