"""The episode loop: propose, verify, gate, repeat. All episodes advance together, so that work is batched."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from silr_rl.agent.parsing import parse_call
from silr_rl.domains.protocol import Domain
from silr_rl.domains.search import MAX_STEPS
from silr_rl.domains.shadow import Situation, Trial, refuse, try_calls
from silr_rl.verifier import Call, Gate, InvalidCall, VerifiedStep

MAX_PROPOSALS = 3


@dataclass(frozen=True)
class Unanswered:
    """No answer arrived. That says nothing about the policy."""

    reason: str


# A policy answers each situation with text. Baselines do too, so they can use no call that a model could not write.
Policy = Callable[[Domain[Any], Sequence[Situation]], Sequence[str | Unanswered]]


class Outcome(StrEnum):
    RECOVERED = "recovered"
    OUT_OF_STEPS = "out_of_steps"
    COLLAPSED = "collapsed"
    UNANSWERED = "unanswered"


@dataclass(frozen=True)
class Proposal:
    situation: Situation
    text: str
    step: VerifiedStep
    shadow: Hashable
    applied: bool


@dataclass(frozen=True)
class Episode:
    outcome: Outcome
    proposals: tuple[Proposal, ...]
    end: Situation
    failure: str | None = None


def try_texts(domain: Domain[Any], situations: Sequence[Situation], texts: Sequence[str]) -> list[Trial]:
    """Give every text a verdict, whatever it holds."""
    trials: dict[int, Trial] = {}
    calls: dict[int, Call] = {}
    for index, (situation, text) in enumerate(zip(situations, texts, strict=True)):
        try:
            calls[index] = parse_call(text, domain.shorthands)
        except InvalidCall as error:
            trials[index] = refuse(situation, None, error)
    trials.update(zip(calls, try_calls(domain, [situations[i] for i in calls], list(calls.values())), strict=True))
    return [trials[index] for index in range(len(texts))]


def try_mixed_texts(placed: Sequence[tuple[Domain[Any], Situation]], texts: Sequence[str]) -> list[Trial]:
    """The same where each situation brings its own domain."""
    places: dict[Domain[Any], list[int]] = {}
    for index, (domain, _) in enumerate(placed):
        places.setdefault(domain, []).append(index)
    trials: dict[int, Trial] = {}
    for domain, indices in places.items():
        tried = try_texts(domain, [placed[index][1] for index in indices], [texts[index] for index in indices])
        trials.update(zip(indices, tried, strict=True))
    return [trials[index] for index in range(len(texts))]


def outcome_of(situation: Situation, max_steps: int) -> Outcome | None:
    """Why the episode ends here, if it does. Only the live state counts, never the policy's word."""
    if situation.violations.recovered:
        return Outcome.RECOVERED
    if not situation.violations.complete:
        return Outcome.COLLAPSED
    return Outcome.OUT_OF_STEPS if situation.steps >= max_steps else None


def run_episodes(
    domain: Domain[Any],
    policy: Policy,
    starts: Sequence[Situation],
    gate: Gate,
    max_steps: int = MAX_STEPS,
    max_proposals: int = MAX_PROPOSALS,
) -> list[Episode]:
    situations = list(starts)
    proposals: list[list[Proposal]] = [[] for _ in starts]
    failures: dict[int, str] = {}
    while asked := [i for i, here in enumerate(situations) if not outcome_of(here, max_steps) and i not in failures]:
        answers = dict(zip(asked, policy(domain, [situations[index] for index in asked]), strict=True))
        failures |= {index: answer.reason for index, answer in answers.items() if isinstance(answer, Unanswered)}
        texts = {index: answer for index, answer in answers.items() if not isinstance(answer, Unanswered)}
        trials = try_texts(domain, [situations[index] for index in texts], list(texts.values()))
        for (index, text), trial in zip(texts.items(), trials, strict=True):
            here, applied = situations[index], gate.admits(trial.step)
            proposals[index].append(Proposal(here, text, *trial, applied))
            situations[index] = advance(here, trial, applied, max_proposals)
    return [
        Episode(outcome_of(end, max_steps) or Outcome.UNANSWERED, tuple(made), end, failures.get(index))
        for index, (end, made) in enumerate(zip(situations, proposals, strict=True))
    ]


def advance(situation: Situation, trial: Trial, applied: bool, max_proposals: int) -> Situation:
    """The situation after a proposal. A step is lost once too many of its proposals have been refused."""
    if applied:
        return situation.after(trial)
    step = trial.step
    situation = replace(situation, proposals=situation.proposals + 1, refusals=(*situation.refusals, step))
    situation = replace(situation, history=situation.history_with(step, applied=False))
    if len(situation.refusals) < max_proposals:
        return situation
    return replace(situation, steps=situation.steps + 1, refusals=())
