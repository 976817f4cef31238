"""Reading the numbers of a scenario."""

import math
import struct
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from silr_rl.errors import InputError, brief, listing, located, unknown

Numbers = tuple[float, ...]
Array = NDArray[Any]
Key = TypeVar("Key")


def as_table(rows: Sequence[Numbers]) -> Array:
    """Several times faster than `np.array`, which inspects every row."""
    packed = bytearray().join(starmap(_packer(len(rows[0])), rows))
    return np.frombuffer(packed).reshape(len(rows), len(rows[0]))


@cache
def _packer(width: int) -> Callable[..., bytes]:
    return struct.Struct(f"{width}d").pack


def by_key(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The places at which each key stands."""
    places: dict[Key, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


def require_known(fields: Mapping[str, Any], keys: Collection[str]) -> None:
    for key in fields:
        if key not in keys:
            raise unknown("key", key, (*keys, "id", "domain", "split"))


def read_numbers(
    fields: Mapping[str, Any], key: str, ids: Sequence[str], ranges: Sequence[Numbers], defaults: Sequence[float] = ()
) -> Numbers:
    """The object under `key`, which has a number for each of the ids, in their order."""
    given = {} if fields.get(key) is None else fields[key]
    bounds, values = dict(zip(ids, ranges, strict=True)), dict(zip(ids, defaults, strict=False))
    with located(key):
        if not isinstance(given, Mapping):
            raise InputError(f"expected an object with the keys {listing(ids)}, found {brief(given)}")
        for name, value in ((str(name).strip(), value) for name, value in given.items()):
            if name not in bounds:
                raise InputError(f"{brief(name)} does not belong here; the ids here are: {listing(ids)}")
            low, high = bounds[name]
            # Training reads its own states back at every step, and those need no conversion.
            if type(value) is not float or not (math.isfinite(value) and low <= value <= high):
                with located(name):
                    value = read_number(value, low, high)
            values[name] = value
        if missing := [name for name in ids if name not in values]:
            raise InputError(f"needs a value for {listing(missing)} (in a table, the column {key}.{missing[0]})")
    return tuple(values[name] for name in ids)


def read_number(value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if value is None:
        raise InputError("needs a value")
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"expected a finite number, found {brief(value)}")
    if number > high and low == -math.inf:
        raise InputError(f"{number:g} has the wrong sign; a load draws power, so write {-number:g}")
    if not low <= number <= high:
        bounds = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"must be {bounds}, not {number:g}")
    return number


def read_field(fields: Mapping[str, Any], key: str, low: float, high: float = math.inf) -> float:
    with located(key):
        return read_number(fields.get(key), low, high)


def read_time_step(fields: Mapping[str, Any], steps: range) -> int | None:
    if fields.get("time_step") is None:
        return None
    if not (given := read_field(fields, "time_step", steps[0], steps[-1])).is_integer():
        raise InputError(f"time_step: must be a whole number, not {given:g}")
    return int(given)


def read_band(fields: Mapping[str, Any], key: str, most: float, example: str) -> Numbers | None:
    """`[low, high]`, or an object with those keys, which is what two columns of a table give."""
    if (given := fields.get(key)) is None:
        return None
    if isinstance(given, Mapping) and set(edges := {str(k).lower(): v for k, v in given.items()}) == {"low", "high"}:
        given = [edges["low"], edges["high"]]
    with located(key):
        if not isinstance(given, list | tuple) or len(given) != 2:
            raise InputError(f"expected [low, high] {example}, found {brief(given)}")
        low, high = (read_number(edge, 0) for edge in given)
        if max(low, high) > most:
            raise InputError(f"must be from 0 to {most:g}, not {max(low, high):g}; write it {example}")
        if low >= high:
            raise InputError(f"the low edge {low:g} must be below the high edge {high:g}")
    return low, high
