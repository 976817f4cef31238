"""The episode loop. All episodes advance together, so that work is batched."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env, Outcome, Transition
from silr_rl.errors import Unanswered

# A policy answers each situation with text. Baselines do too, so they can use no call that a model could not write.
Propose = Callable[[Env, Sequence[Situation]], Sequence[str | Unanswered]]


@dataclass(frozen=True)
class Episode:
    """`failure` says why a policy gave no answer."""

    outcome: Outcome
    proposals: tuple[Transition, ...]
    end: Situation
    failure: str | None = None


def run_episodes(env: Env, propose: Propose, starts: Sequence[Situation], rounds: int | None = None) -> list[Episode]:
    """`rounds` cuts each episode off after that many proposals, and leaves it `UNANSWERED` if it is not over."""
    situations, made = list(starts), [list[Transition]() for _ in starts]
    failures: dict[int, Unanswered] = {}
    for _ in count() if rounds is None else range(rounds):
        if not (asked := [i for i, here in enumerate(situations) if not env.rules.outcome(here) and i not in failures]):
            break
        answers = dict(zip(asked, propose(env, [situations[index] for index in asked]), strict=True))
        failures |= {index: answer for index, answer in answers.items() if isinstance(answer, Unanswered)}
        # A group's episodes often make one proposal at one situation, which is then verified once.
        keys = {index: (id(situations[index]), text) for index, text in answers.items() if isinstance(text, str)}
        distinct = {key: situations[index] for index, key in keys.items()}
        tried = env.step([*distinct.values()], [text for _, text in distinct])
        results = {key: (transition, transition.next) for key, transition in zip(distinct, tried, strict=True)}
        for index, key in keys.items():
            transition, situations[index] = results[key]
            made[index].append(transition)
    return [
        _ended(env, end, tuple(proposals), failures.get(index))
        for index, (end, proposals) in enumerate(zip(situations, made, strict=True))
    ]


def _ended(env: Env, end: Situation, proposals: tuple[Transition, ...], failure: Unanswered | None) -> Episode:
    if failure is None:
        return Episode(env.rules.outcome(end) or Outcome.UNANSWERED, proposals, end)
    # A policy that fills its context has failed. If even the first prompt does not fit, the set-up is at fault.
    outcome = Outcome.OUT_OF_CONTEXT if failure.too_long and proposals else Outcome.UNANSWERED
    return Episode(outcome, proposals, end, failure.reason)
