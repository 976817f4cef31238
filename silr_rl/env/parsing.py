"""Between text and calls. A model's output is only ever matched against patterns, never evaluated."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from silr_rl.domains.protocol import Shorthand
from silr_rl.env.envelopes import ONE_CALL, unwrap
from silr_rl.verifier import Call, InvalidCall, dump_call, join_calls

MAX_TEXT_CHARS = 1_000_000
MAX_CALL_CHARS = 10_000

_MALFORMED = "the arguments are malformed"
_SEPARATORS = ";, \t\r\n"
_CALL = re.compile(r"\b(\w+)\s*\(([^()]*)\)", re.ASCII)
_WRAPPED_CALL = re.compile(r"\[(\s*\w+\s*\(.*)\]|print\((.*\(.*)\)", re.ASCII | re.DOTALL)
_ARGUMENT = re.compile(r"""(?:(\w+)\s*=\s*)?("[^"]*"|'[^']*'|[\w.+-]+)""", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_WORD = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_FUNCTION_TAG = re.compile(r"<function=(\w+)>(.*)</function>", re.ASCII | re.DOTALL)
_PARAMETER_TAG = re.compile(r"<parameter=(\w+)>([^<]*)</parameter>", re.ASCII)
_GEMMA_CALL = re.compile(r"call:(\w+)\{([^{}]*)\}", re.ASCII)
_GEMMA_QUOTE = re.compile(r'<\|"\|>|<escape>')


def parse_call(text: str, shorthands: Mapping[str, Shorthand], joint: bool = False) -> Call:
    """Read one call in any of the formats that docs/models.md lists or, with `joint`, several as one.

    Raises InvalidCall, whose message never repeats the text.
    """
    try:
        if len(text) > MAX_TEXT_CHARS or sum(map(len, bodies := unwrap(text))) > MAX_CALL_CHARS:
            raise InvalidCall(ONE_CALL)
        if len(bodies) > 1 and not joint:
            raise InvalidCall(ONE_CALL)
        parts = [part for body in bodies for part in _split(body)] if joint else bodies
        return join_calls([_parse_one(part, shorthands) for part in parts])
    except InvalidCall as error:
        if joint and str(error) == ONE_CALL:
            raise InvalidCall("answer with one or more calls and nothing else") from None
        raise


def _split(text: str) -> list[str]:
    """The calls of a list, or of a row parted by semicolons, commas or lines. Anything else stays whole."""
    if not text.lstrip("[ \t\r\n").startswith("{"):
        bare = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        calls = [found[0] for found in _CALL.finditer(bare)]
        return calls if calls and not _CALL.sub("", bare).strip(_SEPARATORS) else [text]
    parts: list[str] = []
    while text:
        try:
            value = _load_json(text[: (end := json.JSONDecoder().raw_decode(text)[1])])
            value = value.get("tool_calls", value) if isinstance(value, dict) and "name" not in value else value
            parts += map(json.dumps, value if isinstance(value, list) and value else [value])
        except (ValueError, RecursionError):
            raise InvalidCall(ONE_CALL) from None
        text = text[end:].lstrip(_SEPARATORS)
    return parts


def _parse_one(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    if wrapped := _WRAPPED_CALL.fullmatch(text):
        call = _parse_brackets((wrapped[1] or wrapped[2]).strip(), shorthands)
    elif text.startswith(("{", "[")):
        call = _from_json(_load_json(text))
    elif tagged := _FUNCTION_TAG.fullmatch(text):
        call = Call(tagged[1], _tagged_arguments(tagged[2].strip()))
    elif gemma := _GEMMA_CALL.fullmatch(text):
        parts = [part.partition(":") for part in _GEMMA_QUOTE.sub("", gemma[2]).split(",") if part.strip()]
        call = Call(gemma[1], _object((key.strip(), _scalar(value)) for key, _, value in parts))
    else:
        call = _parse_brackets(text, shorthands)
    for value in call.arguments.values():
        if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
            raise InvalidCall("each argument must be a finite number or a word")
    return call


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
    return is_number or (isinstance(value, str) and bool(_WORD.fullmatch(value)))


def _parse_brackets(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    match = _CALL.fullmatch(text)
    if not match:
        raise InvalidCall(ONE_CALL)
    shorthand = shorthands.get(match[1].lower())
    if shorthand is None:
        raise InvalidCall("there is no such tool")
    arguments = dict(shorthand.fixed)
    positional = iter(shorthand.positional)
    for part in match[2].split(",") if match[2].strip() else ():
        argument = _ARGUMENT.fullmatch(part.strip())
        name = argument and (argument[1] or next(positional, None))
        if not argument or not name or name in arguments:
            raise InvalidCall(_MALFORMED)
        arguments[name] = _scalar(argument[2])
    return Call(shorthand.tool, arguments)


def _from_json(value: Any) -> Call:
    """OpenAI nests a call in a message and a list, and gives its arguments as JSON text. Llama says `parameters`."""
    if isinstance(value, dict) and "name" not in value:
        value = value.get("tool_calls", value)
    if isinstance(value, list):
        if len(value) != 1:
            raise InvalidCall(ONE_CALL)
        [value] = value
    if isinstance(value, dict) and "name" not in value:
        value = value.get("function")
    if isinstance(value, dict):
        arguments = value.get("arguments", value.get("parameters"))
        arguments = _load_json(arguments) if isinstance(arguments, str) else arguments
        if isinstance(value.get("name"), str) and isinstance(arguments, dict):
            # Llama 3 writes its numbers in quotes.
            return Call(value["name"], {k: _unquoted(v) if "parameters" in value else v for k, v in arguments.items()})
    raise InvalidCall('a JSON call needs a text as "name" and an object as "arguments"')


def _tagged_arguments(body: str) -> dict[str, Any]:
    """Llama puts JSON between the function's tags, and the later Qwen models a tag for each parameter."""
    if body.startswith("{"):
        arguments: dict[str, Any] = _load_json(body)
        return arguments
    if _PARAMETER_TAG.sub("", body).strip():
        raise InvalidCall(_MALFORMED)
    return _object((key, _scalar(value)) for key, value in _PARAMETER_TAG.findall(body))


def _load_json(text: str) -> Any:
    try:
        return json.loads(text, parse_int=_number, object_pairs_hook=_object)
    except (ValueError, RecursionError):
        raise InvalidCall(ONE_CALL) from None


def _object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    listed = list(pairs)
    if len(mapping := dict(listed)) < len(listed):
        raise InvalidCall("a key appears twice")
    return mapping


def _scalar(text: str) -> float | str:
    text = text.strip()
    return _number(text) if _NUMBER.fullmatch(text) else text.strip("\"'")


def _unquoted(value: Any) -> Any:
    return _scalar(value) if isinstance(value, str) else value


def _number(text: str) -> float:
    # By way of float, so that a thousand digits become infinity and are refused as such.
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
