"""From the text after `--policy` to a policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silr_rl.agent.episodes import Policy
from silr_rl.domains.suites import Suite
from silr_rl.errors import InputError, unknown
from silr_rl.eval.baselines import greedy_policy, planner_policy, random_policy
from silr_rl.eval.blind import blind_policy, describe_plan, fit_blind
from silr_rl.rewards.lookup import get_reward
from silr_rl.runs import RunFolder

BASELINES = ("blind", "random", "planner", "greedy:geometric")
MAX_TOKENS = 16


def load_policy(
    spec: str, suite: Suite, *, temperature: float, max_tokens: int | None, seed: int
) -> tuple[Policy, dict[str, Any]]:
    """The policy, and the settings of it that belong in a report."""
    kind, colon, argument = spec.strip().partition(":")
    match kind.lower(), colon:
        case "random", "":
            return random_policy(seed), {}
        case "planner", "":
            return planner_policy(seed), {}
        case "greedy", _:
            return greedy_policy(get_reward(argument or "geometric"), seed), {}
        case "blind", "":
            fitted_on = suite.view("train")
            starts = fitted_on.starts()
            plan = fit_blind(suite.domain, starts)
            return blind_policy(plan), {"fitted_on": fitted_on.name, "plan": describe_plan(suite.domain, starts, plan)}
    source, run_settings = _locate_model(spec)
    return load_model_policy(source, run_settings, temperature=temperature, max_tokens=max_tokens, seed=seed)


def load_model_policy(
    source: str, run_settings: Mapping[str, Any], *, temperature: float = 0.0, max_tokens: int | None = None, seed: int
) -> tuple[Policy, dict[str, Any]]:
    """A model or an adapter, loaded and prompted just as the run with these settings did, if there is one."""
    from silr_rl.agent.model_policy import ModelPolicy  # torch is imported only where a model is needed
    from silr_rl.models.loading import default_device, load_adapted, load_model, loading_options

    grpo = run_settings.get("grpo", {})
    load = load_adapted if Path(source, "adapter_config.json").is_file() else load_model
    device = default_device(bool(grpo.get("use_cpu")))
    model, tokenizer = load(source, device, run_settings.get("dtype", "auto"), **loading_options(grpo))
    max_tokens = max_tokens or grpo.get("max_completion_length") or MAX_TOKENS
    policy = ModelPolicy(
        model,
        tokenizer,
        max_tokens=max_tokens,
        temperature=temperature,
        seed=seed,
        template_options=grpo.get("chat_template_kwargs"),
    )
    return policy, {"temperature": temperature, "max_tokens": max_tokens}


def _locate_model(spec: str) -> tuple[str, Mapping[str, Any]]:
    """Where the weights are, and the settings of the run that they belong to."""
    path = Path(spec).expanduser()
    if not path.is_dir():
        if "/" not in spec:
            raise InputError(f"{unknown('policy', spec, BASELINES)} (or give a folder, or a hub id such as org/model)")
        if RunFolder(path.parent).is_run():
            held = sorted(file.parent.name for file in path.parent.glob("[!.]*/adapter_config.json"))
            raise InputError(f"{spec}: no such folder; the run's adapters are: {', '.join(held) or 'none yet'}")
        return spec, {}
    if (run := RunFolder(path)).is_run():
        if not run.adapter.is_dir():
            raise InputError(f"{spec}: this run has not finished; resume it, or name one of its checkpoint folders")
        return str(run.adapter), run.read_config()
    run = RunFolder(path.resolve().parent)
    return str(path), run.read_config() if run.is_run() else {}
