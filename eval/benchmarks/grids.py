"""Verdicts with rewards on pandapower's networks, against other libraries' bare power flows on one thread."""

import random
import tempfile
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandapower as pp
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.measuring import least_seconds
from silr_rl import Call, get_reward
from silr_rl.domains.registry import get_domain
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env

# The share of the calls that each gets.
NETWORKS = {"case33bw": 1.0, "case118": 0.2, "case1354pegase": 0.02}
PEERS = {
    "lightsim2grid": peers.lightsim2grid,
    "lightsim2grid, one at a time": peers.lightsim2grid_singly,
    "power-grid-model": peers.power_grid_model,
    "pandapower": peers.pandapower,
}
SAME_PU = 1e-6
_SHEDDING = "{kind: shed, name: load_*}"


def grid_rows(calls: int, slow_calls: int) -> dict[str, Any]:
    """pandapower gets only the first `slow_calls`."""
    warnings.simplefilter("ignore")  # the peers remark on old tables
    with threadpool_limits(1):
        rows = {name: network_row(name, max(2, round(share * calls)), slow_calls) for name, share in NETWORKS.items()}
        return rows | {"controls": controls_row(max(2, calls // 10))}


def network_row(network: str, count: int, slow_calls: int, others: Any = PEERS) -> dict[str, Any]:
    """Each call sheds another amount of one load. No side enforces reactive limits, but for one row of ours."""
    domain, limited = (grid(f"network: {network}, enforce_q_lims: {on}", _SHEDDING) for on in ("false", "true"))
    calls, start = _set_points(domain, count), domain.load({})
    states = [domain.apply(start, call) for call in calls]
    solution, net = domain.solve(states), domain.as_pandapower(start)
    pp.runpp(net, numba=False, lightsim2grid=False)
    loads, voltages = -solution.point.power[:, domain.states.loads], solution.flows.voltage_pu
    sides = {"ours": (verdicts(domain, calls), count), "ours with reactive limits": (verdicts(limited, calls), count)}
    sides["ours, one at a time"] = verdicts(domain, few := calls[: count // 5 + 1], singly=True), len(few)
    differences = {}
    for peer, prepare in others.items():
        rows = min(count, slow_calls) if peer == "pandapower" else count
        for way, solve in prepare(deepcopy(net), loads[:rows]).items():
            sides[f"{peer}: {way}"] = solve, rows
            differences[f"{peer}: {way}"] = float(abs(solve() - voltages[:rows]).max())
    if not all(difference < SAME_PU for difference in differences.values()):
        raise AssertionError(f"the voltages differ on {network}: {differences}")
    seconds = least_seconds(sides)
    fastest = min((name for name in seconds if not name.startswith("ours")), key=seconds.__getitem__)
    return {
        "calls": count,
        "seconds_per_call": seconds,
        "largest_difference_pu": differences,
        "fastest_peer": fastest,
        "ratio": seconds[fastest] / seconds["ours"],
    }


def controls_row(count: int) -> dict[str, Any]:
    """On `mv_oberrhein`, whose switches allow hundreds of different transfers."""
    domain = grid("network: mv_oberrhein", f'{_SHEDDING}, {{kind: tap, name: "*"}}, {{kind: switch, name: "*"}}')
    rng, start = random.Random(0), domain.load({})
    taps = [n for n in domain.controls if n not in domain.switches]
    batches = {
        "set-points": _set_points(domain, count),
        "taps": [domain.call({n: rng.choice(domain.levers[n].listed)}) for n in rng.choices(taps, k=count)],
        "switches": [*map(domain.call, rng.choices(domain.switchings(start), k=count))],
    }
    seconds = least_seconds({name: (verdicts(domain, calls), count) for name, calls in batches.items()})
    return {"calls": count, "different_switchings": len({*map(repr, batches["switches"])}), "seconds_per_call": seconds}


def grid(settings: str, devices: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "grid.yaml")).write_text(f"{{{settings}, devices: [{devices}]}}")
        return get_domain(f"grid:{path}")


def verdicts(domain: Any, calls: Sequence[Call], singly: bool = False) -> Callable[[], list[float]]:
    [found], env = domain.read([state := domain.load({})]), Env()
    here, reward = Situation("nominal", domain, state, found, found), get_reward("geometric", stall_guard=True)
    batches = [[call] for call in calls] if singly else [calls]
    return lambda: [reward(made.step) for batch in batches for made in env.step([here] * len(batch), batch)]


def _set_points(domain: Any, count: int) -> list[Call]:
    rng, levers = random.Random(0), domain.levers
    chosen = rng.choices([n for n, lever in enumerate(levers) if lever.device.kind == "shed"], k=count)
    return [domain.call({n: rng.uniform(levers[n].low, levers[n].high)}) for n in chosen]
