"""Claiming a run folder, and recording in it what the run was made from."""

import dataclasses
import json
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from silr_rl.store.records import FORMAT, flatten, require_same_files, require_unchanged
from silr_rl.store.runs import RunFolder
from silr_rl.store.schemas import DataDigest, Versions
from silr_rl.store.writing import write_json
from silr_rl.train.config import LATER_DEFAULTS, Answers, TrainConfig
from silr_rl.train.tasks.base import Task

_PACKAGES = ("silr-rl", "torch", "transformers", "trl", "peft", "accelerate", "datasets", "gym-anm", "power-grid-model")
# Keys that a stored configuration may lack, with the values under which such a run was made.
_IMPLIED = {
    "advantage": "reward",
    "warm_start.adapter": None,
    "credit": "step",
    "discount": 0.95,
    "step_weight": 1.0,
    "max_proposals": 3,
    **flatten(LATER_DEFAULTS),
    "numeric.exploration": 0.0,
    "prompt": "compact",
    "thinking": None,
    "task": "recovery",
    **{f"answers.{key}": field.default for key, field in Answers.model_fields.items()},
}


def check_folder(run: RunFolder, config: TrainConfig, resume: bool) -> None:
    """A new run needs an empty place, and a resumed one the configuration that it began with."""
    run.check(resume)
    if run.is_run():
        require_unchanged(run.path, flat_settings(run.read_config()), flat_settings(config.record()))


def flat_settings(record: Mapping[str, Any]) -> dict[str, Any]:
    """A stored configuration by dotted key."""
    return {**_IMPLIED, **flatten(record)}


def check_data(run: RunFolder, task: Task) -> None:
    """The names in a resumed run's configuration must mean what they did."""
    if run.is_run():
        saved = run.read_versions()
        require_same_files(run.path, saved.get("files", {}), task.files)
        hashes = (
            {f"the hash of the {role} scenarios": data["sha256"][:12] for role, data in suites.items()}
            for suites in (saved["suites"], _suites(task))
        )
        require_unchanged(run.path, *hashes)


def claim(run: RunFolder, task: Task, args: Any, model: Any) -> None:
    """Record a new run's start, or check that a resumed one has the model and the processes that it had."""
    import torch

    config, weight = task.config, next(model.parameters())
    versions: Versions = {
        "format": FORMAT,
        "python": platform.python_version(),
        "packages": {name: version(name) for name in (*_PACKAGES, *filter(find_spec, ["citylearn"]))},
        "model_revision": _revision(config) if task.uses_language_model else None,
        "suites": _suites(task),
        "files": dict(task.files),
        "device": torch.cuda.get_device_name(weight.device) if weight.device.type == "cuda" else weight.device.type,
        "dtype": str(weight.dtype).removeprefix("torch."),
        "processes": args.world_size,
        "cpus": os.cpu_count(),
    }
    if run.is_run():
        both = (run.read_versions(), versions)
        require_unchanged(
            run.path, *({"model_revision": v["model_revision"], "processes": v["processes"]} for v in both)
        )
    elif args.process_index == 0:
        grpo = {field.name: getattr(args, field.name) for field in dataclasses.fields(args)}
        resolved = {
            **config.record(),
            "grpo": grpo,
        }
        resolved |= {"lora": model.peft_config["default"].to_dict()} if task.uses_language_model else {}
        write_json(run.resolved, json.loads(json.dumps(resolved, default=_plain), parse_constant=str))
        write_json(run.versions, versions)
        write_json(run.config, config.record())


def _suites(task: Task) -> dict[str, DataDigest]:
    sources = {"train": task.training, "eval": task.evaluation}
    return {role: {"name": source.name, "sha256": source.sha256} for role, source in sources.items()}


def _revision(config: TrainConfig) -> str | None:
    """The hub commit that the model came from; None for a local folder."""
    from huggingface_hub import try_to_load_from_cache

    if Path(config.model).expanduser().is_dir():
        return None
    options = config.grpo.get("model_init_kwargs") or {}
    cached = try_to_load_from_cache(config.model, "config.json", options.get("cache_dir"), options.get("revision"))
    return Path(cached).parent.name if isinstance(cached, str) else None


def _plain(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    return value.to_dict() if hasattr(value, "to_dict") else str(value)
