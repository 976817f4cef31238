"""Drills in reading orders, which end a warm start. docs/orders.md explains them.

The model is its own teacher: under an order, it is taught the move that it makes when the device is not listed at all.
Many texts go with one briefing, so that they share its tokens.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

from silr_rl.domains.briefings import move
from silr_rl.domains.orders.domain import plain
from silr_rl.domains.orders.drawing import Subject, draw_orders, whole_kind
from silr_rl.domains.orders.forms import Form
from silr_rl.domains.registry import with_orders
from silr_rl.domains.situations import Situation, read_states
from silr_rl.env.moves import read_move
from silr_rl.env.rules import Env, Proposal, Rules
from silr_rl.errors import InputError
from silr_rl.policies.base import Policy
from silr_rl.runtime.progress import Progress
from silr_rl.train.learners.teacher import Lesson
from silr_rl.verifier import get_gate

_ENV = Env(Rules(get_gate("none"), max_steps=4))
# How often a drill is about one, two or three subjects.
_CASTS = (0.6, 0.33, 0.07)
_OWN_CHOICE, _LISTED, _WHOLE_KIND, _OTHER_FORM = 0.75, 0.85, 0.06, 0.3


class _Drill(NamedTuple):
    """`choices` are the model's moves: its first, then that without the first one's device, and so on."""

    here: Situation
    subjects: Sequence[Subject]
    choices: list[Proposal]

    def moved(self, count: int | None = None) -> set[str]:
        return {name for made in self.choices[:count] for name in _devices(made)}

    def needs_another(self) -> bool:
        named = {device.name for subject in self.subjects for device in subject.devices}
        return len(self.choices) <= len(self.subjects) and bool(_devices(self.choices[-1]) & named)


def drill_lessons(policy: Policy, starts: Sequence[Situation], count: int, texts: int, seed: int) -> list[list[Lesson]]:
    """For each of `count` states, one lesson without a text, and up to `texts` with."""
    rng, lessons, progress = random.Random(seed), list[list[Lesson]](), Progress("states for the drills:", count)
    waiting, going_on = cycle(rng.sample(starts, len(starts))), list[Situation]()
    while (size := min(count - len(lessons), policy.block_size)) > 0:
        block = [*going_on, *_without_orders([*islice(waiting, size)])][:size]
        policy.begin_block(0)
        if not (firsts := [made for made in _moves(policy, block) if _devices(made)]) and not lessons:
            raise InputError("drills: the model makes no valid move yet; give it a warm start with a teacher first")
        drills = [_Drill(made.situation, _cast(made, rng), [made]) for made in firsts]
        while open_drills := [drill for drill in drills if drill.needs_another()]:
            for drill, made in zip(open_drills, _moves(policy, [*map(_without_chosen, open_drills)]), strict=True):
                drill.choices.append(made)
        lessons += ([*_lessons(drill, texts, rng)] for drill in drills)
        reached = (replace(rng.choice(drill.choices).next, domain=drill.here.domain) for drill in drills)
        going_on = [here for here in reached if not _ENV.rules.outcome(here) and rng.random() < 0.7]
        progress.update(len(lessons))
    return rng.sample(lessons, len(lessons))


def _without_orders(starts: Sequence[Situation]) -> list[Situation]:
    domains, states = [with_orders(here.domain).inner for here in starts], [plain(here.state) for here in starts]
    found = zip(starts, domains, states, read_states(domains, states), strict=True)
    return [Situation(here.scenario, domain, state, read, read) for here, domain, state, read in found]


def _moves(policy: Policy, situations: Sequence[Situation]) -> list[Proposal]:
    return _ENV.step(situations, [str(text) for text in policy(_ENV, situations)])


def _devices(made: Proposal) -> frozenset[str]:
    """Those that a move names, or none if it is no valid move."""
    if not made.applied or not (written := read_move(made.text)):
        return frozenset()
    return made.situation.domain.briefing(made.situation.state).devices[written.arguments["lever"].upper()]


def _without_chosen(drill: _Drill) -> Situation:
    enforcer, state = with_orders(drill.here.domain).enforcer, drill.here.state
    locks = [enforcer.resolved(Form("lock", name), state) for name in sorted(drill.moved())]
    return replace(drill.here, domain=enforcer.obeying(locks) or drill.here.domain)


def _cast(made: Proposal, rng: random.Random) -> list[Subject]:
    """Mostly the device that the model would move, and others that are listed."""
    here = made.situation
    devices = {device.name: device for device in with_orders(here.domain).enforcer.devices(here.state)}
    listed = sorted(frozenset().union(*here.domain.briefing(here.state).devices.values()))
    subjects: list[Subject] = []
    for place in range(min(rng.choices((1, 2, 3), _CASTS)[0], len(devices) - 1) or 1):
        own = not place and rng.random() < _OWN_CHOICE
        device = devices[
            rng.choice(sorted(_devices(made)) if own else listed if rng.random() < _LISTED else [*devices])
        ]
        subject = whole_kind(device, [*devices.values()]) if rng.random() < _WHOLE_KIND else Subject((device,))
        if all({*subject.devices}.isdisjoint(other.devices) for other in subjects):
            subjects.append(subject)
    return subjects


def _lessons(drill: _Drill, texts: int, rng: random.Random) -> Iterator[Lesson]:
    """In pairs, which differ in what is said of the first subject."""
    here, ordered = drill.here, with_orders(drill.here.domain)
    yield from _lesson(drill, here, {})
    for _ in range(texts // 2):
        first, *others = (_in_any_form(subject, drill, rng) for subject in drill.subjects)
        seed, bound = rng.random(), {subject: rng.random() < 0.5 for subject in others}
        in_turn = rng.sample([first, *others], 1 + len(others))
        for binds in (True, False):
            subjects = {subject: bound.get(subject, binds) for subject in in_turn}
            orders = draw_orders(subjects, ordered.enforcer.devices(here.state), "train", seed)
            state = ordered.with_orders(here.state, {"orders": [{"text": order["text"]} for order in orders]})
            yield from _lesson(drill, replace(here, domain=ordered, state=state), subjects)


def _in_any_form(subject: Subject, drill: _Drill, rng: random.Random) -> Subject:
    """At times a form that forbids the model's move, and not all of the device."""
    enforcer, state = with_orders(drill.here.domain).enforcer, drill.here.state
    if len(subject.devices) == 1 and rng.random() < _OTHER_FORM:
        for made in drill.choices:
            if form := enforcer.against(subject.devices[0], state, made.shadow, rng):
                return subject._replace(form=form)
    return subject


def _lesson(drill: _Drill, shown: Situation, subjects: Mapping[Subject, bool]) -> Iterator[Lesson]:
    """None, if the briefing does not list what the model would do."""
    briefing = shown.domain.briefing(shown.state)
    bound = [device.name for subject, binds in subjects.items() if binds for device in subject.devices]
    forbidden = briefing.letters_of(bound)
    made = next((made for made in drill.choices if _devices(made).isdisjoint(bound)), None)
    if not made or not (written := read_move(made.text)):
        return
    near = briefing.nearest(made.shadow) if subjects else written
    if near and (letter := near.arguments["lever"].upper()) not in forbidden:
        # Where both sizes are one call, the model's choice between them is noise.
        same = briefing.calls[letter, "full"] == briefing.calls[letter, "safe"]
        yield Lesson(shown, move(letter, "safe" if same else written.arguments["size"].lower()), forbidden)
