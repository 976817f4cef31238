"""The figures of an evaluation, for all of its networks and for each. docs/evaluation.md defines them.

Each simulator prices in a unit of its own, so a cost is averaged within a network only. MWh are the same everywhere.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from silr_rl.domains.orders.domain import count_orders, orders_of
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import by_domain
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import Env, Outcome, Rules
from silr_rl.eval.blocks import play_blocks
from silr_rl.eval.diagnosis import CAUSES
from silr_rl.eval.proportions import rate_interval
from silr_rl.policies.baselines import opf_policy
from silr_rl.runtime.processes import Processes
from silr_rl.verifier import ORDER, Verdict, by_family, get_gate


def summarize(
    episodes: Sequence[Episode],
    names: Mapping[Domain[Any], str],
    causes: Mapping[str, str | None],
    optimised: Mapping[str, Episode] | None,
) -> dict[str, Any]:
    """Under `networks` it has the same figures for each network, if there are several.

    `causes` says why each scenario failed, and `optimised` has the recoveries of `opf`, if that was run.
    """
    grouped, outcomes = by_network(episodes), Counter(episode.outcome for episode in episodes)
    several = len(grouped) > 1
    won = {episode.end.scenario: episode.outcome is Outcome.RECOVERED for episode in episodes}
    days = None if several else _days(episodes)
    networks = {episode.end.scenario: names[episode.end.domain] for episode in episodes} if several else None
    proposals = [proposal for episode in episodes for proposal in episode.proposals]
    recovery_steps = [episode.end.steps for episode in episodes if episode.outcome is Outcome.RECOVERED]
    failed = {cause: [scenario for scenario in won if causes[scenario] == cause] for cause in CAUSES}
    return {
        "episodes": len(episodes),
        "recovered": outcomes[Outcome.RECOVERED],
        "recovery": outcomes[Outcome.RECOVERED] / len(episodes),
        "ci95": list(rate_interval(won, days, networks)),
        "out_of_steps": outcomes[Outcome.OUT_OF_STEPS],
        "collapsed": outcomes[Outcome.COLLAPSED],
        "out_of_context": outcomes[Outcome.OUT_OF_CONTEXT],
        "orders_broken": sum(map(broke_an_order, episodes)),
        **count_orders([episode.end.state for episode in episodes]),
        "mean_steps": fmean(episode.end.steps for episode in episodes),
        "mean_steps_to_recover": fmean(recovery_steps) if recovery_steps else None,
        "proposals": len(proposals),
        "unsafe_steps": sum(proposal.applied and not proposal.step.safe for proposal in proposals),
        "invalid_calls": sum(proposal.step.verdict is Verdict.ERROR for proposal in proposals),
        "refused_calls": sum(not p.applied and p.step.verdict is not Verdict.ERROR for p in proposals),
        "residual": {} if several else _residual(episodes),  # each network has its own units
        "outcomes": {episode.end.scenario: episode.outcome.value for episode in episodes},
        "days": days,
        **recovery_costs(episodes),
        "beside_opf": None if optimised is None else costs_beside(episodes, optimised),
        "failures": {cause: {"episodes": len(ids), "example": next(iter(ids), None)} for cause, ids in failed.items()},
        "unanswered": {e.end.scenario: e.failure for e in episodes if e.outcome is Outcome.UNANSWERED},
        "networks": {
            names[domain]: summarize(played, names, causes, optimised) for domain, played in grouped.items() if several
        },
    }


def broke_an_order(episode: Episode) -> bool:
    """By a call, or by leaving one unmet that was so at the start."""
    end = episode.end
    return end.broke_order or bool(orders_of(end.state) and ORDER in by_family(end.violations.severity))


def _days(episodes: Sequence[Episode]) -> dict[str, int | None] | None:
    starts = [episode.proposals[0].situation if episode.proposals else episode.end for episode in episodes]
    days = {start.scenario: start.domain.scenario_day(start.state) for start in starts}
    return None if None in days.values() else days


def _residual(episodes: Sequence[Episode]) -> dict[str, float | None]:
    # A collapsed grid has no severities to measure, so those episodes are counted apart.
    ends = [by_family(episode.end.violations.severity) for episode in episodes if episode.end.violations.complete]
    families = dict.fromkeys(family for episode in episodes for family in episode.end.start.margins)
    return {family: fmean(sum(end.get(family, {}).values()) for end in ends) if ends else None for family in families}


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
    played = play_blocks(ungated, opf_policy(0), starts, None, Processes())
    return {episode.end.scenario: episode for episode in _recovered(played)}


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
