"""Evaluations in which an outage left episodes unanswered."""

from collections.abc import Mapping
from typing import Any

from silr_rl.env.rules import Outcome
from silr_rl.eval.proportions import rate_interval
from silr_rl.store.runs import successes


def with_every_scenario(summary: Mapping[str, Any]) -> Mapping[str, Any]:
    """A stored summary without `complete` leaves its unanswered episodes out of its rate. This counts them."""
    if "complete" in summary or not summary.get("unanswered"):
        return summary
    outcomes = {**summary["outcomes"], **dict.fromkeys(summary["unanswered"], Outcome.UNANSWERED.value)}
    # The days of the episodes that were left out are unknown, so each is taken for a day of its own.
    days = {name: summary["days"].get(name, name) for name in outcomes} if "days" in summary else None
    return {
        **summary,
        "complete": False,
        "episodes": len(outcomes),
        "recovery": summary["recovered"] / len(outcomes),
        "ci95": list(rate_interval(successes({"outcomes": outcomes}), days)),
        "outcomes": outcomes,
    }
