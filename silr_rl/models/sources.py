"""From a model's name to its weights, and to the settings of the run that they belong to."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from silr_rl.errors import InputError, changed_fields, refuse_idle, unknown
from silr_rl.runtime.trust import note_as_own, require_consent
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.runs import ADAPTER_WEIGHTS, POLICY_SETTINGS, RunFolder, weights_digest
from silr_rl.store.schemas import PolicySettings

if TYPE_CHECKING:
    from silr_rl.models.local import LocalModel

WITHOUT_ENDPOINT = "unless a model is named by an endpoint's URL, which begins with http:// or https://"
ASSISTANT = Path(__file__).parent / "assistant"
# The arguments of `from_pretrained` that let it fetch code.
_FETCHING = ("trust_remote_code", "use_kernels", "kernel_config", "allow_all_kernels")


@dataclass(frozen=True)
class Serving:
    """How to reach a served model. `timeout` covers one whole attempt, however slowly its reply trickles in.

    `api_key_env` names the environment variable that holds the server's key.
    """

    model: str | None = None
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4
    api_key_env: str | None = None

    def check(self, models: Iterable[object]) -> "Serving":
        """These options, once it is clear that they apply to the `models` that a command uses."""
        servers = {origin_of(str(model)) for model in models if is_endpoint(model)}
        if not servers:
            refuse_idle(changed_fields(self), WITHOUT_ENDPOINT)
        if self.api_key_env and len(servers) > 1:
            raise InputError("--api-key-env would send one server's key to another; use one server in a command")
        return self


@dataclass(frozen=True)
class ModelSource:
    """A hub id or a folder. `settings` has the keys of a run's configuration, to load and prompt it as that did."""

    path: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def digest(self) -> str | None:
        """Of an adapter's weights, since a folder may be trained anew under the same name."""
        return weights_digest(Path(self.path))[:12] if Path(self.path, ADAPTER_WEIGHTS).is_file() else None

    def load(self, options: Mapping[str, Any] | None = None) -> "LocalModel":
        """`options` are the chat template's; by default the run's own."""
        from silr_rl.models.loading import default_device, load_adapted, load_model, loading_options
        from silr_rl.models.local import LocalModel  # torch is imported only where a model is needed

        grpo = self.settings.get("grpo", {})
        load = load_adapted if Path(self.path, "adapter_config.json").is_file() else load_model
        device = default_device(bool(grpo.get("use_cpu")))
        network, tokenizer = load(self.path, device, self.settings.get("dtype", "auto"), **loading_options(grpo))
        return LocalModel(network.eval(), tokenizer, template_options(self.settings) if options is None else options)


def template_options(settings: Mapping[str, Any], style: str | None = None) -> dict[str, Any]:
    """The chat template's arguments under a run's settings. Unless asked, only the compact prompt may think."""
    options = dict(settings.get("grpo", {}).get("chat_template_kwargs") or {})
    if settings.get("thinking") is not None:
        return {**options, "enable_thinking": settings["thinking"]}
    return options if style == "compact" else {"enable_thinking": False, **options}


def shared_settings(settings: Mapping[str, Any]) -> PolicySettings:
    """What goes with a folder that may reach a stranger: how to prompt it, and nothing about which code to trust."""
    grpo = {key: settings["grpo"].get(key) for key in ("max_completion_length", "chat_template_kwargs")}
    if loading := _shared_loading(settings["grpo"].get("model_init_kwargs") or {}):
        grpo["model_init_kwargs"] = loading
    shared: Any = {
        "format": FORMAT,
        "prompt": settings.get("prompt", "compact"),
        "thinking": settings.get("thinking"),
        "joint": settings.get("joint", False),
        "constrained": settings.get("constrained", False),
        "task": settings["task"],
        "calls_per_tick": settings.get("calls_per_tick", 1),
        "grpo": grpo,
    }
    return cast(PolicySettings, shared)


