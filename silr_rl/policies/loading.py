"""From what a user names as a policy to the policy."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from silr_rl.errors import InputError, brief, changed_fields, refuse_idle
from silr_rl.models.sources import ModelSource, Serving, is_endpoint, locate_model
from silr_rl.policies.base import Policy
from silr_rl.policies.baselines import greedy_policy, planner_policy, random_policy
from silr_rl.policies.blind import BlindPolicy
from silr_rl.policies.controllers import Controller, ControllerPolicy
from silr_rl.policies.engineering import opf_policy, rule_policy
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.lookup import get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.store.runs import NETWORK

PolicySpec = str | Path | Controller | Policy
# Each is made from a seed.
BASELINES: Mapping[str, Callable[[int], Policy]] = {
    "blind": lambda _: BlindPolicy(),
    "random": random_policy,
    "planner": planner_policy,
    "rule": rule_policy,
    "opf": opf_policy,
}


def load_policy(
    name_or_run: str | Path | Controller,
    *,
    temperature: float = 0.0,
    max_tokens: int | None = None,
    seed: int = 0,
    prompt: str | None = None,
    thinking: bool | None = None,
    constrained: bool | None = None,
    model: str | None = None,
    concurrency: int = 8,
    timeout: float = 120.0,
    retries: int = 4,
    api_key_env: str | None = None,
) -> Policy:
    """Anything that `evaluate` takes as a policy, with the same options. Its `act(observation)` gives a `Call`."""
    serving = Serving(model, concurrency, timeout, retries, api_key_env)
    return make_policy(
        name_or_run, PolicyOptions(temperature, max_tokens, seed, prompt, thinking, constrained, serving)
    )


def make_policy(spec: PolicySpec | ModelSource, options: PolicyOptions) -> Policy:
    if isinstance(spec, Policy):
        if options != PolicyOptions(seed=options.seed):
            raise InputError("this policy is already loaded; give its options to load_policy")
        return spec
    if not (isinstance(spec, str | Path | ModelSource) or callable(spec)):
        raise InputError(f"a policy is a name, a folder or a function of an observation, not {brief(spec)}")
    policy = _make(str(spec) if isinstance(spec, Path) else spec, options)
    policy.name = (
        getattr(getattr(spec, "func", spec), "__name__", type(spec).__name__)
        if callable(spec)
        else str(getattr(spec, "path", spec))
    )
    return policy


def _names_local_model(spec: str | Controller | ModelSource) -> bool:
    if not isinstance(spec, str):
        return isinstance(spec, ModelSource)
    return Path(spec).expanduser().is_dir() or ("/" in spec and ":" not in spec)


def _make(spec: str | Controller | ModelSource, options: PolicyOptions) -> Policy:
    if options.constrained is not None and not _names_local_model(spec):
        raise InputError("only a local language model can be constrained to the listed calls, or freed of that")
    if is_endpoint(spec):
        from silr_rl.policies.served import ServedPolicy  # the client is slow to import

        return ServedPolicy(str(spec), options)
    if options.serving.model:
        raise InputError("--model names the model behind an endpoint; a local one goes after --policy")
    options.serving.check([spec])
    given = [name for name in changed_fields(options) if name != "seed"]
    if isinstance(spec, str):
        kind, _, reward = spec.strip().partition(":")
        if spec.strip().lower() in BASELINES or kind.lower() == "greedy":
            refuse_idle(given, f"on {kind.lower()}, which is no language model")
        if spec.strip().lower() in BASELINES:
            return BASELINES[kind.lower()](options.seed)
        if kind.lower() == "greedy":
            policy = greedy_policy(get_reward(reward or "geometric"), options.seed)
            policy.digests = function_digests("policy", reward)
            return policy
        if spec.strip().endswith(".py"):
            raise InputError(f"name the function in the file too, as in {spec}:act")
        if Path(spec).is_dir() or not re.fullmatch(r"(.+\.py|[\w.]+):[^\W\d]\w*", spec.strip()):
            spec = locate_model(spec, [*BASELINES, "greedy:geometric", "file.py:function"])
    if isinstance(spec, ModelSource) and Path(spec.path, NETWORK).is_file():
        if options != PolicyOptions(options.temperature, seed=options.seed):
            raise InputError("the numeric policy reads no prompt and writes no tokens, so it takes only a temperature")
        from silr_rl.policies.numeric import load_numeric

        policy = load_numeric(Path(spec.path), options.temperature, options.seed)
        policy.trained_as = spec.settings
        return policy
    if isinstance(spec, ModelSource):
        options.style("compact")  # a misspelt one is refused before the slow import of torch
        from silr_rl.policies.local import LocalPolicy

        return LocalPolicy(spec, options)
    refuse_idle([name for name in given if name != "prompt"], "on a function")
    return ControllerPolicy(spec, options.style("compact"))
