"""Between text and calls. A model's output is only ever matched against patterns, never evaluated."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from silr_rl.domains.protocol import Shorthand
from silr_rl.verifier import Call, InvalidCall

MAX_CALL_CHARS = 10_000

_NOT_A_CALL = "answer with exactly one call and nothing else"
_CALL = re.compile(r"(\w+)\s*\(([^()]*)\)", re.ASCII)
_ARGUMENT = re.compile(r"""(?:(\w+)\s*=\s*)?("[^"]*"|'[^']*'|[\w.+-]+)""", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def parse_call(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    """Read `wind(12)`, `set_power(device=4, p_mw=12)` or `{"name": ..., "arguments": {...}}`.

    The text must be one call and nothing else. Raises InvalidCall, whose message never repeats the text.
    """
    if len(text) > MAX_CALL_CHARS:
        raise InvalidCall(_NOT_A_CALL)
    text = text.strip()
    call = _parse_json(text) if text.startswith("{") else _parse_brackets(text, shorthands)
    for value in call.arguments.values():
        if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
            raise InvalidCall("each argument must be a finite number or a word")
    return call


def format_call(call: Call, shorthands: Mapping[str, Shorthand]) -> str:
    """The call under the first shorthand that fits it, or else as JSON. `parse_call` reads it back."""
    for name, shorthand in shorthands.items():
        if shorthand.tool != call.name or any(call.arguments.get(k) != v for k, v in shorthand.fixed.items()):
            continue
        rest = {key: value for key, value in call.arguments.items() if key not in shorthand.fixed}
        order = shorthand.positional[: len(rest)]
        if set(order) == rest.keys() and all(type(value) in (int, float) for value in rest.values()):
            return f"{name}({','.join(repr(rest[key]).removesuffix('.0') for key in order)})"
    return json.dumps({"name": call.name, "arguments": dict(call.arguments)})


def _parse_brackets(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    match = _CALL.fullmatch(text)
    if not match:
        raise InvalidCall(_NOT_A_CALL)
    shorthand = shorthands.get(match[1].lower())
    if shorthand is None:
        raise InvalidCall("there is no such tool")
    arguments = dict(shorthand.fixed)
    positional = iter(shorthand.positional)
    for part in match[2].split(",") if match[2].strip() else ():
        argument = _ARGUMENT.fullmatch(part.strip())
        name = argument and (argument[1] or next(positional, None))
        if not argument or not name or name in arguments:
            raise InvalidCall("the arguments are malformed")
        arguments[name] = _number(argument[2]) if _NUMBER.fullmatch(argument[2]) else argument[2].strip("\"'")
    return Call(shorthand.tool, arguments)


def _parse_json(text: str) -> Call:
    try:
        value = json.loads(text, parse_int=_number, object_pairs_hook=_object)
    except (ValueError, RecursionError):
        raise InvalidCall(_NOT_A_CALL) from None
    if not isinstance(value.get("name"), str) or not isinstance(value.get("arguments"), dict):
        raise InvalidCall('a JSON call needs a text as "name" and an object as "arguments"')
    return Call(value["name"], value["arguments"])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise InvalidCall("a key appears twice")
    return mapping


def _number(text: str) -> float:
    # By way of float, so that a thousand digits become infinity and are refused as such.
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
