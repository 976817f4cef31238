"""What a policy is told of the district and its state. None of it is a result of search."""

from collections.abc import Sequence
from typing import Any

from silr_rl.domains.citylearn.district import District
from silr_rl.domains.citylearn.state import CityState
from silr_rl.domains.set_points import shown_severity
from silr_rl.verifier import ViolationState

_LEGEND = """\
Positive power charges a battery and adds to the feeder's load. A set-point holds for one time step, and a battery \
stops when it is full or empty. Its charge after that step must lie within the band, and the feeder's net load within \
its limits.
The state has the band, the feeder's net load and limits in kW, and a row for each battery, the fullest first: \
`now` is its set-point in kW, and then come its charge before and after the step. In the violations, `low 0.5` is a \
charge that ends 0.5 kWh below the band, and `feeder import +3` a net load 3 kW beyond the limit."""


def instructions(district: District) -> str:
    names = [f"b{battery.building}(kW)" for battery in district.batteries]
    calls = ", ".join(names) if len(names) <= 8 else f"{names[0]} to {names[-1]}"
    return f"Clear the violations. Make one call: {calls}. Positive charges."


def task(district: District, synthetic: bool) -> str:
    batteries = "\n".join(
        f"- building {b.building}, b{b.building}: {b.capacity_kwh:g} kWh, {-b.power_kw:g} to {b.power_kw:g} kW"
        for b in district.batteries
    )
    return (
        f"You operate the batteries of a {'synthetic ' * synthetic}district of buildings on one feeder. A time step is"
        f" {60 * district.step_hours:g} minutes. You control:\n{batteries}\n{_LEGEND}"
    )


def tool(district: District, name: str) -> dict[str, Any]:
    numbers = [battery.building for battery in district.batteries]
    return {
        "name": name,
        "description": "Set the power of one building's battery. The others keep their set-points.",
        "parameters": {
            "type": "object",
            "properties": {
                "building": {"type": "integer", "description": "The building.", "enum": numbers},
                "power_kw": {"type": "number", "description": "Power in kW; positive charges."},
            },
            "required": ["building", "power_kw"],
        },
    }


def describe(
    district: District, state: CityState, violations: ViolationState, soc_after: Sequence[float], net_kw: float
) -> str:
    batteries, violated = [], []
    for battery, soc, after, power in zip(district.batteries, state.soc_kwh, soc_after, state.power_kw, strict=True):
        name, start, end = f"b{battery.building}", soc / battery.capacity_kwh, after / battery.capacity_kwh
        batteries.append((end, f"{name} now {power:g}", f"{start:.0%} to {end:.0%}"))
        if sigma := violations.severity.get(f"soc/{battery.building}"):
            side = "low" if end < sum(state.soc_band) / 2 else "high"
            violated.append(f"{name} now {power:g} {side} {shown_severity(sigma)}")
    batteries.sort(key=lambda battery: -battery[0])
    for direction, word, (_, named, _) in (("import", "fullest", batteries[0]), ("export", "emptiest", batteries[-1])):
        if sigma := violations.severity.get(f"feeder/{direction}"):
            violated.append(f"feeder {direction} +{shown_severity(sigma)}, {word} {named}")
    rows = [
        f"band {state.soc_band[0]:.0%} to {state.soc_band[1]:.0%}",
        f"feeder {net_kw:.1f} ({-state.export_limit_kw:g} to {state.import_limit_kw:g})",
        *(f"{named} {charges}" for _, named, charges in batteries),
    ]
    return "\n".join([*rows, "Violations:", *violated])
