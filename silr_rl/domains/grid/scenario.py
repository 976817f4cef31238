"""A network's state as the fields of a scenario."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from silr_rl.domains.fields import Numbers, read_band, read_field, read_numbers, read_time_step, require_known
from silr_rl.domains.grid.names import Names
from silr_rl.domains.grid.network import Topology
from silr_rl.domains.grid.state import QUANTITIES, Conditions, GridState, States
from silr_rl.domains.power.levers import CLOSED, POSITION
from silr_rl.errors import InputError, brief, listing, located

MAX_SCALE = 100
SETTINGS = (*QUANTITIES, POSITION, CLOSED)
_TABLES = ("available_mw", "soc_mwh", "operated_from", *SETTINGS)
_KEYS = (*Conditions._fields[:-1], *Topology._fields, "voltage_band", "on_schedule", *_TABLES)
_TRUTHS = {"true": 1.0, "closed": 1.0, "false": 0.0, "open": 0.0}


class Scenarios:
    def __init__(self, states: States) -> None:
        self._states, self._network, self._levers = states, states.network, states.network.levers
        injectors, controls = self._network.injectors, self._network.controls
        known = {injector.name: injector.words for injector in injectors}
        known |= {control.elements[0].name: control.elements[0].words for control in controls.values()}
        self._by_key = {key: [n for n, lever in enumerate(self._levers) if lever.quantity == key] for key in SETTINGS}
        devices = {
            "load_factors": [injectors[place].name for place in states.loads],
            "available_mw": [states.parts[n].device.name for n in states.renewables],
            "soc_mwh": [battery.device.name for battery in states.batteries.levers],
            "operated_from": self._names([*controls]),
            **{key: self._names(levers) for key, levers in self._by_key.items()},
        }
        self._words = {key: {name: known.get(name, [name, name]) for name in names} for key, names in devices.items()}
        self._tops = states.ceilings(MAX_SCALE)
        tops = [*states.gathered(self._tops), *(control.lever.high for control in controls.values())]
        self._ranges = [(lever.low, max(top, lever.high)) for lever, top in zip(self._levers, tops, strict=True)]

    def load(self, fields: Mapping[str, Any]) -> GridState:
        def levers(key: str, places: Sequence[int]) -> Numbers:
            return self._read_table(fields, key, [self._ranges[n] for n in places], set_points[places].tolist())

        require_known(fields, _KEYS)
        states, conditions, topology = self._states, self._read_conditions(fields), self._read_topology(fields)
        renewables, cells = [states.parts[n] for n in states.renewables], [b.device for b in states.batteries.levers]
        ranges = [(0.0, top) for top in self._tops[states.renewables].tolist()]
        available = self._read_table(fields, "available_mw", ranges, states.available(conditions))
        caps = [max(part.high, mw) for part, mw in zip(renewables, available, strict=True)]
        set_points = states.schedule(conditions, caps if fields.get("available_mw") else None)
        set_points[[n for n in self._by_key[CLOSED] if topology.tie in self._levers[n].device.branches]] = 1
        for key, places in self._by_key.items():
            set_points[places] = levers(key, places)
        return GridState(
            conditions,
            topology,
            read_band(fields, "voltage_band", 2, "in p.u., as in [0.95, 1.05]"),
            available,
            self._read_table(fields, "soc_mwh", [c.soc_range for c in cells], [c.nominal_mwh for c in cells]),
            self._read_on_schedule(fields),
            levers("operated_from", [*self._network.controls]),
            tuple(set_points.tolist()),
        )

    def dump(self, state: GridState) -> dict[str, Any]:
        def table(key: str, values: Sequence[Any]) -> dict[str, Any]:
            return dict(zip(self._words[key], values, strict=True))

        factors = {self._network.injectors[place].name: factor for place, factor in state.conditions.load_factors}
        kinds = {**dict.fromkeys(QUANTITIES, float), POSITION: int, CLOSED: bool}
        began = zip(self._network.controls, state.operated_from, strict=True)
        fields = {
            **state.conditions._replace(load_factors=factors, forecast=None)._asdict(),  # type: ignore[arg-type]
            **state.topology._asdict(),
            "voltage_band": state.voltage_band and list(state.voltage_band),
            "available_mw": table("available_mw", state.available_mw),
            "soc_mwh": table("soc_mwh", state.soc_mwh),
            "on_schedule": None if state.on_schedule is None else self._names(state.on_schedule),
            "operated_from": {self._levers[n].device.name: int(at) for n, at in began if at != state.set_points[n]},
            **{key: table(key, [kinds[key](state.set_points[n]) for n in at]) for key, at in self._by_key.items()},
        }
        return {key: value for key, value in fields.items() if value not in (None, {})}

    def by_name(self, key: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """The table under this key, with any other name or id replaced by what a policy calls that element."""
        if given.keys() <= (known := self._words[key]).keys():
            return dict(given)
        words, among = [str(word).strip() for word in given], [*known]
        names, table = Names(dict(enumerate(known.values())), words), {}
        for word, value in zip(words, given.values(), strict=True):
            if len(found := [among[place] for place in names.find(word)] or [word]) > 1:
                raise InputError(f"{brief(word)} is the name of {listing(found, 5)}; use one of those")
            if found[0] in table:
                raise InputError(f"{found[0]} appears twice, once as {brief(word)}")
            table[found[0]] = value
        return table

    def _names(self, levers: Sequence[int]) -> list[str]:
        return [self._levers[n].device.name for n in levers]

    def _read_table(
        self, fields: Mapping[str, Any], key: str, ranges: Sequence[Numbers], defaults: Sequence[float]
    ) -> Numbers:
        if isinstance(given := fields.get(key), Mapping):
            with located(key):
                given = self.by_name(key, given)
            if key == CLOSED:
                given = {name: _TRUTHS.get(str(value).strip().lower(), value) for name, value in given.items()}
        values = read_numbers({key: given}, key, [*self._words[key]], ranges, defaults)
        if key == "operated_from" and np.mod(values, 1).any():
            raise InputError(f"{key}: a position is a whole number")
        return values

    def _read_on_schedule(self, fields: Mapping[str, Any]) -> tuple[int, ...] | None:
        if (given := fields.get("on_schedule")) is None:
            return None
        names = self._names(scheduled := self._states.scheduled)
        if not isinstance(given, list) or any(name not in names for name in given):
            raise InputError(f"on_schedule: expected a list of devices that have a column, found {brief(given)}")
        return tuple(n for n, name in zip(scheduled, names, strict=True) if name in given)

    def _read_conditions(self, fields: Mapping[str, Any]) -> Conditions:
        def scale(key: str) -> float:
            return 1.0 if fields.get(key) is None else read_field(fields, key, 0, MAX_SCALE)

        factors, series = (), self._network.series
        if series is None and fields.get("time_step") is not None:
            raise InputError("time_step: this network has no time series")
        step = read_time_step(fields, range(len(series.values))) if series else None
        if fields.get("load_factors"):
            loads = self._states.loads
            read = self._read_table(fields, "load_factors", [(0, MAX_SCALE)] * len(loads), [1.0] * len(loads))
            factors = tuple((place, factor) for place, factor in zip(loads, read, strict=True) if factor != 1)  # type: ignore[assignment]
        if not isinstance(enforce := fields.get("enforce_q_lims"), bool | None):
            raise InputError(f"enforce_q_lims: expected true or false, found {enforce!r:.60}")
        return Conditions(step, scale("load_scale"), scale("generation_scale"), factors, enforce)

    def _read_topology(self, fields: Mapping[str, Any]) -> Topology:
        ids = {}
        for key, wanted in (("outage", "a branch that is in service"), ("tie", "a line that is open")):
            if fields.get(key) is not None:
                with located(key):
                    branch = self._network.find_branch(fields[key])
                    if branch.open != (key == "tie") or (key == "tie" and branch.table != "line"):
                        raise InputError(f"must be {wanted}, and {branch.id} is not")
                ids[key] = branch.id
        return Topology(**ids)
