"""Why an episode failed. docs/evaluation.md defines the causes."""

from collections.abc import Hashable, Sequence

from silr_rl.domains.protocol import numbers_in
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import Env, Outcome, Proposal
from silr_rl.rewards.arms import is_stall
from silr_rl.verifier import Call, Verdict

CAUSES = (
    "stalled",
    "looped",
    "wrong_device",
    "wrong_direction",
    "overshot",
    "invalid_call",
    "broke_order",
    "out_of_context",
    "other",
)


def diagnose(env: Env, episode: Episode) -> str | None:
    """One cause for each failed episode: a loop if it has one, and otherwise its first proposal that went wrong."""
    if episode.outcome in (Outcome.RECOVERED, Outcome.UNANSWERED):
        return None
    if episode.end.broke_order:
        return "broke_order"
    if episode.outcome is Outcome.OUT_OF_CONTEXT:
        return "out_of_context"
    moves = [made for made in episode.proposals if made.applied and made.shadow != made.situation.state]
    if len({made.situation.state for made in moves} | {episode.end.state}) <= len(moves):
        return "looped"
    for made in episode.proposals:
        if made.step.verdict is Verdict.ERROR:
            return "invalid_call"
        if made.step.verdict is Verdict.FAIL:
            return _why_unsafe(env, made)
        if is_stall(made.step) or not made.applied:
            return "stalled"
    return "other"


def _why_unsafe(env: Env, made: Proposal) -> str:
    """Tries the listed calls of the device that was set, to see where the good ones lay."""
    here, call = made.situation, made.step.call
    offered = here.domain.calls(here.state).values()
    if not (listed := next((calls for calls in offered if call and _sets_same_device(call, calls)), None)):
        return "other"
    tried = env.step([here] * len(listed), listed)
    if not (good := [place for place, one in enumerate(tried) if one.step.safe and not is_stall(one.step)]):
        return "wrong_device"
    numbers = [dict(numbers_in(here.domain.dump(one.shadow))) for one in tried]

    def place_of(state: Hashable) -> int:
        target = dict(numbers_in(here.domain.dump(state)))
        gaps = [sum(abs(value - target.get(key, 0)) for key, value in row.items()) for row in numbers]
        return gaps.index(min(gaps))

    before, after = place_of(here.state), place_of(made.shadow)
    if any(min(before, after) < place < max(before, after) for place in good):
        return "overshot"
    return "wrong_direction" if all((place - before) * (after - before) < 0 for place in good) else "other"


def _sets_same_device(call: Call, listed: Sequence[Call]) -> bool:
    """What an actuator's first and last calls have in common is what names it."""
    if len(listed) < 2 or call.name != listed[0].name:
        return False
    fixed = {key: value for key, value in listed[0].arguments.items() if listed[-1].arguments.get(key) == value}
    return all(str(call.arguments.get(key)) == str(value) for key, value in fixed.items())
