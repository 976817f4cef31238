"""What a warm start imitates: the calls with which a policy recovers training scenarios, or those in its traces."""

import random
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from silr_rl.domains.registry import for_fields, get_domain
from silr_rl.domains.situations import Situation
from silr_rl.env.episodes import run_episodes
from silr_rl.env.prompts import BRIEFINGS, Style
from silr_rl.env.rules import Env, Outcome, Proposal, Rules
from silr_rl.errors import InputError, brief
from silr_rl.policies.controllers import ControllerPolicy
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.runtime.progress import Progress
from silr_rl.runtime.trust import opening
from silr_rl.store.records import read_log
from silr_rl.verifier import Call, get_gate


class Lesson(NamedTuple):
    """`forbidden` are the letters of a briefing that an order rules out, which the answer names before its move."""

    situation: Situation
    call: Call
    forbidden: Sequence[str] = ()


# From how many lessons are wanted to that many, or to all that there are.
Teacher = Callable[[int], list[Lesson]]


def load_teacher(
    spec: str, env: Env, starts: Sequence[Situation], held_out: Sequence[Situation], style: Style, seed: int
) -> Teacher:
    """Refuses, before any work, a teacher that cannot play these scenarios, or traces of the `held_out` ones."""
    ungated = Env(Rules(get_gate("none"), joint=env.rules.joint), env.suite)
    if spec.lower().endswith(".jsonl"):
        recorded = _require_some(_lessons(_traced(ungated, Path(spec).expanduser(), held_out), style))
        return lambda count: random.Random(seed).sample(recorded, min(count, len(recorded)))
    policy = make_policy(spec, PolicyOptions(seed=seed))
    if isinstance(policy, ControllerPolicy):  # a function is shown the prompt of the model that it teaches
        policy = make_policy(spec, PolicyOptions(seed=seed, prompt=style))
    policy.check(ungated, starts)

    def teach(count: int) -> list[Lesson]:
        lessons, progress = list[Lesson](), Progress(f"lessons from {policy.name}:", count)
        waiting = iter(random.Random(seed).sample(starts, len(starts)))
        while len(lessons) < count and (block := [*islice(waiting, policy.block_size)]):
            recoveries = (won for won in run_episodes(ungated, policy, block) if won.outcome is Outcome.RECOVERED)
            lessons += _lessons([made for won in recoveries for made in won.proposals], style)
            progress.update(min(len(lessons), count))
        return _require_some(lessons)

    return teach


def _traced(env: Env, path: Path, held_out: Sequence[Situation]) -> list[Proposal]:
    """The applied calls of the episodes that recovered, each verified anew."""
    forbidden = {(here.domain.name, here.state) for here in held_out}

    def replay(trace: dict[str, Any]) -> list[Proposal]:
        with opening(path):
            domain = get_domain(trace["domain"], None, path.parent)
        domain = for_fields(domain, trace["proposals"][0]["state"]) if trace["proposals"] else domain
        applied = [made for made in trace["proposals"] if made["applied"] and trace["outcome"] == Outcome.RECOVERED]
        if not (states := [domain.load(made["state"]) for made in applied]):
            return []
        if (domain.name, states[0]) in forbidden:
            raise InputError(f"the run is evaluated on {brief(trace['scenario'])}; give traces of a train split")
        found = zip(states, domain.read(states), strict=True)
        situations = [Situation(trace["scenario"], domain, state, read, read) for state, read in found]
        replayed = env.step(situations, [Call(**made["call"]) for made in applied])
        for made in (made for made in replayed if not made.applied):
            raise InputError(f"a call that is recorded as applied is not valid: {made.step.reason}")
        return replayed

    return [made for episode in read_log(path, replay) for made in episode]


def _lessons(proposals: Sequence[Proposal], style: Style) -> list[Lesson]:
    """Under a briefing, a call is taught as the move that is most like it, and left out if none is."""
    lessons = []
    for here, _, step, shadow, applied, _ in proposals:
        call = here.domain.briefing(here.state).nearest(shadow) if style in BRIEFINGS else step.call
        if applied and call:
            lessons.append(Lesson(here, call))
    return lessons


def _require_some(lessons: list[Lesson]) -> list[Lesson]:
    if not lessons:
        raise InputError(
            "the teacher recovers no scenario with calls that this prompt offers, so there is nothing to imitate"
        )
    return lessons
