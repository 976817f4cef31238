"""The one loop in which a policy is asked and its proposals are verified, in training and evaluation alike.

On a frozen scenario it plays the whole episode. On a timeline it plays the calls of one tick, which
`timelines.ticks` then lets pass. All episodes advance together, so that work is batched.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env, Outcome, Proposal
from silr_rl.errors import Unanswered

# A policy answers each situation with text. Baselines do too, so they can use no call that a model could not write.
Propose = Callable[[Env, Sequence[Situation]], Sequence[str | Unanswered]]
# The identity of a situation, and the answer that was given there.
_Move = tuple[int, str | Unanswered]


class Episode(NamedTuple):
    """`failure` says why a policy gave no answer."""

    outcome: Outcome
    proposals: tuple[Proposal, ...]
    end: Situation
    failure: str | None = None


def run_episodes(env: Env, propose: Propose, starts: Sequence[Situation], rounds: int | None = None) -> list[Episode]:
    """Play until the rules say that each episode is over, or leave it `UNFINISHED` after `rounds` proposals."""
    episodes = [_reaching(env, start, ()) for start in starts]
    for _ in count() if rounds is None else range(rounds):
        running = {place: episode for place, episode in enumerate(episodes) if episode.outcome is Outcome.UNFINISHED}
        if not running:
            break
        situations = [episode.end for episode in running.values()]
        # A group's episodes often give one answer at one situation. They then go on as one object, verified once.
        moves = list(zip(map(id, situations), propose(env, situations), strict=True))
        continued = _continued(env, dict(zip(moves, running.values(), strict=True)))
        for place, move in zip(running, moves, strict=True):
            episodes[place] = continued[move]
    return episodes


def _continued(env: Env, episodes: Mapping[_Move, Episode]) -> dict[_Move, Episode]:
    answered = [(episode.end, text) for (_, text), episode in episodes.items() if isinstance(text, str)]
    transitions = iter(env.step([here for here, _ in answered], [text for _, text in answered]))
    continued = {}
    for move, episode in episodes.items():
        if isinstance(failure := move[1], Unanswered):
            # A policy that fills its context has failed. If even the first prompt does not fit, the set-up is at fault.
            outcome = Outcome.OUT_OF_CONTEXT if failure.too_long and episode.proposals else Outcome.UNANSWERED
            continued[move] = episode._replace(outcome=outcome, failure=failure.reason)
        else:
            made = next(transitions)
            continued[move] = _reaching(env, made.next, (*episode.proposals, made))
    return continued


def _reaching(env: Env, end: Situation, proposals: tuple[Proposal, ...]) -> Episode:
    return Episode(env.rules.outcome(end) or Outcome.UNFINISHED, proposals, end)
