"""Orders on a power grid. A setting is a lever, and a severity is a percentage of that lever's range."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from silr_rl.domains.briefings import Briefing
from silr_rl.domains.fields import Array, read_number
from silr_rl.domains.orders.enforcers import Enforcer, edges, named
from silr_rl.domains.orders.forms import Form
from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.levers import CLOSED, Device, shorthand
from silr_rl.domains.power.mentions import Mentions
from silr_rl.domains.power.plant import VOLTAGE_WEIGHT
from silr_rl.domains.power.restrictions import Restriction
from silr_rl.errors import InputError, brief, located, unknown
from silr_rl.verifier import Call

_UNITS = {"p_mw": "MW", "q_mvar": "MVAr", "vm_pu": "p.u."}
_FOR_KIND = {"no_shed": ("shed", "load that can be shed"), "reserve": ("battery", "battery")}
_ROUNDING = 1e-4  # in percent


class GridEnforcer(Enforcer):
    domain: PowerDomain

    def __init__(self, domain: PowerDomain) -> None:
        super().__init__(domain)
        self._places = {lever.name: n for n, lever in enumerate(domain.levers)}
        self._restriction = lru_cache(maxsize=1024)(self._restrict)

    def devices(self, state: Any) -> Sequence[Device]:
        return self.domain.devices

    def resolved(self, form: Form, state: Any) -> Form:
        if form.kind == "limit":
            return self._resolved_limit(form, state)
        target, places = self._levers(form.target)
        lever = self.domain.levers[places[0]]
        if form.kind == "lock":
            return form._replace(target=target, settings=tuple(self.domain.levers[n].name for n in places))
        kind, noun = _FOR_KIND.get(form.kind, (lever.device.kind, ""))
        if lever.device.kind != kind or lever.quantity == CLOSED:
            raise InputError(f"{brief(target)} is no {noun or 'device with a range'}; `lock` holds any device")
        with located(target):
            if form.kind == "reserve":
                if lever not in self.domain.batteries.levers:
                    raise InputError("a reserve is for one battery, and not for a group")
                empty, full = lever.device.soc_range
                _require_effect(read_number(form.value, 0, full) > empty, "the battery never holds less")
            elif form.kind != "no_shed":
                top = math.inf if lever.top_varies else lever.high
                read_number(form.value, lever.low, top)
                _require_effect(form.value != (top if form.kind == "cap" else lever.low), "its range ends there")
        unit = "MWh" if form.kind == "reserve" else _UNITS.get(lever.quantity, "")
        return form._replace(target=target, settings=(lever.name,), unit=unit)

    def settings(self, state: Any, names: Sequence[str]) -> list[Any]:
        return [state.set_points[self._places[name]] for name in names]

    def displacement(self, name: str, held: Any, now: Any) -> float:
        return self._percent(self._places[name], abs(now - held))  # type: ignore[no-any-return]

    def excess(self, form: Form, states: Sequence[Any]) -> Array:
        plant = self.domain
        if form.kind == "limit":
            solution, (low, high) = plant.solve(states), edges(form)
            values = np.hstack([abs(solution.loading_percent), solution.voltage_pu])
            values = values[:, plant.elements.index(form.settings[0])]
            return np.fmax(np.maximum(values - high, low - values), 0) * (1 if form.unit == "%" else VOLTAGE_WEIGHT)  # type: ignore[no-any-return]
        n, reach = self._places[form.settings[0]], plant.reach(states)
        least, most = (table[:, n] for table in self._restriction((form,)).ranges(plant, states, reach))
        beyond = self._percent(n, np.maximum(reach.now[:, n] - most, least - reach.now[:, n]))
        return np.where(beyond > _ROUNDING, beyond, 0)

    def obeying(self, forms: Sequence[Form]) -> PowerDomain:
        return self.domain.under(self._restriction(tuple(forms)))

    def amends(self, state: Any, forms: Sequence[Form], moved_from: Mapping[str, Any]) -> list[Call]:
        plant = self.domain
        now, allowed = plant.reach_of(state).now, self.obeying(forms).reach_of(state).now
        moves = {n: allowed[n].item() for n in range(len(now)) if self._percent(n, abs(now - allowed)[n]) > _ROUNDING}
        moves |= {self._places[name]: held for name, held in moved_from.items()}
        return [plant.call({n: value}, state.set_points) for n, value in moves.items()]

    def briefing(self, state: Any, texts: Sequence[str]) -> Briefing:
        return self.domain.briefing(state, tuple(texts))

    def context(self, state: Any, texts: Sequence[str]) -> list[str]:
        plant, said = self.domain, " ".join(texts).lower()
        devices = self.mentioned(state, texts)
        words = [word for word in self._elements if word in said and re.search(rf"\b{re.escape(word)}(?![\w-])", said)]
        elements = {self._elements[word]: word for word in words if not word.isdigit()}
        readings = plant.readings(state, [*elements])
        return [*plant.device_rows(state, devices), *(f"{elements[name]} is at {at}" for name, at in readings.items())]

    def against(self, device: Device, state: Any, reached: Any, rng: random.Random) -> Form | None:
        plant, n = self.domain, self._levers(device.name)[1][0]
        before, after = plant.reach([state, reached]).now[:, n].tolist()
        if plant.levers[n].quantity != "p_mw" or self._percent(n, abs(after - before)) < 5:
            return None
        allowed = float(f"{before + rng.uniform(0.1, 0.4) * (after - before):.3g}")
        if device.kind == "shed":
            return None if before else Form("no_shed", device.name)
        if plant.levers[n] in plant.batteries.levers and allowed > 0 and after > before:
            powers = np.full((1, len(plant.batteries.levers)), allowed)
            [charges] = plant.batteries.charged(np.array([state.soc_mwh]), powers)
            return Form(
                "reserve",
                device.name,
                float(f"{charges[plant.batteries.levers.index(plant.levers[n])]:.3g}"),
                unit="MWh",
            )
        return Form("cap" if after > before else "floor", device.name, allowed, unit="MW")

    def _mentions(self, state: Any) -> Mentions:
        return self.domain.mentions

    def _levers(self, target: str) -> tuple[str, list[int]]:
        """All of a device's, with its active power first, or the one that has this name."""
        levers = self.domain.levers
        if places := self.domain.levers_of(target):
            return levers[places[0]].device.name, places
        if shorthand(target) in self._places:
            return shorthand(target), [self._places[shorthand(target)]]
        raise unknown("device", target, (device.name for device in self.domain.devices))

    @cached_property
    def _elements(self) -> dict[str, str]:
        """By each lower-case word for one. An id comes last, so that it wins over another's name."""
        wiring = self.domain.wiring
        ids = [*wiring.limits, *wiring.bands]
        words = {
            str(wiring.names[id_]): element
            for id_, element in zip(ids, self.domain.elements, strict=True)
            if id_ in wiring.names
        }
        for id_, element in zip(ids, self.domain.elements, strict=True):
            words |= dict.fromkeys((element, str(id_), f"bus {id_}" if id_ in wiring.bands else str(id_)), element)
        return {word.lower(): element for word, element in words.items()}

    def _resolved_limit(self, form: Form, state: Any) -> Form:
        element = self._elements[named("branch or bus with a limit", form.target, self._elements)]
        family, _, id_ = element.partition("/")
        low, high = self.domain.limits_of([state])[:, 0, self.domain.elements.index(element)]
        with located(form.target):
            if isinstance(form.value, tuple) != (family == "voltage"):
                raise InputError("a branch takes a percentage of its rating, and a bus [low, high] in p.u.")
            if family == "loading":
                _require_effect(read_number(form.value, 1e-6) < high, f"its limit is {high:g}% already")
                return form._replace(target=id_, settings=(element,), unit="%")
            read_number(form.value[1], 0, 2)
            _require_effect(form.value[0] > low or form.value[1] < high, f"its band is {low:g} to {high:g} already")
        return form._replace(target=f"bus {id_}", settings=(element,), unit="p.u.")

    def _restrict(self, forms: tuple[Form, ...]) -> Restriction:
        def of(*kinds: str) -> list[Form]:
            return [form for form in forms if form.kind in kinds]

        return Restriction(
            frozenset(self._places[name] for form in of("lock") for name in form.settings),
            tuple((self._places[form.settings[0]], *edges(form)) for form in of("cap", "floor", "no_shed")),
            tuple((self._places[form.settings[0]], form.value) for form in of("reserve")),
            tuple((self.domain.elements.index(form.settings[0]), *edges(form)) for form in of("limit")),
        )

    def _percent(self, n: int, way: Any) -> Any:
        span = self.domain.levers[n].high - self.domain.levers[n].low
        return 100 * way / (span if 0 < span < math.inf else 1)


def _require_effect(has_one: bool, why_not: str) -> None:
    if not has_one:
        raise InputError(f"this has no effect, since {why_not}")
