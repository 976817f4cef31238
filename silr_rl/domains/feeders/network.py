"""Generating a network from its number. Stored scenarios name only that number, so no draw here may ever change.

Impedances are in p.u. of 1 MVA. Ratings are currents, given as MVA at 1 p.u.
"""

import math
import random
from dataclasses import dataclass, replace
from typing import NamedTuple

from silr_rl.domains.feeders.names import device_names
from silr_rl.domains.power.levers import RENEWABLE, Device, Lever, shorthand
from silr_rl.domains.set_points import spaced_set_points

FEWEST_BUSES, MOST_BUSES = 10, 150
_KINDS = {"solar": 3, "wind": 3, "battery": 3, "generator": 1, "shed": 2}  # with their weights
_SET_POINTS = 25
BAND = (0.95, 1.05)


class Line(NamedTuple):
    """A line or the transformer. One that is `open` can be closed to supply buses after an outage."""

    id: str
    start: int
    end: int
    impedance: complex
    rating: float
    open: bool = False


class Site(NamedTuple):
    """A device's kind, place and size in MW, and the peak of the large customer at its bus, if it has one."""

    kind: str
    bus: int
    size: float
    customer: float


@dataclass(frozen=True)
class Feeder:
    """Bus 0 is the slack, and the transformer joins it to bus 1.

    Attributes:
        loads: each bus's usual peak, in MVA.
        customers: by bus, the peak in MW of a large customer, whose demand varies by itself.
    """

    kilovolts: float
    slack_pu: float
    lines: tuple[Line, ...]
    loads: tuple[complex, ...]
    customers: dict[int, float]
    levers: tuple[Lever, ...]


def generate(number: int) -> Feeder:
    rng = random.Random(f"feeder/{number}")
    count = min(max(round(log_uniform(rng, 8, 170)), FEWEST_BUSES), MOST_BUSES)
    low_voltage = rng.random() < 0.35
    peak = log_uniform(rng, 0.08, 0.6) if low_voltage else log_uniform(rng, 2, 40)
    straight = rng.uniform(0.4, 0.9)
    parents = [0, 0, *(bus - 1 if rng.random() < straight else rng.randrange(1, bus) for bus in range(2, count))]
    shares = [0.0, *(rng.uniform(0.1, 1) ** 2 for _ in range(1, count))]
    demand = [peak * share / sum(shares) for share in shares]
    sites = _sites(rng, parents, demand)
    return Feeder(
        kilovolts=0.4 if low_voltage else rng.choice((10, 11, 20, 33)),
        slack_pu=rng.choice((1.0, 1.0, 1.01, 1.02)),
        lines=_lines(rng, parents, demand, sites, low_voltage),
        loads=tuple(complex(rounded(mw), rounded(mw * rng.uniform(0.15, 0.5))) for mw in demand),
        customers={site.bus: site.customer for site in sites if site.customer},
        levers=_levers(rng, sites),
    )


def _sites(rng: random.Random, parents: list[int], demand: list[float]) -> list[Site]:
    """From a few small devices in a town to power stations on a thin rural line. Half lie at the ends of lines."""
    count, free, sites = rng.randint(3, min(10, len(parents) - 4)), [*range(2, len(parents))], []
    usual_size = sum(demand) * log_uniform(rng, 0.5, 8) / count
    kinds = [rng.choice(("solar", "wind")), *rng.choices([*_KINDS], [*_KINDS.values()], k=count - 1)]
    for kind in kinds:
        ends = [bus for bus in free if bus not in parents]
        free.remove(bus := rng.choice(ends if ends and rng.random() < 0.6 else free))
        size = usual_size * log_uniform(rng, 0.5, 2) * (1.4 if kind in RENEWABLE else 0.7)
        customer = size * rng.uniform(0.4, 0.9) if rng.random() < 0.65 else 0.0
        sites.append(Site(kind, bus, rounded(size), rounded(size if kind == "shed" else customer)))
    return sites


