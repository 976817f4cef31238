"""What the forms mean on one domain. The general enforcer needs nothing but `calls`, `apply` and `dump`."""

import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from silr_rl.domains.briefings import Briefing, message
from silr_rl.domains.fields import Array
from silr_rl.domains.orders.forms import Form
from silr_rl.domains.power.levers import Device
from silr_rl.domains.power.mentions import Mentions
from silr_rl.domains.protocol import Domain
from silr_rl.errors import InputError, brief, unknown
from silr_rl.verifier import Call, InvalidCall

# The severity of a change that has no size, as from "open" to "shut".
_WHOLE = 100.0


class Enforcer:
    """A device is an actuator, and its settings are the dumped fields that only its own calls change.

    Severities are in percent, so that orders of all forms make one family.
    """

    def __init__(self, domain: Any) -> None:
        self.domain = domain

    def devices(self, state: Any) -> Sequence[Device]:
        return [Device(id=name, name=name, kind="", bus=-1) for name in self.domain.search_calls(state)]

    def resolved(self, form: Form, state: Any) -> Form:
        """With its target's usual name, its settings and its unit. Raises InputError."""
        if form.kind == "limit":
            readings = self._readings(state)
            return form._replace(target=named("element", form.target, readings))
        if form.kind in ("reserve", "no_shed"):
            raise InputError("this domain has no such devices; bound one of its fields with `cap` or `floor`")
        fields, owned = _leaves(self.domain.dump(state)), self._owned_fields(state)
        target = named("device or field", form.target, {**fields, **owned})
        if not (settings := owned.get(target, (target,))):
            raise InputError(f"no field belongs to {brief(target)} alone, so name the fields, as `dump` gives them")
        if form.kind != "lock" and not (len(settings) == 1 and isinstance(fields[settings[0]], Real)):
            raise InputError(f"{brief(target)} has no single number to bound; name one, as `dump` gives it")
        return form._replace(target=target, settings=settings)

    def settings(self, state: Any, names: Sequence[str]) -> list[Any]:
        fields = _leaves(self.domain.dump(state))
        return [fields.get(name) for name in names]

    def displacement(self, name: str, held: Any, now: Any) -> float:
        """How far a locked setting has been moved."""
        if isinstance(held, int | float) and isinstance(now, int | float):
            return 100 * abs(now - held) / (max(abs(now), abs(held)) or 1)
        return _WHOLE if now != held else 0.0

    def excess(self, form: Form, states: Sequence[Any]) -> Array:
        """How far each state lies beyond a form that is no lock."""
        if form.kind == "limit":
            values = np.array([self._readings(state).get(form.target) for state in states], float)
        else:
            values = np.array([self.settings(state, form.settings)[0] for state in states], float)
        low, high = edges(form)
        return np.fmax(100 * np.maximum(values - high, low - values) / (np.abs(form.value).max() or 1), 0)  # type: ignore[no-any-return]

    def obeying(self, forms: Sequence[Form]) -> Domain[Any] | None:
        """The domain with baselines and a briefing that keep within the forms, if it can have such."""
        return None

    def amends(self, state: Any, forms: Sequence[Form], moved_from: Mapping[str, Any]) -> list[Call]:
        """The calls that bring devices back within the forms, if the domain can be `obeying`."""
        return []

    def briefing(self, state: Any, texts: Sequence[str]) -> Briefing:
        plain: Briefing = self.domain.briefing(state)
        return plain._replace(text="\n".join([plain.text, *map(message, texts)]))

    def mentioned(self, state: Any, texts: Sequence[str]) -> set[str]:
        """The names of the devices that the texts mention."""
        mentions = self._mentions(state)
        return {name for text in texts for names in mentions(text) for name in names}

    def context(self, state: Any, texts: Sequence[str]) -> list[str]:
        """Rows on what the texts name, which `describe` may have left out."""
        return []

    def against(self, device: Device, state: Any, reached: Any, rng: random.Random) -> Form | None:
        """A form other than a lock, which `state` keeps and `reached` breaks."""
        return None

    def _mentions(self, state: Any) -> Mentions:
        return Mentions(self.devices(state), {})

    def _owned_fields(self, state: Any) -> dict[str, tuple[str, ...]]:
        before, changed = _leaves(self.domain.dump(state)), dict[str, set[str]]()
        for actuator, calls in self.domain.search_calls(state).items():
            changed[actuator] = set()
            for call in calls:
                with suppress(InvalidCall):
                    after = _leaves(self.domain.dump(self.domain.apply(state, call)))
                    changed[actuator].update(name for name in {*before, *after} if before.get(name) != after.get(name))
        return {
            actuator: tuple(sorted(names.difference(*(other for other in changed.values() if other is not names))))
            for actuator, names in changed.items()
        }

    def _readings(self, state: Any) -> dict[str, float | None]:
        tables = self.domain.inspect(state).tables.items()
        return {f"{name.rpartition('_')[0] or name}/{key}": at for name, table in tables for key, at in table.items()}


def edges(form: Form) -> tuple[float, float]:
    if isinstance(form.value, tuple):
        return form.value
    return (form.value, np.inf) if form.kind in ("floor", "reserve") else (-np.inf, form.value or 0.0)


def named(kind: str, name: str, known: Mapping[str, Any]) -> str:
    """The key that was meant, whatever its letter case."""
    if found := [key for key in known if key == name] or [key for key in known if key.lower() == name.lower()]:
        return found[0]
    raise unknown(kind, name, known)


def _leaves(value: Any, name: str = "") -> dict[str, Any]:
    if not isinstance(value, Mapping | list | tuple):
        return {name: value}
    inner = value.items() if isinstance(value, Mapping) else enumerate(value)
    return {k: leaf for key, each in inner for k, leaf in _leaves(each, f"{name}.{key}" if name else str(key)).items()}
