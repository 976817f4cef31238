"""Settings and readings in an operator's words, with their units."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from silr_rl.domains.diagrams import Change
from silr_rl.domains.power.levers import CLOSED, POSITION, RENEWABLE

if TYPE_CHECKING:
    from silr_rl.domains.power.plant import Plant


def changes(plant: "Plant", before: Any, after: Any) -> Iterator[Change]:
    """One for each lever that gives something else. A switch that closes comes before one that opens."""
    old, new = plant.given([before, after])
    moved = np.flatnonzero(abs(new - old) > [1e-9 * (lever.high - lever.low) for lever in plant.levers]).tolist()
    for n in sorted(moved, key=lambda n: plant.levers[n].quantity == CLOSED and not new[n]):
        device, text = plant.levers[n].device, _change(plant, after, n, old[n], new[n])
        yield Change(device.name, text, [*map(str, device.buses or [device.bus])], [*device.branches])


def _change(plant: "Plant", state: Any, n: int, old: float, new: float) -> str:
    quantity, kind, both = plant.levers[n].quantity, plant.levers[n].device.kind, f"{number(old)} → {number(new)}"
    if quantity == CLOSED:
        return "open → closed" if new else "closed → open"
    if quantity == POSITION:
        return f"{'tap' if kind == 'tap' else 'step'} {both}"
    if quantity == "vm_pu":
        return f"voltage set-point {both} p.u."
    if quantity == "q_mvar":
        return f"reactive power {both} Mvar" + (f" ({'injecting' if new > 0 else 'absorbing'})" if new else "")
    if kind == "shed":  # its set-point rises as its demand falls
        demand = plant.demand_mw(state, n)
        shed = f"{number(new)} MW shed, {new / demand:.0%}" if new else "none shed"
        return f"demand {number(demand - old)} → {number(demand - new)} MW ({shed})"
    if kind == "battery":
        return f"{_battery(old)} → {_battery(new)}"
    curtailed = plant.reach_of(state).most[n] - new if kind in RENEWABLE else 0.0
    return f"output {both} MW" + f" ({number(curtailed)} MW curtailed)" * bool(curtailed > 1e-9)


def _battery(mw: float) -> str:
    return f"{'discharging' if mw > 0 else 'charging'} {number(abs(mw))} MW" if mw else "idle"


def number(value: float) -> str:
    return np.format_float_positional(round(value, 9) + 0.0, 4, fractional=False, trim="-").replace("-", "−")


def reading(value: float, low: float, high: float, *, is_branch: bool) -> str:
    """With as many places as it takes to tell a violation from its limit."""
    value, least = (abs(value), 1) if is_branch else (value, 3)
    edge = min(max(value, low), high)
    places = next((n for n in range(least, 9) if value == edge or round(value, n) != round(edge, n)), 9)
    if is_branch:
        return f"{value:.{places}f}%"
    return f"{value:.{places}f} p.u." + ("" if value == edge else ", low" if value < edge else ", high")
