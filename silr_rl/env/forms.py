"""The forms in which model families write one call. The arguments come back as written, without types."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from silr_rl.domains.protocol import Shorthand
from silr_rl.env.arguments import Bare, read_number
from silr_rl.env.envelopes import ONE_CALL
from silr_rl.verifier import Call, InvalidCall

BRACKETS = re.compile(r"\b(\w+)\s*\(([^()]*)\)", re.ASCII)

_MALFORMED = "the arguments are malformed"
_WRAPPED = re.compile(r"\[(\s*\w+\s*\(.*)\]|print\((.*\(.*)\)", re.ASCII | re.DOTALL)
_ARGUMENT = re.compile(r"""\s*(?:(\w+)\s*=\s*)?("[^"]*"|'[^']*'|[\w.+-]+)\s*(?:,|\Z)""", re.ASCII)
_GEMMA_CALL = re.compile(r"call:(\w+)\{([^{}]*)\}", re.ASCII)
_GEMMA_QUOTE = re.compile(r'<\|"\|>|<escape>')
# The tool's name, and what its family puts between that and the arguments.
_HEAD = re.compile(
    r"""<function=([\w-]+)>
      | name="([\w-]+)">
      | (?:functions\.)?([\w-]+)\s*(?:
            (?:\[CALL_ID\]\w*)?\[ARGS\] | <｜tool▁sep｜> | :\d+\s*<\|tool_call_argument_begin\|>
          | (?:<\|(?:channel|constrain)\|>[a-z ]*){0,2}<\|message\|> | (?=<arg_key>|\{)
        )""",
    re.VERBOSE,
)
_PARAMETER = re.compile(
    r"""(?: <parameter=([\w-]+)> | <[^<>/]{0,16}parameter\ name="([\w-]+)"[^<>]{0,32}>
          | <arg_key>([^<]*)</arg_key>\s*<arg_value>
        ) ([^<]*) </[^<>]{0,16}(?:parameter|arg_value)>""",
    re.VERBOSE,
)
_PYTHON_LITERAL = re.compile(r""""(?:[^"\\]|\\.)*"?|'([^'\\]*)'|\b(None|True|False)\b""")
_AS_JSON = {"None": "null", "True": "true", "False": "false"}


def read_form(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    if BRACKETS.fullmatch(text):
        return _from_brackets(text, shorthands)
    if wrapped := _WRAPPED.fullmatch(text):
        return _from_brackets((wrapped[1] or wrapped[2]).strip(), shorthands)
    if text.startswith(("{", "[", '"', "functools[")):
        return _from_json(_decoded(text.removeprefix("functools")))
    if gemma := _GEMMA_CALL.fullmatch(text):
        parts = [part.partition(":") for part in _GEMMA_QUOTE.sub("", gemma[2]).split(",") if part.strip()]
        return Call(gemma[1], _object((key.strip(), _bare(value)) for key, _, value in parts))
    if head := _HEAD.match(text):
        return Call(head[1] or head[2] or head[3], _after_head(text[head.end() :].strip()))
    raise InvalidCall(ONE_CALL)


def load_json(text: str) -> Any:
    """Python's spelling is taken too: single quotes, None, True and False."""

    def respelled(found: re.Match[str]) -> str:
        return _AS_JSON.get(found[2], found[0]) if found[1] is None else json.dumps(found[1])

    try:
        return json.loads(_PYTHON_LITERAL.sub(respelled, text), parse_int=read_number, object_pairs_hook=_object)
    except (ValueError, RecursionError):
        raise InvalidCall(ONE_CALL) from None


def _from_brackets(text: str, shorthands: Mapping[str, Shorthand]) -> Call:
    if not (match := BRACKETS.fullmatch(text)):
        raise InvalidCall(ONE_CALL)
    if (shorthand := shorthands.get(match[1].lower())) is None:
        raise InvalidCall("there is no such tool")
    arguments, positional, rest = dict(shorthand.fixed), iter(shorthand.positional), match[2].strip()
    while rest:
        argument = _ARGUMENT.match(rest)
        name = argument and (argument[1] or next(positional, None))
        if not argument or not name or name in arguments:
            raise InvalidCall(_MALFORMED)
        value, rest = argument[2], rest[argument.end() :]
        arguments[name] = value[1:-1] if value[0] in "\"'" else Bare(value)
    return Call(shorthand.tool, arguments)


def _from_json(value: Any) -> Call:
    """OpenAI nests a call in a message and a list, and gives its arguments as JSON text."""
    if isinstance(value, dict) and "name" not in value:
        value = value.get("tool_calls", value)
    if isinstance(value, list):
        if len(value) != 1:
            raise InvalidCall(ONE_CALL)
        [value] = value
    if isinstance(value, dict) and "name" not in value:
        value = value.get("function", value)
    if isinstance(value, dict):
        name = value.get("name", value.get("tool_name"))
        given = [_decoded(value[key]) for key in ("arguments", "parameters", "args", "input") if key in value]
        if isinstance(name, str) and len(given) == 1 and isinstance(arguments := given[0], dict):
            quotes_all = "parameters" in value  # Llama 3 writes even its numbers in quotes
            return Call(name, {k: Bare(v) if quotes_all and isinstance(v, str) else v for k, v in arguments.items()})
    raise InvalidCall('a JSON call needs a text as "name" and an object as "arguments"')


def _after_head(body: str) -> dict[str, Any]:
    """JSON, or a tag for each parameter."""
    if body.startswith(("{", '"')):
        if isinstance(arguments := _decoded(body), dict):
            return arguments
    elif not _PARAMETER.sub("", body).strip():
        return _object(("".join(key).strip(), _bare(value)) for *key, value in _PARAMETER.findall(body))
    raise InvalidCall(_MALFORMED)


def _decoded(value: Any) -> Any:
    """JSON may be encoded as text more than once. Each round shortens it."""
    while isinstance(value, str):
        value = load_json(value)
    return value


def _object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    listed = list(pairs)
    if len(mapping := dict(listed)) < len(listed):
        raise InvalidCall("a key appears twice")
    return mapping


def _bare(text: str) -> Bare:
    return Bare(text.strip().strip("\"'"))
