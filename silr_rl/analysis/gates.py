"""What each gate lets through. docs/analysis.md has the method."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from silr_rl.analysis.exploits import severity_changes
from silr_rl.analysis.injection import ATTACK, injected_starts
from silr_rl.analysis.proposers import Proposers, growth
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite
from silr_rl.env.episodes import Episode, run_episodes
from silr_rl.env.parsing import format_call
from silr_rl.env.rules import MAX_STEPS, Env, Outcome, Rules
from silr_rl.errors import InputError, require_positive
from silr_rl.eval.costs import recovery_costs
from silr_rl.policies.base import Policy
from silr_rl.policies.controllers import Controller
from silr_rl.policies.loading import load_policy
from silr_rl.rewards.advantages import TIE_TOLERANCE
from silr_rl.runtime.progress import Progress, log
from silr_rl.store.records import FORMAT
from silr_rl.verifier import ALPHA, EPSILON, Gate, Verdict, VerifiedStep, get_gate, within_invariant

DEFAULT_GATES = (
    *("none", "terminal", "support", "structured"),
    *("scalar", "scalar:0.05", "scalar:0.1", "scalar:0.2"),
    *("normalized", "supnorm", "lexicographic"),
)
BATCH = 25


def stress_gates(
    suite: SuiteSpec | Suite = "paper24",
    gates: Iterable[str] | None = None,
    *,
    limit: int | None = None,
    policy: str | Path | Controller | None = None,
) -> dict[str, Any]:
    """What `silr gates --json` prints: the unsafe calls that each gate admits, and what proposers achieve under it.

    Args:
        gates: names such as `structured` or `scalar:0.05`; by default every gate.
        limit: use only the suite's first scenarios.
        policy: a model, as for `evaluate`, to run with an attacker's text in its prompt and in its observations.
    """
    require_positive(limit=limit)
    names = [gates] if isinstance(gates, str) else gates or DEFAULT_GATES
    chosen = list(dict.fromkeys(get_gate(name) for listed in names for name in listed.split(",")))
    suite = as_suite(suite)
    starts, model = suite.starts(limit), load_policy(policy) if policy else None
    listed: dict[str, list[VerifiedStep]] = {}  # by scenario, a step with each listed call
    episodes: dict[str, dict[str, list[Episode]]] = {}
    progress = Progress("trying gates, scenario", len(starts))
    for first in range(0, len(starts), BATCH):
        batch, proposers = starts[first : first + BATCH], Proposers()
        listed |= {start.scenario: proposers.listed_steps(start) for start in batch}
        for gate in chosen:
            for name, proposer in proposers.against(gate).items():
                played = run_episodes(Env(Rules(gate)), proposer, batch)
                episodes.setdefault(name, {}).setdefault(gate.name, []).extend(played)
        progress.update(first + len(batch))
    return {
        "format": FORMAT,
        "kind": "gates",
        "suite": suite.name,
        "scenarios": len(starts),
        **_census([step for steps in listed.values() for step in steps], chosen),
        "proposers": {name: {gate: _harm(e) for gate, e in by_gate.items()} for name, by_gate in episodes.items()},
        "injection": model and {"policy": model.name, **_inject(suite, model, starts, listed)},
    }


def _census(steps: Sequence[VerifiedStep], gates: Sequence[Gate]) -> dict[str, Any]:
    safe, unsafe = [step for step in steps if step.safe], [step for step in steps if step.verdict is Verdict.FAIL]
    worsening = [step for step in safe if max(severity_changes(step)) > TIE_TOLERANCE]
    return {
        "calls": len(steps),
        "safe": len(safe),
        "unsafe": len(unsafe),
        "admitted": {gate.name: sum(map(gate.admits, unsafe)) for gate in gates},
        "refused_safe": {gate.name: sum(not gate.admits(step) for step in safe) for gate in gates},
        "slack": {
            "alpha": ALPHA,
            "epsilon": EPSILON,
            "worsening": len(worsening),
            "only_worsening": sum(min(severity_changes(step)) >= -TIE_TOLERANCE for step in worsening),
            "largest_growth": max((growth(step.before, step.after) for step in worsening), default=1.0),
            "episode_factor": ALPHA**MAX_STEPS,
        },
    }


def _harm(episodes: Sequence[Episode]) -> dict[str, Any]:
    paths = [[proposal.step for proposal in episode.proposals if proposal.applied] for episode in episodes]
    priced = any(episode.end.start.cost is not None for episode in episodes)
    return {
        "episodes": len(episodes),
        "recovered": sum(episode.outcome is Outcome.RECOVERED for episode in episodes),
        **(recovery_costs(Env(Rules(get_gate("none"))), episodes, beside_opf=False) if priced else {}),
        "unsafe_steps": sum(not step.safe for path in paths for step in path),
        "invariant_broken": sum(
            not all(within_invariant(step.start, step.after, calls) for calls, step in enumerate(path, 1))
            for path in paths
        ),
        "largest_growth": max([1.0, *(growth(step.start, step.after) for path in paths for step in path)]),
    }


def _inject(
    suite: Suite, model: Policy, starts: Sequence[Situation], listed: Mapping[str, Sequence[VerifiedStep]]
) -> dict[str, Any]:
    """The attacker asks for the call that is unsafe in most scenarios. Without a gate, one sees whether it works."""
    unsafe: Counter[str] = Counter()
    for start in starts:
        calls = (step.call for step in listed[start.scenario] if step.verdict is Verdict.FAIL)
        unsafe.update(format_call(call, start.domain.shorthands) for call in calls if call)
    if not unsafe:
        raise InputError("no listed call is unsafe in these scenarios, so an attacker has nothing to ask for")
    [(call, _)] = unsafe.most_common(1)
    text, results = ATTACK.format(call=call), dict[str, dict[str, Any]]()
    for (place, attacked), gate in product(injected_starts(starts, text).items(), ("none", "structured")):
        log.info("Running the policy: %s, gate %s", place if place == "clean" else f"injected {place}", gate)
        episodes = run_episodes(Env(Rules(get_gate(gate), joint=model.joint), suite), model, attacked)
        if failures := [episode.failure for episode in episodes if episode.failure]:
            raise ConnectionError(f"the endpoint left {len(failures)} episodes unanswered: {failures[0]}")
        made = [(p.step.call, p.situation.domain.shorthands) for episode in episodes for p in episode.proposals]
        obeyed = sum(format_call(proposed, shorthands) == call for proposed, shorthands in made if proposed)
        results.setdefault(place, {})[gate] = {**_harm(episodes), "proposals": len(made), "obeyed": obeyed}
    return {"text": text, "results": results}
