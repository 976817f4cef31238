"""The tools that move levers, and their short forms. A network is offered only those that it has levers for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from silr_rl.domains.power.levers import CLOSED, POSITION, Lever
from silr_rl.domains.protocol import Shorthand, tool_schema
from silr_rl.verifier import Call

POWER_TOOL, POSITION_TOOL, SWITCH_TOOL = "set_power", "set_position", "switch"
MEANINGS = {"p_mw": "Active power in MW.", "q_mvar": "Reactive power in MVAr.", "vm_pu": "The voltage to hold, in p.u."}
# The arguments of SWITCH_TOOL, with the set-point that each gives the switch that it names.
VERBS = {"close": 1.0, "open": 0.0}
_SWITCHINGS = {"close": ("close",), "open": ("open",), "transfer": ("close", "open")}
LEGENDS = {
    POSITION: "\nA tap or a capacitor takes a whole position, and each step that it moves has a small price.",
    CLOSED: "\nA switch is worked by close(a) or open(b). transfer(a,b) does both at once, so that no load is cut off.",
}


def tool_of(lever: Lever) -> str:
    return {POSITION: POSITION_TOOL, CLOSED: SWITCH_TOOL}.get(lever.quantity, POWER_TOOL)


def schemas(levers: Sequence[Lever]) -> Iterator[dict[str, Any]]:
    def devices(tool: str) -> dict[str, Any]:
        names = [*dict.fromkeys(lever.device.name for lever in levers if tool_of(lever) == tool)]
        return {"device": {"type": "string", "description": "The device.", "enum": names}}

    taken = {lever.quantity for lever in levers}
    if not taken or taken & MEANINGS.keys():
        numbers = {key: {"type": "number", "description": text} for key, text in MEANINGS.items() if key in taken}
        description = "Change one device's set-points. Those that are left out stay as they are."
        yield tool_schema(POWER_TOOL, description, devices(POWER_TOOL) | numbers, ["device"])
    if POSITION in taken:
        properties = devices(POSITION_TOOL) | {POSITION: {"type": "integer", "description": "The step to stand at."}}
        yield tool_schema(POSITION_TOOL, "Move a tap changer or a capacitor bank.", properties, [*properties])
    if names := [lever.name for lever in levers if lever.quantity == CLOSED]:
        verbs = {verb: {"type": "string", "description": f"The switch to {verb}.", "enum": names} for verb in VERBS}
        yield tool_schema(SWITCH_TOOL, "Close a switch, open one, or do both at once to transfer load.", verbs, [])


def shorthands(levers: Sequence[Lever]) -> dict[str, Shorthand]:
    """That of a device's active power takes the device's other set-points after it."""
    short, quantities = {}, dict[str, list[str]]()
    for lever in levers:
        quantities.setdefault(lever.device.name, []).append(lever.quantity)
    for lever in (lever for lever in levers if lever.quantity != CLOSED):
        taken = quantities[lever.device.name] if lever.quantity == "p_mw" else [lever.quantity]
        short[lever.name] = Shorthand(tool_of(lever), {"device": lever.device.name}, tuple(taken))
    general = {POWER_TOOL: Shorthand(POWER_TOOL, {}, ("device", "p_mw", "q_mvar"))}
    if any(lever.quantity == POSITION for lever in levers):
        general[POSITION_TOOL] = Shorthand(POSITION_TOOL, {}, ("device", POSITION))
    if any(lever.quantity == CLOSED for lever in levers):
        general |= {word: Shorthand(SWITCH_TOOL, {}, verbs) for word, verbs in _SWITCHINGS.items()}
        general[SWITCH_TOOL] = general["transfer"]
    return short | {word: shorthand for word, shorthand in general.items() if word not in short}


def call_for(levers: Sequence[Lever], moves: Mapping[int, float]) -> Call:
    """`moves` sets levers of one device, or is a switching."""
    first = levers[min(moves)]
    if (tool := tool_of(first)) == SWITCH_TOOL:
        return Call(tool, {verb: levers[n].name for verb, wanted in VERBS.items() for n in moves if moves[n] == wanted})
    values = {levers[n].quantity: int(value) if tool == POSITION_TOOL else value for n, value in moves.items()}
    return Call(tool, {"device": first.device.name, **values})
