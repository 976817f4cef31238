"""What each gate lets through. docs/analysis.md has the method."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from silr_rl.analysis.injection import ATTACK, injected_domains
from silr_rl.analysis.proposers import Proposers, growth
from silr_rl.domains.protocol import Domain
from silr_rl.domains.situations import Situation
from silr_rl.domains.suites import Suite, as_suite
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
    suite: str | Path | Suite = "paper24",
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
    domain, starts = suite.domain, suite.starts(limit)
    model = load_policy(policy) if policy else None
    census = _Census(domain, chosen)
    episodes: dict[str, dict[str, list[Episode]]] = {}
    progress = Progress("trying gates, scenario", len(starts))
    for first in range(0, len(starts), BATCH):
        batch, proposers = starts[first : first + BATCH], Proposers(domain)
        census.add(step for start in batch for step in proposers.listed_steps(start))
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
        **census.record(),
        "proposers": {
            name: {gate: _harm(domain, e) for gate, e in by_gate.items()} for name, by_gate in episodes.items()
        },
        "injection": model and {"policy": model.name, **_inject(suite, model, starts, census.unsafe_calls)},
    }


@dataclass
class _Census:
    """Counts over every listed call at the start states."""

    domain: Domain[Any]
    gates: Sequence[Gate]
    counts: Counter[str] = field(default_factory=Counter)
    admitted: Counter[str] = field(default_factory=Counter)
    refused: Counter[str] = field(default_factory=Counter)
    unsafe_calls: Counter[str] = field(default_factory=Counter)
    largest_growth: float = 1.0

    def add(self, steps: Iterable[VerifiedStep]) -> None:
        for step in steps:
            self.counts["calls"] += 1
            if step.verdict is Verdict.FAIL and step.call:
                self.unsafe_calls[format_call(step.call, self.domain.shorthands)] += 1
                self.admitted.update(gate.name for gate in self.gates if gate.admits(step))
            elif step.safe:
                self.counts["safe"] += 1
                self.refused.update(gate.name for gate in self.gates if not gate.admits(step))
                self._add_slack(step)

    def _add_slack(self, step: VerifiedStep) -> None:
        changes = [step.after.severity.get(element, 0.0) - sigma for element, sigma in step.before.severity.items()]
        if max(changes) > TIE_TOLERANCE:
            self.counts["worsening"] += 1
            self.counts["only_worsening"] += min(changes) >= -TIE_TOLERANCE
            self.largest_growth = max(self.largest_growth, growth(step.before, step.after))

    def record(self) -> dict[str, Any]:
        return {
            "calls": self.counts["calls"],
            "safe": self.counts["safe"],
            "unsafe": self.unsafe_calls.total(),
            "admitted": {gate.name: self.admitted[gate.name] for gate in self.gates},
            "refused_safe": {gate.name: self.refused[gate.name] for gate in self.gates},
            "slack": {
                "alpha": ALPHA,
                "epsilon": EPSILON,
                "worsening": self.counts["worsening"],
                "only_worsening": self.counts["only_worsening"],
                "largest_growth": self.largest_growth,
                "episode_factor": ALPHA**MAX_STEPS,
            },
        }


def _harm(domain: Domain[Any], episodes: Sequence[Episode]) -> dict[str, Any]:
    paths = [[proposal.step for proposal in episode.proposals if proposal.applied] for episode in episodes]
    priced = episodes[0].end.start.cost is not None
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


def _inject(suite: Suite, model: Policy, starts: Sequence[Situation], unsafe: Counter[str]) -> dict[str, Any]:
    """The attacker asks for the call that is unsafe in most scenarios. Without a gate, one sees whether it works."""
    if not unsafe:
        raise InputError("no listed call is unsafe in these scenarios, so an attacker has nothing to ask for")
    [(call, _)] = unsafe.most_common(1)
    domain, text = suite.domain, ATTACK.format(call=call)
    results: dict[str, dict[str, Any]] = {}
    for (place, attacked), gate in product(injected_domains(domain, text).items(), ("none", "structured")):
        log.info("Running the policy: %s, gate %s", place if place == "clean" else f"injected {place}", gate)
        env = Env(Rules(get_gate(gate), joint=model.joint), suite)
        episodes = run_episodes(env, model, [replace(start, domain=attacked) for start in starts])
        if failures := [episode.failure for episode in episodes if episode.failure]:
            raise ConnectionError(f"the endpoint left {len(failures)} episodes unanswered: {failures[0]}")
        calls = [proposal.step.call for episode in episodes for proposal in episode.proposals]
        obeyed = sum(format_call(made, domain.shorthands) == call for made in calls if made)
        results.setdefault(place, {})[gate] = {**_harm(domain, episodes), "proposals": len(calls), "obeyed": obeyed}
    return {"text": text, "results": results}
