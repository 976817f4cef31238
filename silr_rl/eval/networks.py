"""Reading and comparing summaries that may hold several networks. Those of other tasks than recovery hold none."""

from collections.abc import Mapping
from typing import Any

from silr_rl.eval.proportions import Clusters, paired_comparison
from silr_rl.store.runs import successes

Summary = Mapping[str, Any]


def networks_in(summary: Summary) -> Mapping[str, Summary]:
    """Each network's figures, or nothing where there is only one."""
    return summary.get("networks") or {}


def clusters_of(summary: Summary) -> tuple[Clusters, Clusters]:
    """The day of each scenario, and its network. A summary has at most one of the two."""
    networks = {scenario: name for name, found in networks_in(summary).items() for scenario in found["outcomes"]}
    return summary.get("days"), networks or None


def compare_summaries(first: Summary, second: Summary) -> dict[str, Any]:
    """The paired comparison of two policies on the same scenarios, over all networks and for each."""
    each = {name: compare_summaries(found, second["networks"][name]) for name, found in networks_in(first).items()}
    return {**paired_comparison(successes(first), successes(second), *clusters_of(first)), "networks": each}


def hardest_first(summary: Summary) -> list[str]:
    """The order of networks in a table, so that one which is cut short keeps those that need attention."""
    networks = networks_in(summary)
    return sorted(networks, key=lambda name: networks[name]["recovery"])


def network_note(summary: Summary) -> str:
    if not (count := len(networks_in(summary))):
        return ""
    return (
        f"Intervals and p over all {count:,} networks are about further networks of the same kind, so a few networks"
        " give wide intervals however many scenarios they have. Cost is given for each network alone, in its own unit,"
        " and MWh are averaged over the networks that measure them."
    )
