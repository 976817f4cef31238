"""From the text after `--policy` to a policy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from silr_rl.agent.episodes import Policy
from silr_rl.agent.prompts import check_style, default_max_tokens, template_options
from silr_rl.domains.protocol import Domain
from silr_rl.domains.suites import Suite
from silr_rl.errors import InputError, located, unknown
from silr_rl.eval.baselines import greedy_policy, planner_policy, random_policy
from silr_rl.eval.blind import blind_policy, describe_plan, fit_blind
from silr_rl.records import stored_record
from silr_rl.rewards.lookup import get_reward
from silr_rl.runs import POLICY_SETTINGS, RunFolder, read_record

BASELINES = ("blind", "random", "planner", "greedy:geometric")
ENDPOINT_MAX_TOKENS = 1024


@dataclass(frozen=True)
class PolicyOptions:
    """`evaluate` explains them. None stands for a run's own setting, or else the default."""

    temperature: float = 0.0
    max_tokens: int | None = None
    seed: int = 0
    prompt: str | None = None
    thinking: bool | None = None
    model: str | None = None
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4


def is_endpoint(spec: object) -> bool:
    return isinstance(spec, str) and spec.strip().lower().startswith(("http://", "https://"))


def load_policy(spec: str, suite: Suite, options: PolicyOptions) -> tuple[Policy, dict[str, Any]]:
    """The policy, and the settings of it that belong in a report."""
    if is_endpoint(spec):
        return _load_endpoint(spec, options)
    if options.model:
        raise InputError("--model names the model behind an endpoint; a local one goes after --policy")
    kind, colon, argument = spec.strip().partition(":")
    match kind.lower(), colon:
        case "random", "":
            return random_policy(options.seed), {}
        case "planner", "":
            return planner_policy(options.seed), {}
        case "greedy", _:
            return greedy_policy(get_reward(argument or "geometric"), options.seed), {}
        case "blind", "":
            fitted_on = suite.view("train")
            starts = fitted_on.starts()
            plan = fit_blind(suite.domain, starts)
            return blind_policy(plan), {"fitted_on": fitted_on.name, "plan": describe_plan(suite.domain, starts, plan)}
    return load_model_policy(*locate_model(spec), suite.domain, options)


def load_model_policy(
    source: str, run_settings: Mapping[str, Any], domain: Domain[Any], options: PolicyOptions
) -> tuple[Policy, dict[str, Any]]:
    """A model or an adapter, loaded and prompted just as the run with these settings did, if there is one."""
    style = check_style(options.prompt or run_settings.get("prompt", "compact"))
    thinking = run_settings.get("thinking") if options.thinking is None else options.thinking

    from silr_rl.agent.chat import Chat  # torch is imported only where a model is needed
    from silr_rl.agent.model_policy import ModelPolicy

    grpo = run_settings.get("grpo", {})
    model, tokenizer = load_run_model(source, run_settings)
    template = template_options({**run_settings, "prompt": style, "thinking": thinking})
    as_trained = (style, thinking) == (run_settings.get("prompt", "compact"), run_settings.get("thinking"))
    own = grpo.get("max_completion_length") if as_trained else None
    chat = Chat(
        model, tokenizer, domain, style, options.max_tokens or own or default_max_tokens(style, thinking), template
    )
    policy = ModelPolicy(model, chat, temperature=options.temperature, seed=options.seed)
    return policy, _details(replace(options, thinking=template.get("enable_thinking")), chat.style, chat.max_tokens)


def load_run_model(source: str, run_settings: Mapping[str, Any]) -> tuple[Any, Any]:
    from silr_rl.models.loading import default_device, load_adapted, load_model, loading_options

    grpo = run_settings.get("grpo", {})
    load = load_adapted if Path(source, "adapter_config.json").is_file() else load_model
    device = default_device(bool(grpo.get("use_cpu")))
    return load(source, device, run_settings.get("dtype", "auto"), **loading_options(grpo))


def locate_model(spec: str, baselines: Sequence[str] = BASELINES) -> tuple[str, Mapping[str, Any]]:
    """Where the weights are, and the settings of the run that they belong to."""
    path = Path(spec).expanduser()
    if not path.is_dir():
        if re.match(r"[\w.-]+:\d+(/|$)", spec):
            raise InputError("an endpoint's URL begins with http:// or https://")
        if "/" not in spec:
            raise InputError(
                f"{unknown('policy', spec, baselines)} (or give a folder, a hub id such as org/model, or a URL)"
            )
        if RunFolder(path.parent).is_run():
            held = sorted(file.parent.name for file in path.parent.glob("[!.]*/adapter_config.json"))
            raise InputError(f"{spec}: no such folder; the run's adapters are: {', '.join(held) or 'none yet'}")
        return spec, {}
    if (run := RunFolder(path)).is_run():
        if not run.adapter.is_dir():
            raise InputError(f"{spec}: this run has not finished; resume it, or name one of its checkpoint folders")
        return str(run.adapter), run.read_config()
    in_run = (run := RunFolder(path.resolve().parent)).is_run()
    if (path / POLICY_SETTINGS).is_file() and not (in_run and path.resolve() == run.adapter):
        return str(path), _shared_settings(read_record(path / POLICY_SETTINGS))
    return str(path), run.read_config() if in_run else {}


def _shared_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """The folder may be a stranger's, so it says how to prompt the model and nothing about which code to trust."""
    with located(POLICY_SETTINGS), stored_record("a model's settings"):
        grpo = {key: record["grpo"][key] for key in ("max_completion_length", "chat_template_kwargs")}
        return {
            **{key: record[key] for key in ("prompt", "thinking")},
            "dtype": record.get("dtype", "auto"),
            "grpo": grpo,
        }


def _load_endpoint(url: str, options: PolicyOptions) -> tuple[Policy, dict[str, Any]]:
    from silr_rl.agent.endpoint import Connection, Endpoint  # the client is slow to import
    from silr_rl.agent.endpoint_policy import EndpointPolicy

    style, max_tokens = check_style(options.prompt or "tools"), options.max_tokens or ENDPOINT_MAX_TOKENS
    endpoint = Endpoint(Connection(url, options.concurrency, options.timeout, options.retries))
    model = options.model or endpoint.only_model()
    policy = EndpointPolicy(endpoint, model, style, options.thinking, max_tokens, options.temperature, options.seed)
    return policy, {"model": model, **_details(options, style, max_tokens)}


def _details(options: PolicyOptions, style: str, max_tokens: int) -> dict[str, Any]:
    return {"temperature": options.temperature, "max_tokens": max_tokens, "prompt": style, "thinking": options.thinking}
