"""What a policy's recoveries cost, beside the optimiser's."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.rules import Env, Outcome, Rules
from silr_rl.policies.engineering import offered_by, opf_policy
from silr_rl.verifier import get_gate


def recovery_costs(env: Env, episodes: Sequence[Episode], beside_opf: bool) -> dict[str, Any]:
    """Means over the states in which recoveries end. Empty if the domain has no prices and sheds nothing."""
    first = episodes[0].end
    domain = first.domain
    if first.start.cost is None and domain.shed_mwh([first.state]) is None:
        return {}
    won = [episode for episode in episodes if episode.outcome is Outcome.RECOVERED]
    found = _means(domain, won)
    if not beside_opf or "opf" not in offered_by(domain):
        return found
    ungated = replace(env, rules=Rules(get_gate("none"), joint=env.rules.joint))
    optimised = run_episodes(ungated, opf_policy(0), [episode.proposals[0].situation for episode in won])
    both = [pair for pair in zip(won, optimised, strict=True) if pair[1].outcome is Outcome.RECOVERED]
    policy, opf = (_means(domain, [pair[n] for pair in both]) for n in (0, 1))
    keys = ["cost"] if found["shed_mwh"] is None else ["cost", "shed_mwh"]
    beside = {key: policy[key] for key in keys} | {f"opf_{key}": opf[key] for key in keys}
    return found | {"beside_opf": {"scenarios": len(both), **beside}}


def _means(domain: Domain[Any], episodes: Sequence[Episode]) -> dict[str, Any]:
    states = [episode.end.state for episode in episodes]
    figures = {
        "cost": [cost for episode in episodes if (cost := episode.end.violations.cost) is not None],
        "curtailed_mwh": domain.curtailed_mwh(states) if states else None,
        "shed_mwh": domain.shed_mwh(states) if states else None,
    }
    return {key: None if values is None or not len(values) else fmean(values) for key, values in figures.items()}
