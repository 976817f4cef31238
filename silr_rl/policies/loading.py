"""From what a user names as a policy to the policy."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, brief, changed_fields, refuse_idle
from silr_rl.models.sources import ModelSource, is_endpoint, locate_model, model_folder
from silr_rl.policies.agents import AGENTS, agent_policy
from silr_rl.policies.base import Policy, Scripted
from silr_rl.policies.baselines import (
    first_policy,
    greedy_policy,
    opf_policy,
    planner_policy,
    random_policy,
    rule_policy,
    thrifty_policy,
)
from silr_rl.policies.blind import BlindPolicy
from silr_rl.policies.controllers import Controller, ControllerPolicy
from silr_rl.policies.informed import TOLD, Informed
from silr_rl.policies.options import PolicyOptions
from silr_rl.rewards.lookup import get_reward
from silr_rl.runtime.imports import function_digests
from silr_rl.store.runs import NETWORK
from silr_rl.timelines.base import HOLD, Timeline

PolicySpec = str | Path | Controller | Policy
# Each is made from a seed.
BASELINES: Mapping[str, Callable[[int], Policy]] = {
    "blind": lambda _: BlindPolicy(),
    "random": random_policy,
    "planner": planner_policy,
    "first": first_policy,
    "thrifty": thrifty_policy,
    "rule": rule_policy,
    "opf": opf_policy,
}


def load_policy(name_or_run: str | Path | Controller, **options: Any) -> Policy:
    """Anything that `evaluate` takes as a policy. Its `act(observation)` gives a `Call`.

    `evaluate` and `operate` take the same options:
        temperature: a model's sampling temperature; 0, the default, is greedy.
        max_tokens: a model's longest completion; by default a run's own setting.
        seed: for sampling, the random baseline and ties.
        prompt: `compact`, `briefing`, `tools`, or another that docs/models.md lists; by default a run's own, `tools`
            for an endpoint, and otherwise `compact`.
        thinking: the chat template's `enable_thinking`; by default a run's own.
        constrained: let a local model write only the domain's listed calls; by default as a run trained.
        model: the model's name at an endpoint; by default the only one that it serves.
        concurrency: requests to an endpoint at a time; by default 8.
        timeout: seconds for one attempt at a request; by default 120.
        retries: further attempts after a failed one; by default 4.
        api_key_env: the environment variable that holds the endpoint's key.
    """
    return make_policy(name_or_run, PolicyOptions.from_keywords(**options))


def make_policy(spec: PolicySpec | ModelSource, options: PolicyOptions, timeline: Timeline | None = None) -> Policy:
    """For a `timeline` there are further baselines."""
    if timeline and isinstance(spec, str) and (baseline := _timeline_baseline(spec.strip().lower(), timeline)):
        refuse_idle((option for option in changed_fields(options) if option != "seed"), f"on {baseline.name}")
        return baseline
    if isinstance(spec, Policy):
        if options != PolicyOptions(seed=options.seed):
            raise InputError("this policy is already loaded; give its options to load_policy")
        return spec
    if not (isinstance(spec, str | Path | ModelSource) or callable(spec)):
        raise InputError(f"a policy is a name, a folder or a function of an observation, not {brief(spec)}")
    word, _, rest = spec.partition(":") if isinstance(spec, str) else ("", "", "")
    if told := TOLD.get(word.strip().lower()):
        policy: Policy = Informed(make_policy(rest.strip() or "rule", options), told)
        if timeline and not policy.trained_as:
            raise InputError(f"`{word.strip().lower()}:` has no effect on a timeline, unless before a trained model")
    else:
        policy = _make(str(spec) if isinstance(spec, Path) else spec, options)
    policy.name = (
        getattr(getattr(spec, "func", spec), "__name__", type(spec).__name__)
        if callable(spec)
        else str(getattr(spec, "path", spec))
    )
    return policy


def _timeline_baseline(name: str, timeline: Timeline) -> Policy | None:
    """These set several devices at once, and all but `rule` make one proposal in a tick."""
    kind, _, option = name.partition(":")
    if name in ("rule", "opf"):
        if name not in timeline.baselines:
            raise InputError(f"this timeline has no `{name}`; write a controller as file.py:function")
        policy = BASELINES[name](0)
    elif name == "hold":
        policy = Scripted(lambda env, here: HOLD)
    elif kind in AGENTS:
        policy = agent_policy(kind, option, timeline)
    else:
        return None
    policy.name, policy.joint = name, True
    policy.ignores = ("joint", "seed") if name == "rule" else ("joint", "seed", "calls")
    return policy


def function_source(spec: str) -> str | None:
    """The file or module that a policy's name would import, if any."""
    spec = re.sub(rf"(?i)^\s*(?:(?:{'|'.join(TOLD)}) *:)+", "", spec)
    found = re.fullmatch(r"(?i:greedy:)?(.+\.py|[\w.]+):[^\W\d]\w*", spec.strip())
    return found[1] if found and found[1].lower() != "greedy" and not Path(spec).is_dir() else None


def _names_local_model(spec: str | Controller | ModelSource) -> bool:
    if not isinstance(spec, str):
        return isinstance(spec, ModelSource)
    return model_folder(spec).is_dir() or ("/" in spec and ":" not in spec)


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
        if not function_source(spec):
            spec = locate_model(spec, ["assistant", *BASELINES, "greedy:geometric", "file.py:function"])
    unseeded = () if options.temperature else ("seed",)
    if isinstance(spec, ModelSource) and Path(spec.path, NETWORK).is_file():
        if options != PolicyOptions(options.temperature, seed=options.seed):
            raise InputError("the numeric policy reads no prompt and writes no tokens, so it takes only a temperature")
        from silr_rl.policies.numeric import load_numeric

        policy = load_numeric(Path(spec.path), options.temperature, options.seed)
        policy.trained_as, policy.ignores = spec.settings, ("joint", *unseeded)
        return policy
    if isinstance(spec, ModelSource):
        options.style("compact")  # a misspelt one is refused before the slow import of torch
        from silr_rl.policies.local import LocalPolicy

        policy = LocalPolicy(spec, options)
        policy.ignores = unseeded
        return policy
    refuse_idle([name for name in given if name != "prompt"], "on a function")
    return ControllerPolicy(spec, options.style("compact"))
