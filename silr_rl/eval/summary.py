"""The figures of an evaluation, for all of its networks and for each. docs/evaluation.md defines them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import Outcome
from silr_rl.eval.costs import by_network, costs_beside, recovery_costs
from silr_rl.eval.diagnosis import CAUSES
from silr_rl.eval.proportions import rate_interval
from silr_rl.verifier import Verdict, by_family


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


def _days(episodes: Sequence[Episode]) -> dict[str, int | None] | None:
    starts = [episode.proposals[0].situation if episode.proposals else episode.end for episode in episodes]
    days = {start.scenario: start.domain.scenario_day(start.state) for start in starts}
    return None if None in days.values() else days


def _residual(episodes: Sequence[Episode]) -> dict[str, float | None]:
    # A collapsed grid has no severities to measure, so those episodes are counted apart.
    ends = [by_family(episode.end.violations.severity) for episode in episodes if episode.end.violations.complete]
    families = dict.fromkeys(family for episode in episodes for family in episode.end.start.margins)
    return {family: fmean(sum(end.get(family, {}).values()) for end in ends) if ends else None for family in families}
