"""Claiming a run folder, and recording in it what the run was made from."""

import dataclasses
import hashlib
import json
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from silr_rl.domains.suites import Suite
from silr_rl.errors import InputError
from silr_rl.files import require_new_folder, write_json
from silr_rl.records import FORMAT
from silr_rl.runs import RunFolder
from silr_rl.train.config import TrainConfig

_PACKAGES = ("silr-rl", "torch", "transformers", "trl", "peft", "accelerate", "datasets", "gym-anm", "power-grid-model")
# Keys that a stored configuration may lack, with the values under which such a run was made.
_IMPLIED = {"advantage": "reward", "warm_start.adapter": None}


def check_folder(run: RunFolder, config: TrainConfig, resume: bool) -> None:
    """A new run needs an empty place, and a resumed one the configuration that it began with."""
    if not resume:
        if run.is_run():
            raise InputError(f"{run.path} already holds a run; choose another folder, or continue it with --resume")
        require_new_folder(run.path)
        return
    if not run.is_run():
        raise InputError(f"{run.path} holds no run to resume")
    require_unchanged(run.path, run.read_config(), config.record())


def require_unchanged(folder: Path, saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    saved, given = flat_settings(saved), flat_settings(given)
    if changed := sorted(key for key in saved.keys() | given.keys() if saved.get(key) != given.get(key)):
        details = "; ".join(f"{key} was {saved.get(key)!r} and is now {given.get(key)!r}" for key in changed)
        raise InputError(f"{folder} cannot be resumed under another configuration, so use a new folder: {details}")


def flat_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """A stored configuration by dotted key."""
    return {**_IMPLIED, **_flatten(record)}


def record_start(run: RunFolder, config: TrainConfig, args: Any, model: Any, suites: Mapping[str, Suite]) -> None:
    import torch

    run.path.mkdir(parents=True, exist_ok=True)
    try:
        run.versions.touch(exist_ok=False)  # exclusive, in case another run chose this folder since it was checked
    except FileExistsError:
        raise InputError(f"{run.path} has just been taken by another run; choose another folder") from None
    write_json(run.config, config.record())
    grpo = {field.name: getattr(args, field.name) for field in dataclasses.fields(args)}
    resolved = {**config.record(), "grpo": grpo, "lora": model.peft_config["default"].to_dict()}
    write_json(run.resolved, json.loads(json.dumps(resolved, default=_plain), parse_constant=str))
    write_json(
        run.versions,
        {
            "format": FORMAT,
            "python": platform.python_version(),
            "packages": {name: version(name) for name in _PACKAGES},
            "model_revision": _revision(config),
            "suites": {role: {"name": suite.name, "sha256": suite_digest(suite)} for role, suite in suites.items()},
            "device": torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else model.device.type,
            "dtype": str(model.dtype).removeprefix("torch."),
            "processes": args.world_size,
            "cpus": os.cpu_count(),
        },
    )


def _revision(config: TrainConfig) -> str | None:
    """The hub commit that the model came from; None for a local folder."""
    from huggingface_hub import try_to_load_from_cache

    if Path(config.model).expanduser().is_dir():
        return None
    options = config.grpo.get("model_init_kwargs") or {}
    cached = try_to_load_from_cache(config.model, "config.json", options.get("cache_dir"), options.get("revision"))
    return Path(cached).parent.name if isinstance(cached, str) else None


def suite_digest(suite: Suite) -> str:
    content = [(scenario.id, suite.domain.dump(scenario.state)) for scenario in suite.scenarios]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    return value.to_dict() if hasattr(value, "to_dict") else str(value)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
