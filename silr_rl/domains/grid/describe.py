"""What a policy is told of a network: its task, its tool, and a state as text or as numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from silr_rl.domains.fields import Array
from silr_rl.domains.grid.devices import Device
from silr_rl.domains.grid.names import shorthand
from silr_rl.domains.grid.network import Network
from silr_rl.domains.grid.state import GridState, Lever, Point, States
from silr_rl.domains.protocol import Shorthand
from silr_rl.domains.relief import NOISE, Meters, reach
from silr_rl.domains.set_points import shown_severity
from silr_rl.verifier import ViolationState, by_family

TOOL = "set_power"
ROWS_PER_FAMILY = 6
LEVERS_PER_ELEMENT = 4
MAX_LISTED = 20

INSTRUCTIONS = "Clear the violations. Make one call to a listed lever, as in name(number)."
_ENDINGS = {"p_mw": "", "q_mvar": "_q", "vm_pu": "_v"}
_LEGEND = """\
Positive power is injected, so a battery charges at a negative set-point. The p_mw of a renewable is a cap on its \
output, and that of a load is the power to shed.
The state lists the levers that can still relieve a violation: a device's name stands for its p_mw, with _q for its \
q_mvar, and with _v for its vm_pu. `now` is what it gives, and `min` and `max` how far it can go at present. \
Then come the worst violations, each with those levers, the strongest first. `line_3 +20%` is loaded 20% above its \
limit, and `bus 4 low 0.01` is 0.01 p.u. below its band. Injecting active or reactive power raises nearby voltages."""


def lever_name(lever: Lever) -> str:
    return shorthand(lever.device.name) + _ENDINGS[lever.quantity]


def shorthands(levers: Sequence[Lever]) -> dict[str, Shorthand]:
    def arguments(lever: Lever) -> tuple[str, ...]:
        return tuple(lever.device.levers) if lever.quantity == "p_mw" else (lever.quantity,)

    own = {lever_name(lever): Shorthand(TOOL, {"device": lever.device.name}, arguments(lever)) for lever in levers}
    return own | {TOOL: Shorthand(TOOL, {}, ("device", "p_mw", "q_mvar"))}


def task(network: Network) -> str:
    def row(device: Device) -> str:
        ranges = ", ".join(f"{key} {low:g} to {high:g}" for key, (low, high, _) in device.levers.items())
        return f"- {device.name}, {device.kind}, at bus {network.injectors[device.place].bus}: {ranges}"

    devices = network.devices
    listed = "\n".join(map(row, devices)) if len(devices) <= MAX_LISTED else f"- {len(devices)} devices"
    return f"You operate an electricity grid of {len(network.buses)} buses. You control:\n{listed}\n{_LEGEND}"


def tool(devices: Sequence[Device]) -> dict[str, Any]:
    meanings = {
        "p_mw": "Active power in MW.",
        "q_mvar": "Reactive power in MVAr.",
        "vm_pu": "The voltage to hold, in p.u.",
    }
    taken = {key for device in devices for key in device.levers}
    return {
        "name": TOOL,
        "description": "Change one device's set-points. Those that are left out stay as they are.",
        "parameters": {
            "type": "object",
            "properties": {
                "device": {"type": "string", "description": "The device.", "enum": [own.name for own in devices]},
                **{key: {"type": "number", "description": text} for key, text in meanings.items() if key in taken},
            },
            "required": ["device"],
        },
    }


def describe(
    states: States, state: GridState, violations: ViolationState, elements: Sequence[str], level: Array, slope: Array
) -> str:
    """`level` and `slope` are as for `relieve`."""
    point, rows, named = states.point([state]), [], set()
    strength = reach(Meters(level, slope, point.active[:, 0], point.least[:, 0], point.most[:, 0]))
    for family, severities in by_family(violations.severity).items():
        worst = sorted(severities, key=lambda element: -severities[element])[:ROWS_PER_FAMILY]
        for element in worst:
            place, name, size = elements.index(element), element.partition("/")[2], shown_severity(severities[element])
            own = strength[place]
            strongest = [
                n
                for n in np.argsort(-own.round(6), kind="stable")[:LEVERS_PER_ELEMENT].tolist()
                if own[n] > max(0.05 * own.max(), NOISE)
            ]
            what = (
                f"{name} +{size}%"
                if family == "loading"
                else f"bus {name} {'high' if level[place] > 0 else 'low'} {size}"
            )
            rows.append(f"{what}: {' '.join(lever_name(states.levers[n]) for n in strongest) or 'no lever'}")
            named.update(strongest)
        if rest := len(severities) - len(worst):
            rows.append(f"and {rest} smaller of {family}")
    ranges = np.column_stack([point.active, point.least, point.most]) + 0.0
    levers = [
        "{} now {:.4g} min {:.4g} max {:.4g}".format(lever_name(states.levers[n]), *ranges[n]) for n in sorted(named)
    ]
    switched = [f"{key} {name}" for key, name in state.topology._asdict().items() if name]
    return "\n".join([*switched, *levers, "Violations:", *rows])


def features(states: States, point: Point, elements: Sequence[str], levels: Array) -> list[dict[str, float]]:
    """A set-point is a share of its lever's range. A loading or a voltage is at its limit at ±1."""
    loads = [place for place, own in enumerate(states.network.injectors) if own.table == "load"]
    nominal = sum(states.network.injectors[place].power.real for place in loads) or 1.0
    columns = {"load": point.power.real[loads].sum(axis=0) / nominal}
    for n, lever in enumerate(states.levers):
        zero = (lever.low + lever.high) / 2 if lever.quantity == "vm_pu" else 0.0
        unit, name = max(abs(lever.low - zero), abs(lever.high - zero)), lever_name(lever)
        columns[f"now.{name}"] = (point.active[n] - zero) / unit
        if n in states.renewables or n in states.batteries:
            columns[f"max.{name}"] = point.most[n] / unit
        if n in states.batteries:
            columns[f"min.{name}"] = point.least[n] / unit
    is_voltage = np.char.startswith(elements, "voltage/")
    columns["lowest_voltage"], columns["highest_voltage"] = (
        levels[is_voltage].min(axis=0),
        levels[is_voltage].max(axis=0),
    )
    columns["highest_loading"] = abs(levels[~is_voltage]).max(axis=0, initial=0)
    names = [*columns, *(element.replace("/", ".") for element in elements)]
    return [dict(zip(names, row, strict=True)) for row in np.vstack([*columns.values(), levels]).T.tolist()]
