"""The task and the tool as a capable model is told of them. They explain the grid and give no advice on any state."""

from typing import Any

from silr_rl.domains.anm.grid import Grid

_LEGEND = """\
The state has a row for each device, in MW: `load` is the demand at its bus, `limit` the rating of the line that feeds \
that bus, `now` its set-point, and `min` and `max` how far it can go at present.
Then come the violations. `line 1-3 export +20%` is a line loaded 20% above its rating by power that flows towards the \
slack bus; `import` flows away from it. `bus 4 high 0.01` is a voltage 0.01 p.u. above its band. Injecting active or \
reactive power raises nearby voltages."""


def task(grid: Grid) -> str:
    lines = ", ".join(line.id for line in grid.lines)
    devices = "\n".join(
        f"- device {device.id}, {device.name}, at bus {device.bus}: {device.p_range[0]:g} to {device.p_range[1]:g} MW,"
        f" {device.q_range[0]:g} to {device.q_range[1]:g} MVAr"
        for device in grid.controlled
    )
    return (
        f"You operate an electricity distribution grid. Bus {grid.slack_bus} is the slack bus, which balances it, and"
        f" the lines are {lines}. You control:\n{devices}\n"
        f"Positive power is injected into the grid, so a battery charges at a negative set-point.\n{_LEGEND}"
    )


def tool(grid: Grid, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "description": "Set one device's power. The others keep their set-points.",
        "parameters": {
            "type": "object",
            "properties": {
                "device": {"type": "integer", "description": "The device.", "enum": [d.id for d in grid.controlled]},
                "p_mw": {"type": "number", "description": "Active power in MW."},
                "q_mvar": {"type": "number", "description": "Reactive power in MVAr; unchanged if left out."},
            },
            "required": ["device", "p_mw"],
        },
    }
