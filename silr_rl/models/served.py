"""A model behind an endpoint. An object is asked for by its JSON Schema."""

import json
from collections.abc import Mapping, Sequence, Set
from typing import Any

from silr_rl.errors import InputError, Unanswered
from silr_rl.models.endpoint import Choice, Endpoint, is_refusal
from silr_rl.models.requests import Request
from silr_rl.models.sources import Serving
from silr_rl.runtime.progress import log

# What may be left out of a request if a server refuses it, and what is then lost.
_OPTIONAL = {
    "chat_template_kwargs": "",
    "reasoning_effort": "the model may think all the same",
    "parallel_tool_calls": "",
    "response_format": "only the prompt asks for JSON",
}


class ServedModel:
    """`cut_off` counts the replies that ran out of tokens. `thinking` is left to the server if it is None.

    A `consulted` model's reply is kept for good, so one that is all thinking counts as none. It may also be asked at
    the only temperature that it takes, where a policy's figures would be reported under a wrong one.
    """

    def __init__(self, url: str, serving: Serving, thinking: bool | None = None, *, consulted: bool = False) -> None:
        self._endpoint, self._thinking, self._consulted, self.cut_off = Endpoint(url, serving), thinking, consulted, 0
        self._optional = _OPTIONAL | (
            dict.fromkeys(("temperature", "top_p"), "the server's own applies") if consulted else {}
        )
        self._refused, self._tried = frozenset[str](), set[str]()
        self.name = serving.model or self._endpoint.only_model()
        self.block_size = 4 * serving.concurrency

    def __call__(self, requests: Sequence[Request], extras: Sequence[Mapping[str, Any]] = ()) -> list[str | Unanswered]:
        """`extras` has further keys for each request's body. Tool calls come back as JSON text."""
        pairs = zip(requests, extras or [{}] * len(requests), strict=True)
        bodies = [{**_body(request), **_thinking(self._thinking), **extra} for request, extra in pairs]
        untried = bodies[0].keys() - self._tried if bodies else set()
        choices = self._ask(bodies, self._refused, expect_refusals=bool(untried))
        refused = [choice for choice in choices if isinstance(choice, Unanswered) and is_refusal(choice)]
        if refused or not all(isinstance(choice, Unanswered) for choice in choices):
            self._tried |= untried
        # A key that the server does not take fails every request that has it.
        if untried and len(refused) == len(bodies) and (answer := self._negotiate(bodies[0], choices[0])):
            choices = [answer, *self._ask(bodies[1:], self._refused)]
        return [choice if isinstance(choice, Unanswered) else self._text(choice) for choice in choices]

    def _negotiate(self, body: Mapping[str, Any], choice: Choice) -> Choice | None:
        """Servers differ in the keys that they take. Give up those that this one names, until it answers."""
        refused = self._refused
        while isinstance(choice, Unanswered):
            if "temperature" in choice.reason and "support" in choice.reason and not self._consulted:
                raise InputError(f"the endpoint answered {choice.reason}; try --temperature 1")
            left = [key for key in (*self._optional, "max_tokens") if key in body and key not in refused]
            blamed = [key for key in left if key in choice.reason] or [key for key in left if key in _OPTIONAL][-1:]
            if "max_tokens" in blamed and "support" not in choice.reason.lower():
                return None  # it is too large, and under its other name some servers would ignore it
            if not (blamed and is_refusal(choice)):
                return None
            [choice] = self._ask([body], refused := refused | {*blamed})
        for key in sorted(refused - self._refused):
            if lost := self._optional.get(key):
                log.warning("The endpoint refuses `%s`, so %s.", key, lost)
        self._refused = refused
        return choice

    def _ask(
        self, bodies: Sequence[Mapping[str, Any]], refused: Set[str], expect_refusals: bool = False
    ) -> list[Choice]:
        def request(body: Mapping[str, Any]) -> dict[str, Any]:
            kept = {key: value for key, value in body.items() if key not in refused}
            kept |= {"max_completion_tokens": body["max_tokens"]} if "max_tokens" in refused else {}
            return {"model": self.name, "messages": kept.pop("messages"), "extra_body": kept}

        return self._endpoint.complete([*map(request, bodies)], expect_refusals) if bodies else []

    def _text(self, choice: Mapping[str, Any]) -> str | Unanswered:
        self.cut_off += choice.get("finish_reason") == "length"
        calls, content = choice["message"].get("tool_calls"), choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
        if self._consulted and choice.get("finish_reason") == "length" and not str(content).strip():
            return Unanswered("the model spent all of its tokens on thinking; turn that off at the server")
        return self._endpoint.without_key(json.dumps(calls) if calls else str(content))


def _thinking(thinking: bool | None) -> dict[str, Any]:
    """vLLM and llama.cpp read the first key; Ollama and OpenAI the second."""
    keys = {"chat_template_kwargs": {"enable_thinking": thinking}}
    return {} if thinking is None else keys if thinking else {**keys, "reasoning_effort": "none"}


def _body(request: Request) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": request.messages, "temperature": request.temperature}
    body["max_tokens"] = request.reply_tokens
    if request.temperature:
        body |= {"seed": request.seed, **({"top_p": request.top_p} if request.top_p else {})}
    if request.fields:
        named = {"name": "reply", "strict": True, "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body
