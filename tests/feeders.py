"""Generated grids in gym-anm's format."""

import json
import random

SLACK = [0, 0, 0, None, 200, -200, 200, -200, *[None] * 7]


def load(number, bus, peak):
    return [number, bus, -1, 0.2, 0, -peak, *[None] * 9]


def generator(number, bus, peak):
    return [number, bus, 2, None, peak, 0, peak, -peak, 0.6 * peak, None, peak / 2, -peak / 2, None, None, None]


def battery(number, bus, peak):
    bends = [0.6 * peak, -0.6 * peak, peak / 2, -peak / 2]
    return [number, bus, 3, None, peak, -peak, peak, -peak, *bends, 2 * peak, 0, 0.9]


def chain():
    """Slack 0 - 1, which forks to 2 (a generator) and to 3 (a load and a battery)."""
    return {
        "baseMVA": 10,
        "bus": [[0, 0, 20, 1.0, 1.0], *([bus, 1, 20, 1.05, 0.95] for bus in (1, 2, 3))],
        "device": [SLACK[:], load(1, 3, 4), generator(2, 2, 5), battery(3, 3, 2)],
        "branch": [[0, 1, 0.01, 0.02, 0, 10, 1, 0], [1, 2, 0.01, 0.02, 0, 2, 1, 0], [3, 1, 0.01, 0.02, 0, 2, 1, 0]],
    }


def feeder(buses=120, seed=0, ties=4):
    """A tree with taps, phase shifts and line charging, and ties that close loops so that the shifts move power."""
    rng = random.Random(seed)
    parent = {bus: max(1, bus // 2 - rng.randrange(2)) if bus > 1 else 0 for bus in range(1, buses)}
    below = dict.fromkeys(range(buses), 1)
    for bus in reversed(parent):
        below[parent[bus]] += below[bus]
    pairs = [(parent[bus], bus) for bus in parent] + [(buses - 1 - n, buses // 2 + n) for n in range(ties)]
    branches = []
    for number, (one, other) in enumerate(pairs):
        scale, is_tie = 0.05 / below[other] ** 0.7, number >= len(parent)
        tap = rng.uniform(0.995, 1.005) if is_tie or number % 9 == 0 else 1
        shift = rng.choice([0.2, 359.8]) if is_tie or number % 13 == 5 else 0
        impedance = [scale * rng.uniform(0.5, 1.5), scale * rng.uniform(1, 3), rng.uniform(0, 0.001)]
        ends = [other, one] if number % 5 == 3 else [one, other]
        branches.append([*ends, *impedance, None if number == 7 else 1.2 + 0.15 * below[other], tap, shift])
    devices = [SLACK[:], *(load(bus, bus, 0.12) for bus in parent)]
    for number, bus in enumerate(rng.sample(range(buses // 3, buses), 12), buses):
        devices.append(battery(number, bus, 1.0) if number % 4 == 0 else generator(number, bus, 2.0))
    bus_rows = [[0, 0, 20, 1.0, 1.0], *([bus, 1, 20, 1.05, 0.95] for bus in parent)]
    return {"baseMVA": 10, "bus": bus_rows, "device": devices, "branch": branches}


def save(path, network):
    path.write_text(json.dumps(network))
    return path
