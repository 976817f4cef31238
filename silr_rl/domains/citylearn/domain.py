"""The CityLearn domain: one tool, `set_battery`, and two families of limits, charge in kWh and the feeder in kW."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from silr_rl.domains.citylearn import dispatch
from silr_rl.domains.citylearn.datasets import open_environment
from silr_rl.domains.citylearn.district import District
from silr_rl.domains.citylearn.state import CityState, dump_state, listed_powers, load_state, sample_scenario
from silr_rl.domains.protocol import Domain, Shorthand, severity_features, tool_schema
from silr_rl.domains.set_points import legal_number, shown_severity
from silr_rl.verifier import Call, InvalidCall, ViolationState, measure

TOOL = "set_battery"
CRITICAL_SHARE = 0.2
# CityLearn keeps float32, whose rounding must not put a charge of exactly 10% outside the band.
_DIGITS = 5

_LEGEND = """\
Positive power charges a battery and adds to the feeder's load. A set-point holds for one time step, and a battery \
stops when it is full or empty. Its charge after that step must lie within the band, and the feeder's net load within \
its limits.
The state has the band, the feeder's net load and limits in kW, and a row for each battery, the fullest first: \
`now` is its set-point in kW, and then come its charge before and after the step. In the violations, `low 0.5` is a \
charge that ends 0.5 kWh below the band, and `feeder import +3` a net load 3 kW beyond the limit."""


