"""What a policy's recoveries cost, beside the optimiser's."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.rules import Env, Outcome, Rules
from silr_rl.policies.engineering import offered_by, opf_policy
from silr_rl.verifier import get_gate


def recovery_costs(env: Env, episodes: Sequence[Episode], beside_opf: bool) -> dict[str, Any]:
    """Means over the states in which recoveries end. Empty if the domain has no prices."""
    if episodes[0].end.start.cost is None:
        return {}
    won = [episode for episode in episodes if episode.outcome is Outcome.RECOVERED]
    curtailed = env.domain.curtailed_mwh([episode.end.state for episode in won]) if won else None
    found = {"cost": _mean_cost(won), "curtailed_mwh": None if curtailed is None else fmean(curtailed)}
    if not beside_opf or "opf" not in offered_by(env.domain):
        return found
    ungated = replace(env, rules=Rules(get_gate("none"), joint=env.rules.joint))
    optimised = run_episodes(ungated, opf_policy(0), [episode.proposals[0].situation for episode in won])
    both = [pair for pair in zip(won, optimised, strict=True) if pair[1].outcome is Outcome.RECOVERED]
    costs = {name: _mean_cost([pair[n] for pair in both]) for n, name in enumerate(("cost", "opf_cost"))}
    return found | {"beside_opf": {"scenarios": len(both), **costs}}


def _mean_cost(episodes: Sequence[Episode]) -> float | None:
    return fmean(episode.end.violations.cost or 0.0 for episode in episodes) if episodes else None
