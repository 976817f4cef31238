"""Signs that a policy is collapsing, which a healthy-looking mean reward can hide."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from silr_rl.env.rules import Proposal
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import is_stall

WINDOW = 10


def is_tied(values: Sequence[float]) -> bool:
    return max(values) - min(values) <= TIE_TOLERANCE


def group_metrics(groups: Sequence[Sequence[Proposal]], values: Sequence[Sequence[float]]) -> dict[str, float]:
    """`values` are what each group's proposals are compared by."""
    tied = [*map(is_tied, values)]
    idle = (all(not made.step.safe or is_stall(made.step) for made in group) for group in groups)
    return {
        "groups/tied": fmean(tied),
        "groups/distinct_completions": fmean(len({made.text for made in group}) for group in groups),
        "groups/stuck": fmean(map(all, zip(tied, idle, strict=True))),
    }


def watch_for_collapse(
    watch: Mapping[str, Any], metrics: Mapping[str, float], early: bool = False
) -> tuple[dict[str, Any], list[str]]:
    """The watch after one more batch, as JSON for a checkpoint, and the warnings that it has not raised before.

    `early` in a run, stalls are no sign: a policy learns to do no harm before it learns to help.
    """
    metrics = {**metrics, "stalls": 0.0} if early else metrics
    recent, raised = [*watch.get("recent", ()), metrics][-WINDOW:], watch.get("raised", ())
    found = _diagnose({key: fmean(batch[key] for batch in recent) for key in metrics}) if len(recent) == WINDOW else {}
    new = [message for kind, message in found.items() if kind not in raised]
    return {"recent": recent, "raised": sorted({*raised, *found})}, new


def _diagnose(metrics: Mapping[str, float]) -> Mapping[str, str]:
    invalid, stalls = metrics["verdicts/error"], metrics["stalls"]
    variety = f"{metrics['groups/distinct_completions']:.1f} distinct completions a group"
    if invalid >= 0.9:
        return {
            "invalid": f"{invalid:.0%} of recent completions are not valid calls, so there is little to learn from."
            " Set constrained=true. Or raise warm_start.steps, or grpo.max_completion_length if calls are cut off;"
            " if the share has grown, lower grpo.entropy_coef."
        }
    if stalls >= 0.6:
        return {
            "stalling": f"The policy is collapsing into doing nothing: {stalls:.0%} of recent calls change next to"
            " nothing. Keep stall_guard on, and try a lower grpo.learning_rate."
        }
    if metrics["groups/tied"] >= 0.5 and metrics["groups/distinct_completions"] >= 3:
        return {
            "flat": f"In {metrics['groups/tied']:.0%} of recent groups different calls earn one reward ({variety}),"
            " so more exploration will not help. Check that the reward tells calls apart, or set refusal_slope."
        }
    if metrics["groups/stuck"] >= 0.5:
        return {
            "stuck": f"The policy is collapsing: in {metrics['groups/stuck']:.0%} of recent groups no sample makes"
            f" progress and all earn the same reward ({variety}), so they give no gradient."
            " Lower grpo.learning_rate, or raise grpo.entropy_coef or grpo.temperature."
        }
    if metrics["groups/tied"] >= 0.8:
        return {
            "tied": f"The policy has converged or is collapsing: in {metrics['groups/tied']:.0%} of recent groups all"
            f" samples earn the same reward ({variety}), so further steps will change little."
        }
    return {}
