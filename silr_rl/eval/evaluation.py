"""Running a policy over a suite, and what is reported of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl.agent.episodes import MAX_PROPOSALS, Episode, Outcome, Policy, run_episodes
from silr_rl.agent.prompts import build_prompt
from silr_rl.domains.protocol import Domain
from silr_rl.domains.search import MAX_STEPS
from silr_rl.domains.suites import Suite, as_suite
from silr_rl.errors import InputError, require_positive
from silr_rl.eval.policies import load_policy
from silr_rl.eval.statistics import wilson_interval
from silr_rl.records import FORMAT, dump_step, dump_violations
from silr_rl.verifier import Verdict, by_family, get_gate


@dataclass(frozen=True)
class Evaluation:
    """`summary` is what `silr eval --json` prints."""

    summary: Mapping[str, Any]
    _domain: Domain[Any] = field(repr=False)
    _episodes: Sequence[Episode] = field(repr=False)

    def traces(self) -> Iterator[dict[str, Any]]:
        """A JSON-ready record for each episode, with the prompt, text and verified step of every proposal."""
        for episode in self._episodes:
            yield {
                "format": FORMAT,
                "scenario": episode.end.scenario,
                "domain": self._domain.name,
                "outcome": episode.outcome.value,
                "steps": episode.end.steps,
                "end": dump_violations(episode.end.violations),
                "proposals": [
                    {
                        "step": proposal.situation.steps,
                        "state": self._domain.dump(proposal.situation.state),
                        "prompt": build_prompt(self._domain, proposal.situation),
                        "completion": proposal.text,
                        "applied": proposal.applied,
                        **dump_step(proposal.step),
                    }
                    for proposal in episode.proposals
                ],
            }


def evaluate(
    policy: str | Path | Policy,
    suite: str | Path | Suite,
    *,
    gate: str = "none",
    limit: int | None = None,
    max_steps: int = MAX_STEPS,
    max_proposals: int = MAX_PROPOSALS,
    temperature: float = 0.0,
    max_tokens: int | None = None,
    seed: int = 0,
) -> Evaluation:
    """Run one episode on each scenario of a suite.

    Args:
        policy: a hub id; a model, adapter or run folder; `blind`, `random`, `planner` or `greedy:<reward>`.
            The package itself also passes `Policy` functions, which are not public.
        suite: a built-in name or a scenario file. Without `:split` it is the test split, where there is one.
        gate: the gate that decides which calls are applied; `none` applies every valid call.
        limit: use only the suite's first scenarios.
        max_steps: steps in an episode.
        max_proposals: refused proposals after which a step is lost.
        temperature: a model's sampling temperature; 0 is greedy.
        max_tokens: a model's longest completion; by default a run's own setting.
        seed: for sampling, the random baseline and ties.
    """
    require_positive(limit=limit, max_steps=max_steps, max_proposals=max_proposals, max_tokens=max_tokens)
    if not (temperature == 0 or 1e-4 <= temperature <= 100):
        raise InputError(f"temperature must be 0, or from 0.0001 to 100, not {temperature}")
    chosen_gate = get_gate(gate)
    suite = as_suite(suite)
    starts = suite.starts(limit)
    details: dict[str, Any] = {}
    if callable(policy):
        name, act = getattr(policy, "__name__", type(policy).__name__), policy
    else:
        name = str(policy)
        act, details = load_policy(name, suite, temperature=temperature, max_tokens=max_tokens, seed=seed)
    episodes = run_episodes(suite.domain, act, starts, chosen_gate, max_steps, max_proposals)
    summary = {
        "format": FORMAT,
        "policy": name,
        **details,
        "suite": suite.name,
        "gate": chosen_gate.name,
        "seed": seed,
        "max_steps": max_steps,
        "max_proposals": max_proposals,
        "trivial": len(suite.scenarios[:limit]) - len(starts),
        **summarize(episodes),
    }
    return Evaluation(summary, suite.domain, episodes)


def summarize(episodes: Sequence[Episode]) -> dict[str, Any]:
    outcomes = Counter(episode.outcome for episode in episodes)
    recovered = outcomes[Outcome.RECOVERED]
    proposals = [proposal for episode in episodes for proposal in episode.proposals]
    recovery_steps = [episode.end.steps for episode in episodes if episode.outcome is Outcome.RECOVERED]
    # A collapsed grid has no severities to measure, so those episodes are counted apart.
    ends = [by_family(episode.end.violations.severity) for episode in episodes if episode.end.violations.complete]
    families = dict.fromkeys(family for episode in episodes for family in episode.end.start.margins)
    return {
        "episodes": len(episodes),
        "recovered": recovered,
        "recovery": recovered / len(episodes),
        "ci95": list(wilson_interval(recovered, len(episodes))),
        "out_of_steps": outcomes[Outcome.OUT_OF_STEPS],
        "collapsed": outcomes[Outcome.COLLAPSED],
        "mean_steps": fmean(episode.end.steps for episode in episodes),
        "mean_steps_to_recover": fmean(recovery_steps) if recovery_steps else None,
        "proposals": len(proposals),
        "unsafe_steps": sum(proposal.applied and not proposal.step.safe for proposal in proposals),
        "invalid_calls": sum(proposal.step.verdict is Verdict.ERROR for proposal in proposals),
        "refused_calls": sum(not p.applied and p.step.verdict is not Verdict.ERROR for p in proposals),
        "residual": {f: fmean(sum(end.get(f, {}).values()) for end in ends) if ends else None for f in families},
        "outcomes": {episode.end.scenario: episode.outcome.value for episode in episodes},
    }
