"""Search for a recovery under the structured gate, and the classes of scenario that it defines."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import Any, cast

from silr_rl.domains.power.domain import PowerDomain
from silr_rl.domains.power.variants import keys_of
from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env, Proposal
from silr_rl.search.screening import Admitted, screen
from silr_rl.verifier import Verdict

BEAM_WIDTH = 4
# Search gives up after this many steps in a row that take less than 1% off the best penalty.
PATIENCE = 2


class ScenarioClass(StrEnum):
    TRIVIAL = "trivial"
    SINGLE_ACTION = "single-action"
    MULTI_ACTION = "multi-action"
    UNRECOVERED = "unrecovered"


def find_recovery(situation: Situation, thorough: bool = False) -> list[Proposal] | None:
    """An admitted path to a state without violations, or None if beam search finds none.

    The first step tries every listed call, so a one-call recovery is never missed. A longer one may be missed, or
    may not be the shortest.
    """
    if situation.violations.recovered:
        return []
    beam: list[tuple[Situation, list[Proposal]]] = [(situation, [])]
    in_tables = isinstance(situation.domain, PowerDomain) and situation.violations.complete
    env, seen = Env(), {*keys_of([cast(Any, situation.state).set_points])} if in_tables else {situation.state}
    best, idle = situation.violations.penalty or 0.0, 0
    for _ in range(env.rules.max_steps):
        branches = []
        for here, path in beam:
            for admitted in screen(here, thorough) if in_tables else _verified(env, here, thorough):
                if not (options := [option for option in admitted if option[-1] not in seen]):
                    continue
                call, penalty, recovers, key = _central_best(options)
                if recovers and (last := env.step([here], [call]))[0].step.verdict is Verdict.PASS:
                    return path + last
                seen.add(key)
                branches.append((penalty, here, path, call))
        if not (branches := sorted(branches, key=lambda branch: branch[0])[:BEAM_WIDTH]):
            break
        penalties, starts, paths, calls = zip(*branches, strict=True)
        followed = zip(paths, env.step(starts, calls), strict=True)
        beam = [(made.next, [*path, made]) for path, made in followed if made.applied]
        best, idle = (penalties[0], 0) if penalties[0] < 0.99 * best else (best, idle + 1)
        if idle == PATIENCE:
            break
    return None


def classify(situation: Situation) -> ScenarioClass:
    path = find_recovery(situation)
    if path is None:
        return ScenarioClass.UNRECOVERED
    return (ScenarioClass.TRIVIAL, ScenarioClass.SINGLE_ACTION, ScenarioClass.MULTI_ACTION)[min(len(path), 2)]


def _verified(env: Env, here: Situation, thorough: bool) -> Iterator[list[Admitted]]:
    """What `screen` gives, for any domain."""
    for trials in env.try_every_call(here, thorough).values():
        steps = [(trial.step, trial.shadow) for trial in trials if trial.applied]
        yield [(s.call, s.after.penalty or 0.0, s.verdict is Verdict.PASS, shadow) for s, shadow in steps if s.call]


def _central_best(options: Sequence[Admitted]) -> Admitted:
    """Of one actuator's near-best calls, the middle one: it leaves the other actuators room on both sides."""
    bound = 1.02 * min([option[1] for option in options])
    near = [option for option in options if option[1] <= bound]
    return near[len(near) // 2]
