"""A model behind an endpoint. An object is asked for by its JSON Schema."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from silr_rl.errors import Unanswered
from silr_rl.models.endpoint import Endpoint
from silr_rl.models.requests import Field, Request
from silr_rl.models.sources import Serving
from silr_rl.runtime.progress import log


class ServedModel:
    """`cut_off` counts the replies that ran out of tokens."""

    def __init__(self, url: str, serving: Serving) -> None:
        self._endpoint, self._takes_schemas, self.cut_off = Endpoint(url, serving), True, 0
        self.name = serving.model or self._endpoint.only_model()
        self.block_size = 4 * serving.concurrency

    def __call__(self, requests: Sequence[Request], **extra: Any) -> list[str | Unanswered]:
        """`extra` goes into each request's body. Tool calls come back as JSON text."""
        replies = self._ask(requests, self._takes_schemas, extra)
        refused = all(isinstance(r, Unanswered) and r.reason.startswith(("HTTP 400", "HTTP 422")) for r in replies)
        if refused and self._takes_schemas and any(request.fields for request in requests):
            replies = self._ask(requests, False, extra)
            if any(isinstance(reply, str) for reply in replies):
                self._takes_schemas = False
                log.warning("The endpoint refuses `response_format`, so only the prompt asks for JSON.")
        return replies

    def _ask(self, requests: Sequence[Request], schemas: bool, extra: Mapping[str, Any]) -> list[str | Unanswered]:
        choices = self._endpoint.complete([{"model": self.name, **_body(r, schemas), **extra} for r in requests])
        return [choice if isinstance(choice, Unanswered) else self._text(choice) for choice in choices]

    def _text(self, choice: Mapping[str, Any]) -> str:
        self.cut_off += choice.get("finish_reason") == "length"
        calls, content = choice["message"].get("tool_calls"), choice["message"].get("content") or ""
        if isinstance(content, list):
            content = "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
        return self._endpoint.without_key(json.dumps(calls) if calls else str(content))


def _body(request: Request, schemas: bool) -> dict[str, Any]:
    body: dict[str, Any] = {"messages": request.messages, "temperature": request.temperature}
    # A local model's limit is for each value; here the keys need room too.
    body["max_tokens"] = (request.max_tokens + 16) * len(request.fields) or request.max_tokens
    if request.temperature:
        body |= {"seed": request.seed, **({"top_p": request.top_p} if request.top_p else {})}
    if request.fields and schemas:
        properties = {field.name: _schema(field) for field in request.fields}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        named = {"name": "reply", "strict": True, "schema": {**schema, "additionalProperties": False}}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body


def _schema(field: Field) -> dict[str, Any]:
    kind = "integer" if field.options and isinstance(field.options[0], int) else "string"
    return {"type": kind, **({"enum": list(field.options)} if field.options else {})}
