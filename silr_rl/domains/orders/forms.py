"""An order as a scenario states it. docs/orders.md defines the forms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from silr_rl.domains.fields import read_band, read_number
from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.store.reading import fold_keys

MAX_ORDERS, MAX_TEXT_CHARS = 100, 2_000
# The first two take names, and the others a value for each name.
KINDS = ("lock", "no_shed", "cap", "floor", "reserve", "limit")
_KEYS = ("text", *KINDS, "start", "end", "enforced")
_SENTENCES = {
    "lock": "Do not touch {x}.",
    "no_shed": "Do not shed {x}.",
    "cap": "Keep {x} at or below {n}.",
    "floor": "Keep {x} at or above {n}.",
    "reserve": "Keep at least {n} in {x}.",
    "limit": "Keep {x} within {n}.",
}


class Form(NamedTuple):
    """One checkable demand on a device or an element. The domain's enforcer fills in the last two.

    Attributes:
        value: a number, or the two edges of a band.
        settings: the names of the domain's own quantities that it bears on.
    """

    kind: str
    target: str
    value: Any = None
    settings: tuple[str, ...] = ()
    unit: str = ""

    @property
    def amount(self) -> str:
        edges = self.value if isinstance(self.value, tuple) else [self.value or 0]
        return f"{' to '.join(f'{edge:g}' for edge in edges)} {self.unit}".strip().replace(" %", "%")


class Order(NamedTuple):
    """Without `forms` it is a note. It holds from the tick `start` until just before `end`."""

    text: str
    forms: tuple[Form, ...] = ()
    start: int | None = None
    end: int | None = None

    @property
    def is_timed(self) -> bool:
        return (self.start, self.end) != (None, None)

    def holds_at(self, tick: int | None) -> bool:
        return tick is None or ((self.start or 0) <= tick and (self.end is None or tick < self.end))


def listed_orders(given: Any) -> list[Any]:
    """One order may stand alone, and a table's columns `orders.1.lock` give an object with numbers as its keys."""
    if isinstance(given, Mapping) and all(str(key).strip().isdigit() for key in given):
        given = [given[key] for key in sorted(given, key=int)]
    entries = given if isinstance(given, list | tuple) else [given]
    if len(entries) > MAX_ORDERS:
        raise InputError(f"orders: {len(entries):,} are more than the limit of {MAX_ORDERS}")
    return [entry for entry in entries if entry is not None]


def read_orders(given: Any, resolve: Callable[[Form], Form], tick_at: Callable[[str], int]) -> tuple[Order, ...]:
    orders = []
    for number, entry in enumerate(listed_orders(given), 1):
        with located(f"orders: item {number}"):
            orders.append(_read_order({"text": entry} if isinstance(entry, str) else entry, resolve, tick_at))
    return tuple(orders)


def dump_order(order: Order) -> dict[str, Any]:
    fields: dict[str, Any] = {"text": order.text}
    for kind, target, value, *_ in order.forms:
        if value is None:
            fields.setdefault(kind, []).append(target)
        else:
            fields.setdefault(kind, {})[target] = [*value] if isinstance(value, tuple) else value
    fields |= {kind: names[0] for kind in KINDS[:2] if len(names := fields.get(kind, ())) == 1}
    fields |= {key: tick for key, tick in (("start", order.start), ("end", order.end)) if tick is not None}
    return fields if order.forms else {**fields, "enforced": False}


def _read_order(entry: Any, resolve: Callable[[Form], Form], tick_at: Callable[[str], int]) -> Order:
    if not isinstance(entry, dict):
        raise InputError(f'expected a text, or an object such as {{"lock": "wind32"}}, found {brief(entry)}')
    given = {key.replace("-", "_").replace(" ", "_"): value for key, value in fold_keys(entry).items()}
    for key in sorted(given.keys() - {*_KEYS}):
        raise unknown("key", key, _KEYS)
    forms: list[Form] = []
    for kind in (kind for kind in KINDS if kind in given):
        with located(kind):
            forms += map(resolve, _read_forms(kind, given[kind]))
    text = _read_text(given.get("text")) or " ".join(map(_sentence, forms))
    if not text:
        raise InputError(f"an order needs a `text`, or a form: {', '.join(KINDS)}")
    if given.get("enforced", bool(forms)) is not bool(forms):
        raise InputError("enforced: an order is enforced if it has a form, and never otherwise; remove this key")
    start, end = (_read_tick(key, given.get(key), tick_at) for key in ("start", "end"))
    if end is not None and end <= (start or 0):
        raise InputError(f"end: tick {end} is not after the start, so the order would never hold")
    return Order(text, tuple(dict.fromkeys(forms)), start, end)


def _read_forms(kind: str, given: Any) -> Iterator[Form]:
    if kind in KINDS[:2]:
        names: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
        if not names or not all(type(name) in (str, int) and str(name).strip() for name in names):
            raise InputError(f"expected a device's name, or a list of names, found {brief(given)}")
        yield from (Form(kind, str(name).strip()) for name in names)
        return
    if not isinstance(given, Mapping) or not given:
        raise InputError(f'expected names with their values, as in {{"wind32": 1.5}}, found {brief(given)}')
    for name, value in given.items():
        if kind == "limit" and isinstance(value, list | tuple | Mapping):
            yield Form(kind, str(name).strip(), read_band({name: value}, name, float("inf"), "as in [0.97, 1.03]"))
            continue
        with located(name):
            yield Form(kind, str(name).strip(), read_number(value))


def _read_text(given: Any) -> str:
    """On one line, so that no text can pass for a row of the prompt."""
    if not isinstance(given, str | None):
        raise InputError(f"text: expected words, found {brief(given)}")
    if len(text := " ".join((given or "").split())) > MAX_TEXT_CHARS:
        raise InputError(f"text: longer than the limit of {MAX_TEXT_CHARS:,} characters")
    return text


def _read_tick(key: str, given: Any, tick_at: Callable[[str], int]) -> int | None:
    with located(key):
        if given is None:
            return None
        if isinstance(given, str) and not given.strip().isdigit():
            return tick_at(given)
        if not (tick := read_number(given, 0)).is_integer():
            raise InputError(f"a tick is a whole number, not {tick:g}")
    return int(tick)


def _sentence(form: Form) -> str:
    return _SENTENCES[form.kind].format(x=form.target, n=form.amount).replace("..", ".")
