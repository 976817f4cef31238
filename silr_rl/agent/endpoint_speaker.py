"""A served model as a speaker. An object is asked for by its JSON Schema."""

from collections.abc import Sequence
from typing import Any

from silr_rl.agent.endpoint import Endpoint, content_of
from silr_rl.agent.episodes import Unanswered
from silr_rl.agent.speakers import Field, Request
from silr_rl.progress import log


class EndpointSpeaker:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint, self._model, self._takes_schemas = endpoint, model, True

    def __call__(self, requests: Sequence[Request]) -> list[str | Unanswered]:
        replies = self._ask(requests, self._takes_schemas)
        refused = all(isinstance(r, Unanswered) and r.reason.startswith(("HTTP 400", "HTTP 422")) for r in replies)
        if refused and self._takes_schemas and any(request.fields for request in requests):
            replies = self._ask(requests, schemas=False)
            if any(isinstance(reply, str) for reply in replies):
                self._takes_schemas = False
                log.warning("The endpoint refuses `response_format`, so only the prompt asks for JSON.")
        return replies

    def _ask(self, requests: Sequence[Request], schemas: bool) -> list[str | Unanswered]:
        choices = self._endpoint.complete([self._on_the_wire(request, schemas) for request in requests])
        return [c if isinstance(c, Unanswered) else self._endpoint.without_key(content_of(c)) for c in choices]

    def _on_the_wire(self, request: Request, schemas: bool) -> dict[str, Any]:
        body: dict[str, Any] = {"model": self._model, "messages": request.messages, "temperature": request.temperature}
        # A local model's limit is for each value; here the keys need room too.
        body["max_tokens"] = (request.max_tokens + 16) * len(request.fields) or request.max_tokens
        if request.temperature:
            body |= {"top_p": request.top_p, "seed": request.seed}
        if request.fields and schemas:
            properties = {field.name: _schema(field) for field in request.fields}
            schema = {"type": "object", "properties": properties, "required": list(properties)}
            named = {"name": "reply", "strict": True, "schema": {**schema, "additionalProperties": False}}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body


def _schema(field: Field) -> dict[str, Any]:
    kind = "integer" if field.options and isinstance(field.options[0], int) else "string"
    return {"type": kind, **({"enum": list(field.options)} if field.options else {})}
