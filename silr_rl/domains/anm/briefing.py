"""The task and the tool as a capable model is told of them. They explain the grid and give no advice on any state."""

from typing import Any

from silr_rl.domains.anm.grid import Grid

# Past this many lines or devices, the task leaves their lists out.
MAX_LISTED = 20


def task(grid: Grid, legend: str) -> str:
    lines = f"the lines are {', '.join(line.id for line in grid.lines)}"
    devices = "\n".join(
        f"- device {device.id}, {device.name}, at bus {device.bus}: {device.p_range[0]:g} to {device.p_range[1]:g} MW,"
        f" {device.q_range[0]:g} to {device.q_range[1]:g} MVAr"
        for device in grid.controlled
    )
    if len(grid.lines) > MAX_LISTED:
        lines = f"it has {len(grid.lines)} lines"
    if len(grid.controlled) > MAX_LISTED:
        devices = f"- {len(grid.generators)} generators and {len(grid.batteries)} batteries, named after their numbers"
    return (
        f"You operate an electricity distribution grid. Bus {grid.slack_bus} is the slack bus, which balances it, and"
        f" {lines}. You control:\n{devices}\n"
        f"Positive power is injected into the grid, so a battery charges at a negative set-point.\n{legend}"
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
