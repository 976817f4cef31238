"""A reward of your own is a function of a verified step. Name it wherever an arm's name goes:

silr train --set reward=rewards/custom_reward.py:worst_first
silr eval --policy greedy:rewards/custom_reward.py:worst_first
"""

from silr_rl import Verdict, VerifiedStep, get_reward

geometric = get_reward("geometric")


def worst_first(step: VerifiedStep) -> float:
    """Pay for progress on the worst violation alone, and keep the usual rewards for the other verdicts."""
    if step.verdict is not Verdict.SAFE_PROGRESS:
        return geometric(step)
    before, after = step.before.severity, step.after.severity
    worst = max(before, key=before.__getitem__)
    return 0.6 * (1 - after.get(worst, 0.0) / before[worst])
