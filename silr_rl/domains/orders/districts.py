"""Orders in a CityLearn district, where a device is a battery. Powers are in kW, and a reserve is in kWh."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from silr_rl.domains.citylearn.dispatch import least_power
from silr_rl.domains.citylearn.domain import CityDomain
from silr_rl.domains.citylearn.state import CityState
from silr_rl.domains.fields import Array, read_number
from silr_rl.domains.orders.enforcers import Enforcer, edges, named
from silr_rl.domains.orders.forms import Form
from silr_rl.errors import InputError, located
from silr_rl.verifier import Call


class DistrictEnforcer(Enforcer):
    domain: CityDomain

    def __init__(self, domain: CityDomain) -> None:
        super().__init__(domain)
        self._batteries = domain.district.batteries
        self._places = {f"b{battery.building}": n for n, battery in enumerate(self._batteries)}

    def resolved(self, form: Form, state: CityState) -> Form:
        if form.kind in ("no_shed", "limit"):
            raise InputError(
                "a district takes `lock`, `cap`, `floor` and `reserve`; a scenario's own keys set its limits"
            )
        battery = self._batteries[self._places[name := named("battery", form.target, self._places)]]
        with located(name):
            if form.kind == "reserve":
                read_number(form.value, 1e-6, battery.capacity_kwh)
            elif form.kind != "lock":
                read_number(form.value, -battery.power_kw, battery.power_kw)
        return form._replace(target=name, settings=(name,), unit="kWh" if form.kind == "reserve" else "kW")

    def settings(self, state: CityState, names: Sequence[str]) -> list[Any]:
        return [state.power_kw[self._places[name]] for name in names]

    def displacement(self, name: str, held: Any, now: Any) -> float:
        return 50 * float(abs(now - held)) / self._batteries[self._places[name]].power_kw

    def excess(self, form: Form, states: Sequence[CityState]) -> Array:
        n = self._places[form.target]
        allowed = [np.clip(state.power_kw[n], *self._allowed([form], state)[:, n]) for state in states]
        return np.array(
            [self.displacement(form.target, at, s.power_kw[n]) for at, s in zip(allowed, states, strict=True)]
        )

    def obeying(self, forms: Sequence[Form]) -> CityDomain:
        restricted = copy(self.domain)
        restricted.allowed = partial(self._allowed, forms)  # type: ignore[method-assign]
        return restricted

    def amends(self, state: CityState, forms: Sequence[Form], moved_from: Mapping[str, Any]) -> list[Call]:
        powers = dict(enumerate(np.clip(state.power_kw, *self._allowed(forms, state)).tolist()))
        powers |= {self._places[name]: held for name, held in moved_from.items()}
        return [self.domain.call(n, power) for n, power in powers.items() if power != state.power_kw[n]]

    def _allowed(self, forms: Sequence[Form], state: CityState) -> Array:
        allowed = self.domain.allowed(state)
        for form in sorted(forms, key=lambda form: form.kind == "lock"):
            low, high = (state.power_kw[n := self._places[form.target]],) * 2
            if form.kind == "reserve":
                low, high = least_power(self.domain.district, state, n, form.value), np.inf
            elif form.kind != "lock":
                low, high = edges(form)
            allowed[:, n] = (low, high) if form.kind == "lock" else allowed[:, n].clip(low, high)
        return allowed
