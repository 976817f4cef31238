"""Verdicts and rewards, against a deep copy of gym-anm's simulator and its `transition`."""

import random
from copy import deepcopy
from typing import Any

from benchmarks.measuring import median_seconds, timed
from silr_rl import Call, get_reward, load_suite
from silr_rl.domains.anm.state import p_ranges
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env


def verdict_rows(calls: int, baseline_calls: int) -> dict[str, Any]:
    """Every call is legal and no two are alike, so each needs a power flow. The baseline stops at the power flow."""
    suite, rng = load_suite("anm-dual:test"), random.Random(0)
    domain, reward = suite.domains[0], get_reward("geometric", stall_guard=True)
    situations = rng.choices(suite.starts(), k=calls)
    drawn = [_random_call(domain.grid, situation, rng) for situation in situations]

    def ours(part: slice) -> list[float]:
        return [reward(made.step) for made in Env().step(situations[part], drawn[part])]

    states = [domain.apply(s.state, call) for s, call in zip(situations[:baseline_calls], drawn, strict=False)]
    _transition(domain.grid, states[0])  # the first call imports solvers
    baseline = timed(lambda: [_transition(domain.grid, state) for state in states])[0] / len(states)
    batch = median_seconds(lambda: ours(slice(None)), repeats=9)
    alone = median_seconds(lambda: [ours(slice(i, i + 1)) for i in range(len(states))], repeats=9) / len(states)
    return {
        "batch": _row(baseline * calls, batch, calls=calls, baseline_calls_timed=len(states)),
        "one_call": _row(baseline, alone),
    }


def _row(baseline: float, ours: float, **details: int) -> dict[str, float]:
    return {**details, "baseline_seconds": baseline, "seconds": ours, "ratio": baseline / ours}


def _random_call(grid: Any, situation: Situation, rng: random.Random) -> Call:
    device, legal = rng.choice(list(zip(grid.controlled, p_ranges(grid, situation.state.potential_mw), strict=True)))
    return Call("set_power", {"device": device.id, "p_mw": rng.uniform(*legal)})


def _transition(grid: Any, state: Any) -> None:
    simulator = deepcopy(grid.simulator)
    for battery, soc in zip(grid.batteries, state.soc_mwh, strict=True):
        simulator.devices[battery.id].soc = soc / grid.base_mva
    columns = zip(
        (grid.loads, grid.generators, grid.controlled, grid.controlled),
        (state.load_mw, state.potential_mw, state.p_mw, state.q_mvar),
        strict=True,
    )
    simulator.transition(*({d.id: v for d, v in zip(devices, values, strict=True)} for devices, values in columns))
