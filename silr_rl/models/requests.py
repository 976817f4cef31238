"""Asking a model for text, or for a flat JSON object, whether it is local or served."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

MAX_REPLY_CHARS = 100_000

Messages = list[dict[str, Any]]


class Field(NamedTuple):
    """A key of the wanted object. Its value is one of the `options` if there are any, and otherwise a line of text."""

    name: str
    options: tuple[int | str, ...] = ()


@dataclass(frozen=True)
class Request:
    """With `fields`, the reply should be a JSON object of them. Without `top_p`, a server uses its own."""

    messages: Messages
    max_tokens: int
    fields: tuple[Field, ...] = ()
    temperature: float = 0.0
    top_p: float | None = 1.0
    seed: int = 0


def chat(system: str, *turns: str) -> Messages:
    """The turns alternate between the user and the assistant, so that all but the last are examples."""
    roles = ("user", "assistant")
    return [{"role": "system", "content": system}, *({"role": roles[n % 2], "content": t} for n, t in enumerate(turns))]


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
