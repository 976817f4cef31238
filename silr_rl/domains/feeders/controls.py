"""The tap changer, capacitor banks and switches of a generated network. They have a stream of draws of their own."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from silr_rl.domains.feeders.network import Feeder, Line, log_uniform, rounded
from silr_rl.domains.grid.description import Prices
from silr_rl.domains.power.levers import Device, Lever, control_lever, shorthand

FIRST_WITH_CONTROLS = 10_000
_NAMES = {
    "tap": ("trafo_{count}", "Trafo {count}-{bus}", "OLTC", "T{bus}", "Main transformer", "tap{bus}"),
    "capacitor": ("capacitor{bus}", "Cap {bus}", "shunt_{count}", "CB{bus}", "Bank {bus}"),
    "switch": ("switch_{count}", "S{count}", "Switch {count}", "LBS {count}", "line_{count}"),
}
_PRICES = Prices()


class Control(NamedTuple):
    """`step` is the share by which a step lowers the supply's voltage, or the MVAr that it adds at 1 p.u."""

    lever: Lever
    step: float = 0.0


def generate_controls(number: int, feeder: Feeder) -> list[Control]:
    """Each network from FIRST_WITH_CONTROLS on has some."""
    rng, found = random.Random(f"feeder/{number}/controls"), list[Control]()
    while number >= FIRST_WITH_CONTROLS and not found:
        found = [*_drawn(rng, feeder)]
    return found


def _drawn(rng: random.Random, feeder: Feeder) -> Iterator[Control]:
    taken, styles = {lever.name for lever in feeder.levers}, {kind: rng.choice(each) for kind, each in _NAMES.items()}
    prices = log_uniform(rng, 0.3, 3)

    def lever(kind: str, bus: int, count: int, steps: tuple[int, int, int], *branches: str) -> Lever:
        name = styles[kind].format(bus=bus, count=count)
        name = f"{kind}_{len(taken)}" if shorthand(name) in taken else name
        taken.add(shorthand(name))
        device = Device(id=name, name=name, kind=kind, bus=bus, branches=branches)
        return control_lever(device, *steps, price=rounded(prices * getattr(_PRICES, kind)))

    if rng.random() < 0.7:
        steps, percent = rng.choice(((2, 2.5), (4, 1.5), (4, 2.0), (8, 1.0), (9, 1.25)))
        position = rng.choice((0, 0, 0, -1, 1))
        yield Control(lever("tap", 1, 0, (-steps, steps, position), feeder.lines[0].id), percent / 100)
    peak = sum(feeder.loads).real
    for count, bus in enumerate(rng.sample(range(2, len(feeder.loads)), rng.choice((0, 1, 1, 2)))):
        steps = rng.choice((1, 2, 4, 6))
        position = rng.choice((0, 0, rng.randint(0, steps)))
        yield Control(
            lever("capacitor", bus, count, (0, steps, position)), rounded(peak * rng.uniform(0.1, 0.5) / steps)
        )
    switched: dict[Line, None] = {}
    for tie in [line for line in feeder.lines if line.open][:2] if rng.random() < 0.7 else ():
        loop = sorted(_path(feeder, tie.start) ^ _path(feeder, tie.end))
        switched |= dict.fromkeys(
            [tie, *(feeder.lines[n] for n in rng.sample(loop, min(len(loop), rng.randint(1, 3))))]
        )
    for line in switched:
        yield Control(lever("switch", line.start, feeder.lines.index(line) - 1, (0, 1, not line.open), line.id))


def _path(feeder: Feeder, bus: int) -> set[int]:
    """The places of the lines from a bus to the slack. A bus's own line is the one before its number."""
    return {bus - 1} | _path(feeder, feeder.lines[bus - 1].start) if bus else set()
