"""A call's arguments as the types that its tool's schema asks for. Most formats do not tell 4 from "4"."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from silr_rl.domains.protocol import Domain
from silr_rl.verifier import Call, InvalidCall

_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_JSON_TYPES = {str: "string", bool: "boolean", type(None): "null"}


class Bare(str):
    """A value from a format that does not say whether it is text."""

    __slots__ = ()


class _Parameter(NamedTuple):
    types: frozenset[str] = frozenset()  # empty where the schema names none
    required: bool = True


def by_schema(call: Call, domain: Domain[Any]) -> Call:
    """A null for an optional argument leaves it out. What fits no type stays as it is, for the domain to refuse."""
    parameters, arguments = _parameters(domain).get(call.name, {}), {}
    for name, written in call.arguments.items():
        types, required = parameters.get(name) or _Parameter()
        value = _convert(written, types)
        if isinstance(value, dict | list) or (isinstance(value, float) and not math.isfinite(value)):
            raise InvalidCall("each argument must be a finite number or a word")
        if value is not None or required or "null" in types:
            arguments[name] = value
    return Call(call.name, arguments)


def read_number(text: str) -> float:
    # By way of float, so that a thousand digits become infinity and are refused as such.
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def reads_as_text(word: str) -> bool:
    return word.lower() not in _CONSTANTS


def _convert(value: Any, types: frozenset[str]) -> Any:
    only_text = types - {"null"} == {"string"}
    if not isinstance(value, str):
        return str(value) if only_text and type(value) is int else value
    if isinstance(value, Bare) and value in ("None", "null") and "null" in types:
        return None
    if only_text or (not isinstance(value, Bare) and (not types or "string" in types)):
        return str(value)
    return read_number(word) if _NUMBER.fullmatch(word := value.strip()) else _CONSTANTS.get(word.lower(), str(value))


@lru_cache(maxsize=1024)  # a batch may hold hundreds of networks
def _parameters(domain: Domain[Any]) -> dict[str, dict[str, _Parameter]]:
    return {
        tool["name"]: {
            name: _Parameter(_types(schema), name in tool["parameters"].get("required", ()))
            for name, schema in tool["parameters"].get("properties", {}).items()
        }
        for tool in domain.tools
    }


def _types(schema: Any) -> frozenset[str]:
    if not isinstance(schema, Mapping):
        return frozenset()
    if named := schema.get("type"):
        return frozenset([named] if isinstance(named, str) else named)
    listed = frozenset(_JSON_TYPES.get(type(value), "number") for value in schema.get("enum", ()))
    return listed.union(*map(_types, (*schema.get("anyOf", ()), *schema.get("oneOf", ()))))
