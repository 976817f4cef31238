"""Signs that a policy is collapsing, which a healthy-looking mean reward can hide."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import is_stall
from silr_rl.rewards.callback import verdict_metrics
from silr_rl.train.pool import Group

WINDOW = 10


def group_metrics(groups: Sequence[Group]) -> dict[str, float]:
    return {
        "groups/tied": fmean(map(_tied, groups)),
        "groups/distinct_completions": fmean(len(set(group.texts)) for group in groups),
        "groups/stuck": fmean(_tied(group) and not _progresses(group) for group in groups),
    }


class CollapseWatch:
    """Looks at the last few batches, and raises each warning once."""

    def __init__(self, recent: Iterable[dict[str, float]] = (), raised: Iterable[str] = ()) -> None:
        self._recent, self._raised = deque(recent, maxlen=WINDOW), set(raised)

    def state(self) -> dict[str, Any]:
        """JSON for the constructor, so that a resumed run warns when an uninterrupted one would."""
        return {"recent": list(self._recent), "raised": sorted(self._raised)}

    def check(self, groups: Sequence[Group]) -> list[str]:
        steps = [trial.step for group in groups for trial in group.trials]
        self._recent.append(group_metrics(groups) | verdict_metrics(steps))
        if len(self._recent) < WINDOW:
            return []
        found = _diagnose({key: fmean(batch[key] for batch in self._recent) for key in self._recent[0]})
        new = [message for kind, message in found.items() if kind not in self._raised]
        self._raised.update(found)
        return new


def _diagnose(metrics: Mapping[str, float]) -> Mapping[str, str]:
    invalid, stalls = metrics["verdicts/error"], metrics["stalls"]
    variety = f"{metrics['groups/distinct_completions']:.1f} distinct completions a group"
    if invalid >= 0.9:
        return {
            "invalid": f"{invalid:.0%} of recent completions are not valid calls, so there is little to learn from."
            " Raise warm_start.steps, or grpo.max_completion_length if calls are cut off."
        }
    if stalls >= 0.6:
        return {
            "stalling": f"The policy is collapsing into doing nothing: {stalls:.0%} of recent calls change next to"
            " nothing. Keep stall_guard on, and try a lower grpo.learning_rate."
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


def _tied(group: Group) -> bool:
    return max(group.rewards) - min(group.rewards) <= TIE_TOLERANCE


def _progresses(group: Group) -> bool:
    return any(trial.step.safe and not is_stall(trial.step) for trial in group.trials)
