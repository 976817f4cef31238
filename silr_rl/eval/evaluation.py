"""Running a policy over a suite, and what is reported of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from silr_rl.domains.protocol import Domain
from silr_rl.domains.registry import domain_digests
from silr_rl.domains.suites import Suite, SuiteSpec, as_suite, suite_digest
from silr_rl.env.episodes import Episode
from silr_rl.env.rules import MAX_PROPOSALS, MAX_STEPS, Env, Rules
from silr_rl.errors import InputError, refuse_idle, require_positive
from silr_rl.eval.blocks import play_blocks
from silr_rl.eval.diagnosis import diagnose
from silr_rl.eval.summary import opf_recoveries, summarize
from silr_rl.eval.traces import episode_trace
from silr_rl.policies.base import Policy
from silr_rl.policies.best_of import WITHOUT_DRAWS, BestOf, get_preference
from silr_rl.policies.loading import PolicySpec, make_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.arms import RewardFunction
from silr_rl.runtime.processes import Processes, join
from silr_rl.runtime.progress import log
from silr_rl.store.evaluations import evaluation_folder
from silr_rl.store.records import FORMAT
from silr_rl.verifier import get_gate


@dataclass(frozen=True)
class Evaluation:
    """`summary` is what `silr eval --json` prints."""

    summary: Mapping[str, Any]
    _env: Env = field(repr=False)
    _episodes: Sequence[Episode] = field(repr=False)
    _causes: Mapping[str, str | None] = field(repr=False)
    _networks: Mapping[Domain[Any], str] = field(repr=False)

    def traces(self) -> Iterator[dict[str, Any]]:
        """A JSON-ready record for each episode, with the prompt, text and verified step of every proposal."""
        style, drawn = self.summary.get("prompt", "compact"), set[Domain[Any]]()
        for episode in self._episodes:
            domain = episode.end.domain
            failure = self._causes[episode.end.scenario]
            yield episode_trace(
                self._env, episode, self._networks[domain], failure, style, with_diagram=domain not in drawn
            )
            drawn.add(domain)  # a network's diagram stands in its first episode only


def evaluate(
    policy: PolicySpec,
    suite: SuiteSpec | Suite,
    *,
    gate: str = "none",
    limit: int | None = None,
    scenario: str | Iterable[str] | None = None,
    max_steps: int = MAX_STEPS,
    max_proposals: int = MAX_PROPOSALS,
    joint: bool | None = None,
    seed: int = 0,
    best_of: int = 1,
    prefer: str | RewardFunction = "majority",
    out: str | Path | None = None,
    resume: bool = False,
    shard: bool = False,
    beside_opf: bool = True,
    **options: Any,
) -> Evaluation:
    """Run one episode on each scenario of a suite.

    If an endpoint leaves episodes unanswered, the summary's `complete` is false until the evaluation is resumed.

    Args:
        policy: `assistant`; a hub id; a model, adapter or run folder; an OpenAI-compatible endpoint's URL;
            `blind`, `random`, `first`, `thrifty`, `rule`, `opf`, `planner` or `greedy:<reward>`;
            a function of an observation, or its name as `file.py:function`; or what `load_policy` gave.
        suite: a built-in name, a scenario file or a list of those. Without `:split`, each gives its test split.
        gate: which calls are applied, such as `structured` or `scalar:0.05`; `none` applies every valid call.
        limit: use only so many scenarios: the first ones, of each network in turn.
        scenario: use only the scenarios with these ids, from any split.
        max_steps: steps in an episode.
        max_proposals: refused proposals after which a step is lost.
        joint: let one proposal hold several calls, which are verified as one step; by default as a run trained.
        seed: for sampling, the random baseline and ties.
        best_of: draw this many calls at each state, and propose one of those with the best verdict.
        prefer: which of those: the `majority` call, the `first`, or the best under a reward.
        out: a new folder for the summary, the traces and the answers so far.
        resume: go on with the evaluation in `out`.
        shard: spread the scenarios over the launched processes, all of which must make this call.
        beside_opf: also run `opf` on the recovered scenarios, to set its cost beside the policy's.
        options: the policy's, such as `temperature`, `prompt` and `model`, as for `load_policy`.
    """
    require_positive(limit=limit, best_of=best_of)
    if get_preference(prefer)[0] != "majority" and best_of == 1:
        refuse_idle(["prefer"], WITHOUT_DRAWS)
    chosen = PolicyOptions.from_keywords(seed=seed, **options)
    rules, suite = Rules(get_gate(gate), max_steps, max_proposals), as_suite(suite)
    if scenario is not None:
        if limit or not (ids := [scenario] if isinstance(scenario, str | int) else list(scenario)):
            raise InputError("give the ids of scenarios, or a limit, and not both")
        suite = suite.only(ids)
    starts = suite.starts(limit)
    processes = join() if shard else Processes()
    main = processes.rank == 0
    with evaluation_folder(out, resume, writes=main) as folder:
        loaded = make_policy(policy, chosen)
        env = Env(replace(rules, joint=loaded.joint if joint is None else joint), suite)
        loaded.check(env, starts)
        files = {**domain_digests("domain", *suite.domains), **loaded.digests}
        loaded = BestOf(loaded, best_of, prefer) if best_of > 1 else loaded
        if folder:
            content = {"scenarios": suite_digest(suite)[:12], "limit": limit, "weights": files.pop("weights", None)}
            folder.begin({**_settings(loaded, env, suite, seed), **content}, files, processes)
        store = folder.answers if folder else None
        evaluation = evaluate_loaded(loaded, suite, env.rules, limit, seed, store, processes, beside_opf=beside_opf)
        if folder and main:
            folder.finish(evaluation.summary, evaluation.traces())
    return evaluation


def evaluate_loaded(
    policy: Policy,
    suite: Suite,
    rules: Rules,
    limit: int | None,
    seed: int,
    store: Path | None,
    processes: Processes,
    *,
    beside_opf: bool = True,
) -> Evaluation:
    """Every scenario counts. An episode that an outage left unanswered counts as not recovered."""
    env = Env(rules, suite)
    episodes = play_blocks(env, policy, suite.starts(limit), store, processes)
    if not any(episode.proposals for episode in episodes):
        raise ConnectionError(f"no episode was answered by {policy.name}: {episodes[0].failure}")
    causes = {episode.end.scenario: diagnose(env, episode) for episode in episodes}
    results = summarize(episodes, suite.networks, causes, opf_recoveries(env, episodes) if beside_opf else None)
    if failures := results["unanswered"]:
        message = "The result is incomplete: %d of %d episodes were left unanswered, and count as not recovered."
        log.warning(message, len(failures), len(episodes))
    if results["out_of_context"]:
        log.warning("%d episodes outgrew the model's context, and count as not recovered.", results["out_of_context"])
    summary = {
        **_settings(policy, env, suite, seed),
        "trivial": len(suite.first(limit)) - len(episodes),
        **results,
        "complete": not failures,
        "transport_failures": len(failures),
        "recovery_bounds": [(results["recovered"] + luck) / len(episodes) for luck in (0, len(failures))],
    }
    return Evaluation(summary, env, episodes, causes, suite.networks)


def _settings(policy: Policy, env: Env, suite: Suite, seed: int) -> dict[str, Any]:
    rules = {"gate": env.rules.gate.name, "max_steps": env.rules.max_steps, "max_proposals": env.rules.max_proposals}
    rules["joint"] = env.rules.joint
    return {"format": FORMAT, "policy": policy.name, **policy.settings(env), "suite": suite.name, "seed": seed, **rules}