def _shared_loading(options: Mapping[str, Any]) -> dict[str, Any]:
    """What decides the base model's weights. Of the ways to quantise, only bitsandbytes is sure to fetch no code."""
    quantisation = (options.get("quantization_config") or {}).items()
    bits = {key: value for key, value in quantisation if key.startswith(("load_in_", "bnb_", "llm_int8_"))}
    in_bits = bits.get("load_in_4bit") or bits.get("load_in_8bit")
    kept = {"revision": options.get("revision"), "quantization_config": in_bits and bits}
    return {key: value for key, value in kept.items() if value}


def is_endpoint(spec: object) -> bool:
    return isinstance(spec, str) and spec.strip().lower().startswith(("http://", "https://"))


def origin_of(url: str) -> tuple[str, str | None, int] | None:
    """The scheme, host and port, which together tell one server from another. None if the URL is malformed."""
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None


def model_folder(spec: str | Path) -> Path:
    """`assistant` is the adapter that comes with the package, unless a model or a run here has that name."""
    files = ("config.json", "adapter_config.json", RunFolder(path := Path(spec).expanduser()).config.name)
    is_name = str(spec).strip().lower() == ASSISTANT.name and not any((path / file).is_file() for file in files)
    return ASSISTANT if is_name else path


def locate_model(spec: str, other_names: Sequence[str] = ()) -> ModelSource:
    """`other_names` are what else the caller takes, for the message about a misspelt one."""
    path = model_folder(spec)
    if not path.is_dir():
        if re.match(r"[\w.-]+:\d+(/|$)", spec):
            raise InputError("an endpoint's URL begins with http:// or https://")
        if "/" not in spec:
            raise InputError(
                f"{unknown('policy', spec, other_names)} (or give a folder, a hub id such as org/model, or a URL)"
            )
        if RunFolder(path.parent).is_run():
            held = sorted(file.parent.name for file in path.parent.glob(f"[!.]*/{ADAPTER_WEIGHTS}"))
            raise InputError(f"{spec}: no such folder; the run's adapters are: {', '.join(held) or 'none yet'}")
        return ModelSource(spec)
    if (run := RunFolder(path)).is_run():
        if not run.adapter.is_dir():
            raise InputError(f"{spec}: this run has not finished; resume it, or name one of its checkpoint folders")
        return ModelSource(str(run.adapter), trusted_config(run))
    in_run = (run := RunFolder(path.resolve().parent)).is_run()
    if (path / POLICY_SETTINGS).is_file() and not (in_run and path.resolve() == run.adapter):
        record = read_record(path / POLICY_SETTINGS, PolicySettings)
        return ModelSource(str(path), {**shared_settings(record), "dtype": record["dtype"]})
    return ModelSource(str(path), trusted_config(run) if in_run else {})


def trusted_config(run: RunFolder) -> dict[str, Any]:
    check_model_options(run.path, config := run.read_config())
    return config


def check_model_options(run: Path, settings: Mapping[str, Any], user_keys: Collection[str] = ()) -> None:
    """`user_keys` are the dotted keys that the user has set."""
    if asked := [key for key, _ in _code_options(settings.get("grpo")) if key not in user_keys]:
        require_consent(run, f"code that comes with its model ({', '.join(asked)})", _run_place(run, settings))


def note_own_run(run: RunFolder) -> None:
    """Whoever trained a run has asked for its model's code, and is not asked again."""
    if any(_code_options((config := run.read_config())["grpo"])):
        note_as_own(_run_place(run.path, config))


def _code_options(options: Any, prefix: str = "grpo") -> Iterator[tuple[str, Any]]:
    """The settings, at any depth, that make `from_pretrained` fetch code or unpickle."""
    for key, value in options.items() if isinstance(options, Mapping) else ():
        kernel = str(key).endswith("_implementation") and "/" in str(value)
        as_text = key == "model_init_kwargs" and isinstance(value, str)  # which TRL would parse
        if (value and key in _FETCHING) or kernel or as_text or (key == "weights_only" and not value):
            yield f"{prefix}.{key}", value
        yield from _code_options(value, f"{prefix}.{key}")


def _run_place(run: Path, settings: Mapping[str, Any]) -> str:
    asked = [settings.get("model"), *sorted(_code_options(settings.get("grpo")), key=str)]
    return f"{run.expanduser().resolve()} with {json.dumps(asked, default=str)}"
