"""From a model's name to its weights, and to the settings of the run that they belong to."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from silr_rl.errors import InputError, unknown
from silr_rl.runtime.trust import check_model_options
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.runs import ADAPTER_WEIGHTS, POLICY_SETTINGS, RunFolder, weights_digest
from silr_rl.store.schemas import PolicySettings

if TYPE_CHECKING:
    from silr_rl.models.local import LocalModel


@dataclass(frozen=True)
class Serving:
    """How to reach a served model. `timeout` covers one whole attempt, however slowly its reply trickles in."""

    model: str | None = None
    concurrency: int = 8
    timeout: float = 120.0
    retries: int = 4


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
    shared: Any = {
        "format": FORMAT,
        "prompt": settings.get("prompt", "compact"),
        "thinking": settings.get("thinking"),
        "joint": settings.get("joint", False),
        "constrained": settings.get("constrained", False),
        "grpo": grpo,
        **{
            key: settings[key]
            for key in ("task", "calls_per_tick")
            if settings.get("task") == "operation" and key in settings
        },
    }
    return cast(PolicySettings, shared)


def is_endpoint(spec: object) -> bool:
    return isinstance(spec, str) and spec.strip().lower().startswith(("http://", "https://"))


def locate_model(spec: str, other_names: Sequence[str] = ()) -> ModelSource:
    """`other_names` are what else the caller takes, for the message about a misspelt one."""
    path = Path(spec).expanduser()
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
        return ModelSource(str(path), {**shared_settings(record), "dtype": record.get("dtype", "auto")})
    return ModelSource(str(path), trusted_config(run) if in_run else {})


def trusted_config(run: RunFolder) -> dict[str, Any]:
    check_model_options(run.path, config := run.read_config())
    return config