class CityDomain(Domain[CityState]):
    def __init__(self, source: str | None = None, environment: Any = None) -> None:
        synthetic = source is None and environment is None
        environment, self.files = open_environment(source) if environment is None else (environment, [])
        self.district = district = District(environment)
        numbers = [battery.building for battery in district.batteries]
        self.instructions = _instructions(district)
        self.task = _task(district, synthetic)
        properties = {
            "building": {"type": "integer", "description": "The building.", "enum": numbers},
            "power_kw": {"type": "number", "description": "Power in kW; positive charges."},
        }
        description = "Set the power of one building's battery. The others keep their set-points."
        self.tools = [tool_schema(TOOL, description, properties, [*properties])]
        self.shorthands = {
            **{f"b{number}": Shorthand(TOOL, {"building": number}, ("power_kw",)) for number in numbers},
            TOOL: Shorthand(TOOL, {}, ("building", "power_kw")),
        }
        self._elements = [*(f"soc/{number}" for number in numbers), "feeder/import", "feeder/export"]
        self._index: dict[object, int] = {key: i for i, n in enumerate(numbers) for key in (n, str(n), f"b{n}")}
        self._capacities = np.array([battery.capacity_kwh for battery in district.batteries])
        self._calls = {
            f"b{battery.building}": [self.call(index, power) for power in listed_powers(battery)]
            for index, battery in enumerate(district.batteries)
        }

    def call(self, index: int, power_kw: float) -> Call:
        return Call(TOOL, {"building": self.district.batteries[index].building, "power_kw": power_kw})

    def load(self, fields: Mapping[str, Any]) -> CityState:
        return load_state(self.district, fields)

    def dump(self, state: CityState) -> dict[str, Any]:
        return dump_state(self.district, state)

    def scenario_day(self, state: CityState) -> int | None:
        return None if state.time_step is None else self.district.day_of(state.time_step)

    def sample(self, rng: random.Random, split: str) -> dict[str, Any]:
        return sample_scenario(self.district, rng, split)

    def apply(self, state: CityState, call: Call) -> CityState:
        if call.name != TOOL:
            raise InvalidCall("there is no such tool")
        if call.arguments.keys() != {"building", "power_kw"}:
            raise InvalidCall("the arguments are building and power_kw")
        key = call.arguments["building"]
        index = self._index.get(key) if type(key) in (int, float, str) else None
        if index is None:
            raise InvalidCall("there is no such battery")
        top = self.district.batteries[index].power_kw
        power = legal_number(call.arguments["power_kw"], -top, top, "kW")
        return CityState(*state[:-1], (*state.power_kw[:index], power, *state.power_kw[index + 1 :]))

    def read(self, states: Sequence[CityState]) -> list[ViolationState]:
        soc, net = self.simulate(states)
        bands = np.array([state.soc_band for state in states])
        floor, ceiling = ((bands[:, [edge]] * self._capacities).round(_DIGITS) for edge in (0, 1))
        limits = np.array([(state.import_limit_kw, state.export_limit_kw) for state in states])
        return measure(
            self._elements,
            np.column_stack([soc, net, -net]),
            low=np.hstack([floor, np.full_like(limits, -np.inf)]),
            high=np.hstack([ceiling, limits]),
            critical=CRITICAL_SHARE * np.hstack([ceiling - floor, limits]),
            cost=abs(soc - [state.soc_kwh for state in states]).sum(axis=1),
        )

    def simulate(self, states: Sequence[CityState]) -> tuple[Any, Any]:
        """Each battery's charge in kWh after the step, and the district's net load in kW during it."""
        results = self.run_batteries(states)
        net = np.array([state.idle_load_kw for state in states]) + results[..., 1].sum(axis=1)
        return results[..., 0].round(_DIGITS), net.round(_DIGITS)

    def run_batteries(self, states: Sequence[CityState]) -> Any:
        """By state and battery: the charge after the step, and the power that really flows."""
        run, places = self.district.run_battery, range(len(self._capacities))
        return np.array([list(map(run, places, state.soc_kwh, state.power_kw, state.worn_kwh)) for state in states])

    def calls(self, state: CityState) -> Mapping[str, Sequence[Call]]:
        return self._calls

    def hold(self, state: CityState) -> Call:
        return self.call(0, state.power_kw[0])

    def features(self, states: Sequence[CityState], readings: Sequence[ViolationState]) -> list[dict[str, float]]:
        """Charges are shares of capacity, and powers of the largest battery's."""
        batteries = self.district.batteries
        unit, rows = max(battery.power_kw for battery in batteries), []
        for state, violations, after, net in zip(states, readings, *self.simulate(states), strict=True):
            row = {
                "import_room": (state.import_limit_kw - net) / unit,
                "export_room": (state.export_limit_kw + net) / unit,
                "idle_load": state.idle_load_kw / unit,
                "band.low": state.soc_band[0],
                "band.high": state.soc_band[1],
            }
            for battery, soc, end, power in zip(batteries, state.soc_kwh, after, state.power_kw, strict=True):
                shown = {"soc": soc / battery.capacity_kwh, "soc_after": end / battery.capacity_kwh, "p": power / unit}
                row |= {f"{word}.b{battery.building}": value for word, value in shown.items()}
            rows.append(row | severity_features(violations))
        return rows

    def allowed(self, state: CityState) -> np.ndarray:
        """The least power of each battery that the baselines may set, and the most. Orders narrow these."""
        return np.outer([-1.0, 1.0], [battery.power_kw for battery in self.district.batteries])

    def rule(self, state: CityState) -> Call:
        [soc], [net] = self.simulate([state])
        return self.call(*dispatch.relieve(self.district, state, soc, net, self.allowed(state)))

    def opf(self, state: CityState) -> list[Call]:
        best = dispatch.cheapest(self.district, state, self.allowed(state)) or state
        return [self.call(index, power) for index, power in enumerate(best.power_kw) if power != state.power_kw[index]]

    def describe(self, state: CityState, violations: ViolationState) -> str:
        [ends], [net_kw] = self.simulate([state])
        batteries, violated = [], []
        for battery, soc, kwh, power in zip(self.district.batteries, state.soc_kwh, ends, state.power_kw, strict=True):
            name, start, end = f"b{battery.building}", soc / battery.capacity_kwh, kwh / battery.capacity_kwh
            batteries.append((end, f"{name} now {power:g}", f"{start:.0%} to {end:.0%}"))
            if sigma := violations.severity.get(f"soc/{battery.building}"):
                side = "low" if end < sum(state.soc_band) / 2 else "high"
                violated.append(f"{name} now {power:g} {side} {shown_severity(sigma)}")
        batteries.sort(key=lambda battery: -battery[0])
        for direction, word, place in (("import", "fullest", 0), ("export", "emptiest", -1)):
            if sigma := violations.severity.get(f"feeder/{direction}"):
                violated.append(f"feeder {direction} +{shown_severity(sigma)}, {word} {batteries[place][1]}")
        rows = [
            f"band {state.soc_band[0]:.0%} to {state.soc_band[1]:.0%}",
            f"feeder {net_kw:.1f} ({-state.export_limit_kw:g} to {state.import_limit_kw:g})",
            *(f"{named} {charges}" for _, named, charges in batteries),
        ]
        return "\n".join([*rows, "Violations:", *violated])


def _instructions(district: District) -> str:
    names = [f"b{battery.building}(kW)" for battery in district.batteries]
    calls = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
    return f"Clear the violations. Make one call: {calls}. Positive charges."


def _task(district: District, synthetic: bool) -> str:
    batteries = "\n".join(
        f"- building {b.building}, b{b.building}: {b.capacity_kwh:g} kWh, {-b.power_kw:g} to {b.power_kw:g} kW"
        for b in district.batteries
    )
    return (
        f"You operate the batteries of a {'synthetic ' * synthetic}district of buildings on one feeder. A time step is"
        f" {60 * district.step_hours:g} minutes. You control:\n{batteries}\n{_LEGEND}"
    )