def _lines(
    rng: random.Random, parents: list[int], demand: list[float], sites: list[Site], low_voltage: bool
) -> tuple[Line, ...]:
    """Rated for the ordinary load and for most of the devices beyond them. Scenarios derate some."""
    buses, at = range(1, len(parents)), {site.bus: site for site in sites}
    load = _beyond(parents, demand)
    added = _beyond(parents, [at[bus].size if bus in at else 0.0 for bus in range(len(parents))])
    lengths = [0.0, rng.uniform(0.3, 3), *(rng.uniform(0.3, 2) for _ in buses[1:])]
    drops = [0.0]
    for bus in buses:
        drops.append(drops[parents[bus]] + lengths[bus] * (load[bus] + 0.5 * added[bus]))
    per_length = log_uniform(rng, 0.03, 0.16) / max(drops)
    angle = rng.uniform(0.15, 0.5) if low_voltage else rng.uniform(0.5, 1.25)
    firm, thinnest = rng.uniform(0.4, 0.8), load[1] * rng.uniform(0.3, 0.8)

    def impedance(length: float, angle: float) -> complex:
        return per_length * length * complex(math.cos(angle), math.sin(angle))

    def rating(bus: int) -> float:
        return rounded(max(load[bus] + firm * added[bus], thinnest) * rng.uniform(1.1, 1.5))

    lines = [Line("trafo_0", 0, 1, impedance(lengths[1], 1.4), rating(1))]
    lines += [Line(f"line_{n - 2}", parents[n], n, impedance(lengths[n], angle), rating(n)) for n in buses[1:]]
    meshed = rng.random() < 0.35
    for _ in range(rng.randint(1, 2 + len(parents) // 30)):
        start, end = sorted(rng.sample(buses, 2))
        tie = impedance(rng.uniform(1, 4), angle)
        lines.append(Line(f"line_{len(lines) - 1}", start, end, tie, rating(start), open=not meshed))
    return tuple(lines)


def _levers(rng: random.Random, sites: list[Site]) -> tuple[Lever, ...]:
    levers, reactive = [], rng.uniform(0.1, 0.9)
    names = device_names(rng, [(site.kind, site.bus) for site in sites])
    for number, (name, (kind, bus, size, _)) in enumerate(zip(names, sites, strict=True)):
        device = Device(id=f"device_{number}", name=name, kind=kind, bus=bus)
        if kind == "battery":
            mwh = rounded(size * rng.uniform(1, 4))
            device = replace(device, soc_range=(0.0, mwh), nominal_mwh=mwh / 2, efficiency=0.95)
        nominal = size if kind in RENEWABLE else rounded(size / 2) if kind == "generator" else 0.0
        active = _lever(device, "", "p_mw", -size if kind == "battery" else 0.0, size, nominal)
        levers.append(active.in_steps(size / 4) if kind == "shed" and rng.random() < 0.3 else active)
        if kind == "generator" and rng.random() < 0.25:
            levers.append(_lever(device, "_v", "vm_pu", 0.97, 1.03, 1.0))
        elif kind != "shed" and rng.random() < reactive:
            mvar = rounded(size * rng.uniform(0.25, 0.8))
            levers.append(_lever(device, "_q", "q_mvar", -mvar, mvar, 0.0))
    return tuple(levers)


def _lever(device: Device, ending: str, quantity: str, low: float, high: float, nominal: float) -> Lever:
    listed = spaced_set_points(low, high, _SET_POINTS)
    return Lever(shorthand(device.name) + ending, device, quantity, low, high, nominal, listed)


def _beyond(parents: list[int], amounts: list[float]) -> list[float]:
    """For each bus, the sum over it and all that it supplies."""
    sums = list(amounts)
    for bus in range(len(parents) - 1, 0, -1):
        sums[parents[bus]] += sums[bus]
    return sums


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return low * math.pow(high / low, rng.random())


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
