"""What a policy's recoveries cost, beside the optimiser's.

Each simulator prices in a unit of its own, so a cost is averaged within a network only. MWh are the same everywhere.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import by_domain
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.rules import Env, Outcome, Rules
from silr_rl.policies.engineering import opf_policy
from silr_rl.verifier import get_gate


def by_network(episodes: Sequence[Episode]) -> dict[Domain[Any], list[Episode]]:
    return by_domain([episode.end.domain for episode in episodes], episodes)


def recovery_costs(episodes: Sequence[Episode]) -> dict[str, float | None]:
    """Means over the states in which recoveries end, on the networks that measure each figure."""
    figures: dict[str, list[float]] = {"cost": [], "curtailed_mwh": [], "shed_mwh": []}
    for domain, won in by_network(_recovered(episodes)).items():
        states = [episode.end.state for episode in won]
        figures["cost"] += [cost for episode in won if (cost := episode.end.violations.cost) is not None]
        for key, energies in (("curtailed_mwh", domain.curtailed_mwh(states)), ("shed_mwh", domain.shed_mwh(states))):
            figures[key] += [] if energies is None else list(energies)
    if len(by_network(episodes)) > 1:
        figures["cost"] = []
    return {key: fmean(values) if values else None for key, values in figures.items()}


def opf_recoveries(env: Env, episodes: Sequence[Episode]) -> dict[str, Episode]:
    """By scenario, the optimiser's recoveries where the policy recovered too."""
    starts = [won.proposals[0].situation for won in _recovered(episodes) if "opf" in won.end.domain.baselines]
    ungated = replace(env, rules=Rules(get_gate("none"), joint=env.rules.joint))
    return {episode.end.scenario: episode for episode in _recovered(run_episodes(ungated, opf_policy(0), starts))}


def costs_beside(episodes: Sequence[Episode], optimised: Mapping[str, Episode]) -> dict[str, Any] | None:
    """`cost_ratio` has no unit, so over several networks it is the median of theirs. None if none has an optimiser."""
    networks = by_network(episodes)
    if not any("opf" in domain.baselines for domain in networks):
        return None

    def shared(played: Sequence[Episode]) -> dict[str, Any]:
        both = [episode for episode in played if episode.end.scenario in optimised]
        policy, opf = recovery_costs(both), recovery_costs([optimised[episode.end.scenario] for episode in both])
        keys = ("cost", "shed_mwh")
        return {
            "scenarios": len(both),
            **{key: policy[key] for key in keys},
            **{f"opf_{key}": opf[key] for key in keys},
        }

    ratios = [each["cost"] / each["opf_cost"] for each in map(shared, networks.values()) if (each["opf_cost"] or 0) > 0]
    unpriced = {"cost": None, "opf_cost": None} if len(networks) > 1 else {}
    return {**shared(episodes), **unpriced, "cost_ratio": median(ratios) if ratios else None}


def _recovered(episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.outcome is Outcome.RECOVERED]
