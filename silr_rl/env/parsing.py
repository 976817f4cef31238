"""Between text and calls. A model's output is only ever matched against patterns, never evaluated."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from silr_rl.domains.protocol import Domain, Shorthand
from silr_rl.env.arguments import by_schema, reads_as_text
from silr_rl.env.envelopes import ONE_CALL, unwrap
from silr_rl.env.forms import BRACKETS, load_json, read_form
from silr_rl.verifier import Call, InvalidCall, dump_call, join_calls

MAX_TEXT_CHARS = 1_000_000
MAX_CALL_CHARS = 10_000

_SEPARATORS = ";, \t\r\n"
_WORD = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
# A typeset minus or a dash, where it is a number's sign or its exponent's.
_MINUS = re.compile(r"(?:(?<!\w)|(?<=\d[eE]))[\u2010-\u2013\u2212\ufe63\uff0d](?=\.?\d)")


def parse_call(text: str, domain: Domain[Any], joint: bool = False) -> Call:
    """Read one call in any of the formats that docs/models.md lists or, with `joint`, several as one.

    Raises InvalidCall, whose message never repeats the text.
    """
    return join_calls([by_schema(call, domain) for call in written_calls(text, domain.shorthands, joint)])


def written_calls(text: str, shorthands: Mapping[str, Shorthand], joint: bool) -> Iterator[Call]:
    """The calls in the text, with their arguments as written."""
    try:
        if len(text) > MAX_TEXT_CHARS or sum(map(len, bodies := unwrap(text))) > MAX_CALL_CHARS:
            raise InvalidCall(ONE_CALL)
        if len(bodies) > 1 and not joint:
            raise InvalidCall(ONE_CALL)
        for part in [part for body in bodies for part in _split(body)] if joint else bodies:
            yield read_form(part if part.isascii() else _MINUS.sub("-", part), shorthands)
    except InvalidCall as error:
        if joint and str(error) == ONE_CALL:
            raise InvalidCall("answer with one or more calls and nothing else") from None
        raise


def _split(text: str) -> list[str]:
    """The calls of a list, or of a row parted by semicolons, commas or lines. Anything else stays whole."""
    if not text.lstrip("[ \t\r\n").startswith("{"):
        bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        calls = [found[0] for found in BRACKETS.finditer(bare)]
        return calls if calls and not BRACKETS.sub("", bare).strip(_SEPARATORS) else [text]
    parts: list[str] = []
    while text:
        try:
            value = load_json(text[: (end := json.JSONDecoder().raw_decode(text)[1])])
            value = value.get("tool_calls", value) if isinstance(value, dict) and "name" not in value else value
            parts += map(json.dumps, value if isinstance(value, list) and value else [value])
        except (ValueError, RecursionError):
            raise InvalidCall(ONE_CALL) from None
        text = text[end:].lstrip(_SEPARATORS)
    return parts


def format_call(call: Call, shorthands: Mapping[str, Shorthand]) -> str:
    """The call under the first shorthand that fits it, or else as JSON. `parse_call` reads it back."""
    if len(parts := call.parts) > 1:
        texts = [format_call(part, shorthands) for part in parts]
        return json.dumps([*map(dump_call, parts)]) if any(text[0] == "{" for text in texts) else "; ".join(texts)
    for name, shorthand in shorthands.items():
        if shorthand.tool != call.name or any(call.arguments.get(k) != v for k, v in shorthand.fixed.items()):
            continue
        rest = {key: value for key, value in call.arguments.items() if key not in shorthand.fixed}
        order = shorthand.positional[: len(rest)]
        if set(order) == rest.keys() and all(map(_is_bare, rest.values())):
            return f"{name}({','.join(str(rest[key]).removesuffix('.0') for key in order)})"
    return json.dumps(dump_call(call))


def _is_bare(value: Any) -> bool:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return is_number or (isinstance(value, str) and bool(_WORD.fullmatch(value)) and reads_as_text(value))
