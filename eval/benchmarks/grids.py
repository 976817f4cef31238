"""Verdicts and rewards on pandapower's networks, against its `runpp` alone."""

import random
import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Any

import pandapower as pp

from benchmarks.measuring import median_seconds
from silr_rl import get_reward
from silr_rl.domains.registry import get_domain
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env

# The share of the calls that each gets.
NETWORKS = {"case33bw": 1.0, "case118": 0.2, "case1354pegase": 0.02}


def grid_rows(calls: int, baseline_calls: int) -> dict[str, Any]:
    return {
        name: _row(name, max(2, round(share * calls)), max(1, baseline_calls // 10)) for name, share in NETWORKS.items()
    }


def _row(network: str, calls: int, baseline_calls: int) -> dict[str, Any]:
    """Each call sheds another amount of one load, so each needs a power flow."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "grid.yaml")).write_text(
            f"{{network: {network}, devices: [{{kind: shed, name: load_*}}]}}"
        )
        domain: Any = get_domain(f"grid:{path}")
    rng, reward, levers = random.Random(0), get_reward("geometric", stall_guard=True), domain.levers
    [found] = domain.read([state := domain.load({})])
    situations = [Situation("nominal", domain, state, found, found)] * calls
    chosen = rng.choices(range(len(levers)), k=calls)
    drawn = [domain.call({n: rng.uniform(levers[n].low, levers[n].high)}) for n in chosen]
    net, options = deepcopy(domain.network.net), {**domain.network.options, "numba": False}
    pp.runpp(net, **options)  # the first call imports solvers
    baseline = median_seconds(lambda: pp.runpp(net, **options), repeats=baseline_calls)
    ours = median_seconds(lambda: [reward(made.step) for made in Env().step(situations, drawn)], 5) / calls
    return {"calls": calls, "baseline_seconds": baseline, "seconds": ours, "ratio": baseline / ours}
