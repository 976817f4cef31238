"""Asking a model for text, or for a JSON object, whether it is local or served."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_REPLY_CHARS = 100_000

Messages = list[dict[str, Any]]


class Field(NamedTuple):
    """A key of the wanted object. `values` is a JSON Schema, or the texts to choose from; by default any text."""

    name: str
    values: Mapping[str, Any] | tuple[str, ...] = ()

    @property
    def schema(self) -> Mapping[str, Any]:
        if isinstance(self.values, Mapping):
            return self.values
        return {"type": "string", **({"enum": list(self.values)} if self.values else {})}


def object_schema(fields: Sequence[Field]) -> dict[str, Any]:
    """Closed, and with every key required, as OpenAI's strict mode wants it."""
    properties = {field.name: field.schema for field in fields}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@dataclass(frozen=True)
class Request:
    """With `fields`, the reply should be a JSON object of them. Without `top_p`, a server uses its own."""

    messages: Messages
    max_tokens: int
    fields: tuple[Field, ...] = ()
    temperature: float = 0.0
    top_p: float | None = 1.0
    seed: int = 0

    @property
    def schema(self) -> dict[str, Any]:
        return object_schema(self.fields)

    @property
    def options(self) -> tuple[str, ...]:
        """If all that is asked is to choose one of them."""
        return self.fields[0].values if len(self.fields) == 1 and isinstance(self.fields[0].values, tuple) else ()

    @property
    def reply_tokens(self) -> int:
        """`max_tokens` is for the values, and the keys need room too."""
        return self.max_tokens + 16 * len(self.fields)


def chat(system: str, *turns: str) -> Messages:
    """The turns alternate between the user and the assistant, so that all but the last are examples."""
    roles = ("user", "assistant")
    return [{"role": "system", "content": system}, *({"role": roles[n % 2], "content": t} for n, t in enumerate(turns))]


def with_turns(messages: Messages, said: str, *more: str) -> Messages:
    """The chat with what the model has said, and any turns after that. Some servers refuse an empty turn."""
    said, roles = without_thoughts(said).encode(errors="replace").decode().strip() or "...", ("assistant", "user")
    return [*messages, *({"role": roles[n % 2], "content": turn} for n, turn in enumerate((said, *more)))]


def without_thoughts(text: str) -> str:
    return text.rpartition("</think>")[2]


def read_object(text: str) -> dict[str, Any]:
    """The first JSON object in a reply, whatever stands around it; empty if there is none."""
    text, decoder = without_thoughts(text)[:MAX_REPLY_CHARS], json.JSONDecoder(parse_constant=str)
    for _, opening in zip(range(20), re.finditer(r"\{", text), strict=False):
        try:
            found: dict[str, Any] = decoder.raw_decode(text, opening.start())[0]
        except (ValueError, RecursionError):
            continue
        return {key.strip().lower(): value for key, value in found.items()}
    return {}
