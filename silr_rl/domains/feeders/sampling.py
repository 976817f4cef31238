"""Scenarios that are known to be recoverable, and in which one limit presses on another.

Set-points are drawn first, and kept secret. Then a few lines are derated, and the voltage band narrowed, to a little
beyond what those set-points need. So a recovery exists, and it lies in a corner between several limits.
"""

import math
import random
from typing import TYPE_CHECKING, Any

import numpy as np

from silr_rl.domains.feeders.network import log_uniform, rounded

if TYPE_CHECKING:
    from silr_rl.domains.feeders.domain import FeederDomain, FeederState

OUTAGES = 0.25
_LEAST_RATING = 0.08  # of a line's own
_NARROWEST = 0.01  # p.u. on each side of 1


def sample_scenario(domain: "FeederDomain", rng: random.Random) -> dict[str, Any]:
    while True:
        start = domain.load(fields := _conditions(domain, rng))
        solution = domain.solve([start, _moved(domain, start, rng)])
        (before, after), voltages = abs(solution.loading_percent) / 100, solution.voltage_pu[1]
        if np.isfinite(solution.cost).all() and after.max() < 0.97 and abs(voltages - 1).max() < 0.11:
            break
    room, lines = log_uniform(rng, 0.05, 0.6), domain.feeder.lines
    # Lines whose flows the devices change, and above all the devices' own.
    sites = {device.bus for device in domain.devices}
    weights = [
        1e-9 + change * (8 if line.end in sites else 1) for line, change in zip(lines, abs(after - before), strict=True)
    ]
    derated = sorted({*rng.choices(range(len(lines)), weights, k=rng.randint(2, 12))})
    shares = {n: min(max(after[n] * (1.03 + room * rng.random()), _LEAST_RATING), 1) for n in derated}
    needed = (1 - voltages.min(), voltages.max() - 1)
    sides = [max(side * (1.03 + room * rng.random()), _NARROWEST) for side in needed]
    if rng.random() < 0.5:
        sides = [max(*sides, rng.choice((0, 0, 0.05)))] * 2
    low, high = (math.ceil(1000 * side) / 1000 for side in sides)
    return {
        **fields,
        "rating_mva": {lines[n].id: rounded(lines[n].rating * share) for n, share in shares.items()},
        "voltage_band": [round(1 - low, 3), round(1 + high, 3)],
    }


def _conditions(domain: "FeederDomain", rng: random.Random) -> dict[str, Any]:
    fields: dict[str, Any] = {"load_scale": round(rng.uniform(0.2, 1.2), 2)}
    if rng.random() < OUTAGES and domain.outages:
        fields |= {key: line for key, line in zip(("outage", "tie"), rng.choice(domain.outages), strict=True) if line}
    for key, least in (("customer_mw", 0.0), ("available_mw", rng.choice((0.0, 0.5, 0.5))), ("soc_mwh", 0.0)):
        ids, ranges, _ = domain.tables[key]
        if ids:
            drawn = (min(rounded(most * rng.uniform(least, 1)), most) for _, most in ranges)
            fields[key] = dict(zip(ids, drawn, strict=True))
    return fields


def _moved(domain: "FeederDomain", start: "FeederState", rng: random.Random) -> "FeederState":
    """Of some random dispatches of a few levers, one under which the network is calm, as an operator's would be."""
    if (switchings := domain.switchings(start)) and rng.random() < 0.5:
        start = domain.moved(start, rng.choice(switchings))
    now, least, most = domain.reach_of(start)
    movable = len(now) - len(domain.switches)  # those come last
    drawn, count = [], min(rng.randint(3, 7), movable)
    for _ in range(rng.choice((8, 64, 64))):
        points = now.tolist()
        for n in rng.sample(range(movable), count):
            points[n] = domain.levers[n].nearest(rng.uniform(least[n], most[n]), least[n], most[n])
        drawn.append(start._replace(set_points=tuple(points)))
    levels = domain.levels(drawn, domain.solve(drawn))
    return drawn[int(np.nan_to_num((levels**2).sum(axis=1), nan=np.inf).argmin())]
