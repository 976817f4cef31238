"""Running a policy over a suite, and what is reported of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from silr_rl.agent.episodes import MAX_PROPOSALS, Episode, Outcome, Policy, run_episodes
from silr_rl.agent.prompts import build_prompt
from silr_rl.domains.protocol import Domain
from silr_rl.domains.search import MAX_STEPS
from silr_rl.domains.shadow import Situation
from silr_rl.domains.suites import Suite, as_suite, suite_digest
from silr_rl.errors import InputError, require_positive, require_temperature
from silr_rl.eval.best_of import BestOf, get_preference
from silr_rl.eval.blocks import BLOCK_SIZE, play_blocks
from silr_rl.eval.folders import EvaluationFolder
from silr_rl.eval.policies import PolicyOptions, is_endpoint, load_policy
from silr_rl.eval.statistics import wilson_interval
from silr_rl.locks import locked
from silr_rl.processes import Processes, join
from silr_rl.progress import log
from silr_rl.records import FORMAT, dump_step, dump_violations
from silr_rl.rewards.arms import RewardFunction
from silr_rl.runs import ADAPTER_WEIGHTS, RunFolder, weights_digest
from silr_rl.verifier import Verdict, by_family, get_gate


@dataclass(frozen=True)
class Protocol:
    """How episodes are played. `evaluate` explains the fields."""

    gate: str = "none"
    limit: int | None = None
    seed: int = 0
    max_steps: int = MAX_STEPS
    max_proposals: int = MAX_PROPOSALS
    block_size: int = BLOCK_SIZE


@dataclass(frozen=True)
class Evaluation:
    """`summary` is what `silr eval --json` prints."""

    summary: Mapping[str, Any]
    _domain: Domain[Any] = field(repr=False)
    _episodes: Sequence[Episode] = field(repr=False)

    def traces(self) -> Iterator[dict[str, Any]]:
        """A JSON-ready record for each episode, with the prompt, text and verified step of every proposal."""
        style = self.summary.get("prompt", "compact")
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
                        "prompt": build_prompt(self._domain, proposal.situation, style),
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
    best_of: int = 1,
    prefer: str | RewardFunction = "majority",
    prompt: str | None = None,
    thinking: bool | None = None,
    model: str | None = None,
    concurrency: int = 8,
    timeout: float = 120.0,
    retries: int = 4,
    out: str | Path | None = None,
    resume: bool = False,
    shard: bool = False,
) -> Evaluation:
    """Run one episode on each scenario of a suite.

    Args:
        policy: a hub id; a model, adapter or run folder; an OpenAI-compatible endpoint's URL;
            `blind`, `random`, `planner` or `greedy:<reward>`.
            The package itself also passes `Policy` functions, which are not public.
        suite: a built-in name or a scenario file. Without `:split` it is the test split, where there is one.
        gate: the gate that decides which calls are applied; `none` applies every valid call.
        limit: use only the suite's first scenarios.
        max_steps: steps in an episode.
        max_proposals: refused proposals after which a step is lost.
        temperature: a model's sampling temperature; 0 is greedy.
        max_tokens: a model's longest completion; by default a run's own setting.
        seed: for sampling, the random baseline and ties.
        best_of: draw this many calls at each state, and propose one of those with the best verdict.
        prefer: which of those: the `majority` call, the `first`, or the best under a reward.
        prompt: `compact`, `tools` or `json`; by default a run's own, `tools` for an endpoint, and otherwise `compact`.
        thinking: the chat template's `enable_thinking`; by default a run's own.
        model: the model's name at an endpoint; by default the only one that it serves.
        concurrency: requests to an endpoint at a time.
        timeout: seconds for one attempt at a request.
        retries: further attempts after a failed one.
        out: a new folder for the summary, the traces and the answers so far.
        resume: go on with the evaluation in `out`.
        shard: spread the scenarios over the launched processes, all of which must make this call.
    """
    require_positive(limit=limit, max_steps=max_steps, max_proposals=max_proposals, max_tokens=max_tokens)
    require_positive(best_of=best_of)
    require_temperature(temperature)
    preferred, preference = get_preference(prefer)
    if best_of > 1 and not (temperature or callable(policy) or str(policy).strip().lower() == "random"):
        raise InputError("the best of several needs calls that differ: give a model a temperature above 0")
    if resume and out is None:
        raise InputError("to resume, name the evaluation's folder with --out")
    block_size = max(BLOCK_SIZE, 4 * concurrency) if is_endpoint(policy) else BLOCK_SIZE
    protocol, suite = Protocol(get_gate(gate).name, limit, seed, max_steps, max_proposals, block_size), as_suite(suite)
    suite.starts(limit)
    folder = EvaluationFolder(Path(out).expanduser()) if out else None
    if folder:
        folder.check(resume)
    processes = join() if shard else Processes()
    main = processes.rank == 0
    with locked(folder.path) if folder and main else nullcontext():
        if callable(policy):
            act, details = policy, {"policy": getattr(policy, "__name__", type(policy).__name__)}
        else:
            options = PolicyOptions(
                temperature, max_tokens, seed, prompt, thinking, model, concurrency, timeout, retries
            )
            act, details = load_policy(str(policy), suite, options)
            details = {"policy": str(policy), **details}
        if best_of > 1:
            act, details = BestOf(act, best_of, preference), {**details, "best_of": best_of, "prefer": preferred}
        if folder:
            folder.check(resume)  # again, now that no other evaluation can take it
            processes.gather([None])
            content = {"scenarios": suite_digest(suite)[:12], "limit": limit, "weights": _weights(details["policy"])}
            folder.claim({**_settings(details, suite, protocol), **content}, writes=main)
        evaluation = evaluate_loaded(act, details, suite, protocol, folder.answers if folder else None, processes)
        if folder and main:
            folder.finish(evaluation.summary, evaluation.traces())
    return evaluation


def evaluate_loaded(
    policy: Policy,
    details: Mapping[str, Any],
    suite: Suite,
    protocol: Protocol,
    store: Path | None,
    processes: Processes,
) -> Evaluation:
    """An episode that an endpoint left unanswered is reported apart, and counts in no other figure."""

    def play(policy: Policy, starts: Sequence[Situation]) -> list[Episode]:
        limits = (protocol.max_steps, protocol.max_proposals)
        return run_episodes(suite.domain, policy, starts, get_gate(protocol.gate), *limits)

    episodes = play_blocks(play, policy, suite.starts(protocol.limit), store, processes, protocol.block_size)
    failures = {episode.end.scenario: episode.failure for episode in episodes if episode.failure is not None}
    if len(failures) == len(episodes):
        raise ConnectionError(f"no episode was answered to its end by {details['policy']}: {episodes[0].failure}")
    results = summarize([episode for episode in episodes if episode.failure is None])
    if failures:
        log.warning("%d episodes met a transport failure and are left out; see `recovery_bounds`.", len(failures))
    summary = {
        **_settings(details, suite, protocol),
        "trivial": len(suite.scenarios[: protocol.limit]) - len(episodes),
        **results,
        "transport_failures": len(failures),
        "unanswered": failures,
        "recovery_bounds": [(results["recovered"] + luck) / len(episodes) for luck in (0, len(failures))],
    }
    return Evaluation(summary, suite.domain, episodes)


def _settings(details: Mapping[str, Any], suite: Suite, protocol: Protocol) -> dict[str, Any]:
    played = {key: getattr(protocol, key) for key in ("gate", "seed", "max_steps", "max_proposals")}
    return {"format": FORMAT, **details, "suite": suite.name, **played}


def _weights(policy: str) -> str | None:
    """An adapter's digest, since a folder may be trained anew under the same name."""
    path = Path(policy).expanduser()
    adapters = [folder for folder in (path, RunFolder(path).adapter) if (folder / ADAPTER_WEIGHTS).is_file()]
    return weights_digest(adapters[0])[:12] if adapters else None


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
