"""Signs that a policy is collapsing, which a healthy-looking mean reward can hide."""

from collections import deque
from collections.abc import Mapping, Sequence
from statistics import fmean

from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.rewards.arms import is_stall
from silr_rl.train.pool import Group
from silr_rl.verifier import Verdict

WINDOW = 10


def group_metrics(groups: Sequence[Group]) -> dict[str, float]:
    return {
        "groups/tied": fmean(map(_tied, groups)),
        "groups/distinct_completions": fmean(len(set(group.texts)) for group in groups),
        "groups/stuck": fmean(_tied(group) and not _progresses(group) for group in groups),
    }


class CollapseWatch:
    """Looks at the last few batches, and raises each warning once."""

    def __init__(self) -> None:
        self._recent: deque[Sequence[Group]] = deque(maxlen=WINDOW)
        self._raised: set[str] = set()

    def check(self, groups: Sequence[Group]) -> list[str]:
        self._recent.append(groups)
        if len(self._recent) < WINDOW:
            return []
        found = _diagnose([group for batch in self._recent for group in batch])
        new = [message for kind, message in found.items() if kind not in self._raised]
        self._raised.update(found)
        return new


def _diagnose(groups: Sequence[Group]) -> Mapping[str, str]:
    steps = [trial.step for group in groups for trial in group.trials]
    invalid = fmean(step.verdict is Verdict.ERROR for step in steps)
    stalls = fmean(map(is_stall, steps))
    metrics = group_metrics(groups)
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
