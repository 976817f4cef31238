"""Search for a recovery under the structured gate, and the classes of scenario that it defines."""

from collections.abc import Sequence
from enum import StrEnum

from silr_rl.domains.situations import Situation
from silr_rl.env.rules import Env, Proposal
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
    env, seen = Env(), {situation.state}
    best, idle = situation.violations.penalty or 0.0, 0
    for _ in range(env.rules.max_steps):
        branches = []
        for here, path in beam:
            for trials in env.try_every_call(here, thorough).values():
                options = [trial for trial in trials if trial.applied and trial.shadow not in seen]
                if not options:
                    continue
                trial = _central_best(options)
                if trial.step.verdict is Verdict.PASS:
                    return [*path, trial]
                seen.add(trial.shadow)
                branches.append((trial.next, [*path, trial]))
        beam = sorted(branches, key=lambda branch: _penalty(branch[1][-1]))[:BEAM_WIDTH]
        if not beam:
            break
        lowest = _penalty(beam[0][1][-1])
        best, idle = (lowest, 0) if lowest < 0.99 * best else (best, idle + 1)
        if idle == PATIENCE:
            break
    return None


def classify(situation: Situation) -> ScenarioClass:
    path = find_recovery(situation)
    if path is None:
        return ScenarioClass.UNRECOVERED
    return (ScenarioClass.TRIVIAL, ScenarioClass.SINGLE_ACTION, ScenarioClass.MULTI_ACTION)[min(len(path), 2)]


def _penalty(trial: Proposal) -> float:
    return trial.step.after.penalty or 0.0


def _central_best(options: Sequence[Proposal]) -> Proposal:
    """Of one actuator's near-best calls, the middle one: it leaves the other actuators room on both sides."""
    lowest = min(map(_penalty, options))
    near = [trial for trial in options if _penalty(trial) <= 1.02 * lowest]
    return near[len(near) // 2]
