"""The controlled regimes, in which one can see why a reward fails. docs/analysis.md has the method."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any

from silr_rl.analysis.toy_worlds import COUPLING, HETEROGENEITY, Regime, trained_recovery
from silr_rl.errors import one_of, require_positive
from silr_rl.eval.statistics import cluster_interval
from silr_rl.rewards.arms import RewardFunction
from silr_rl.rewards.lookup import get_rewards
from silr_rl.runtime.progress import with_progress
from silr_rl.store.records import FORMAT

REGIMES = {"heterogeneity": HETEROGENEITY, "coupling": COUPLING}
POLICIES = ("linear", "mlp")
DEFAULT_ARMS = ("geometric", "geometric_potential", "scalar", "count", "count_drift", "verdict")
SIZE_RATIOS = (1, 2, 3, 4, 6, 10, 20)
COUPLINGS = (1.0, 1.5, 2.0, 2.5)
LIMITS = (2.5, 3.0, 3.5, 4.0)


def run_regimes(
    rewards: Iterable[str | RewardFunction] | None = None,
    *,
    seeds: int = 16,
    policy: str = "linear",
    sweeps: bool = False,
) -> dict[str, Any]:
    """What `silr regimes --json` prints: the recovery that each reward trains, as `<regime>.<arm>`.

    Args:
        rewards: arms or `file.py:function`, also with commas between them. They are shown SAFE_PROGRESS steps only.
        seeds: policies trained for each reward and regime.
        policy: `linear` or `mlp`.
        sweeps: also vary the families' size ratio, and the coupling and the limit.
    """
    require_positive(seeds=seeds)
    policy = one_of("policy", policy, POLICIES)
    chosen = get_rewards(rewards, default=DEFAULT_ARMS)
    ratios = {ratio: _with_size_ratio(ratio) for ratio in SIZE_RATIOS if sweeps}
    cells = {
        (c, limit): replace(COUPLING, coupling=c, limit=limit) for c, limit in product(COUPLINGS, LIMITS) if sweeps
    }
    jobs = list(product(dict.fromkeys([*REGIMES.values(), *ratios.values(), *cells.values()]), chosen, range(seeds)))
    rates: dict[Regime, dict[str, list[float]]] = {}
    for regime, arm, seed in with_progress("training policy", jobs):
        rate = trained_recovery(regime, chosen[arm], seed, policy == "mlp")
        rates.setdefault(regime, {}).setdefault(arm, []).append(rate)

    def means(regime: Regime) -> dict[str, float]:
        return {arm: fmean(by_seed) for arm, by_seed in rates[regime].items()}

    clusters = [str(seed) for seed in range(seeds)]
    swept = {
        "size_ratio": [{"ratio": ratio, "arms": means(regime)} for ratio, regime in ratios.items()],
        "coupling": [{"coupling": c, "limit": limit, "arms": means(regime)} for (c, limit), regime in cells.items()],
    }
    return {
        "format": FORMAT,
        "kind": "regimes",
        "seeds": seeds,
        "policy": policy,
        **{name: means(regime) for name, regime in REGIMES.items()},
        "untrained": {
            name: fmean(trained_recovery(replace(regime, iterations=0), None, seed, False) for seed in range(seeds))
            for name, regime in REGIMES.items()
        },
        "ci95": {
            name: {arm: cluster_interval(by_seed, clusters, (0, 1)) for arm, by_seed in rates[regime].items()}
            for name, regime in REGIMES.items()
        },
        "sweeps": swept if sweeps else None,
    }


def _with_size_ratio(ratio: float) -> Regime:
    """Large elements are drawn within 20% of `ratio` times the small one's mean, so that 10 is the regime itself."""
    mean = ratio * fmean(HETEROGENEITY.small_range)
    return replace(HETEROGENEITY, large_range=(mean * 4 / 5, mean * 6 / 5))
