"""Claiming a run folder, and recording in it what the run was made from."""

import dataclasses
import json
import os
import platform
from collections.abc import Mapping
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from silr_rl.store.records import FORMAT, flatten, require_same_files, require_unchanged
from silr_rl.store.runs import RunFolder
from silr_rl.store.schemas import DataDigest, Versions
from silr_rl.store.writing import write_json
from silr_rl.train.assembly import Training
from silr_rl.train.task import Task

_PACKAGES = ("silr-rl", "torch", "transformers", "trl", "peft", "accelerate", "datasets", "gym-anm", "power-grid-model")


def check_folder(run: RunFolder, record: Mapping[str, Any], resume: bool) -> None:
    """A new run needs an empty place, and a resumed one the configuration that it began with."""
    run.check(resume)
    if run.is_run():
        require_unchanged(run.path, flatten(run.read_config()), flatten(record))


def check_data(run: RunFolder, task: Task) -> None:
    """The names in a resumed run's configuration must mean what they did."""
    if run.is_run():
        saved = run.read_versions()
        require_same_files(run.path, saved["files"], task.files)
        hashes = (
            {f"the hash of the {role} scenarios": data["sha256"][:12] for role, data in suites.items()}
            for suites in (saved["suites"], _suites(task))
        )
        require_unchanged(run.path, *hashes)


def claim(run: RunFolder, training: Training, args: Any, model: Any) -> None:
    """Record a new run's start, or check that a resumed one has the model and the processes that it had."""
    import torch

    task, record, weight = training.task, training.config.record(), next(model.parameters())
    versions: Versions = {
        "format": FORMAT,
        "python": platform.python_version(),
        "packages": {name: version(name) for name in (*_PACKAGES, *filter(find_spec, ["citylearn"]))},
        "model_revision": training.learner.revision(),
        "suites": _suites(task),
        "files": dict(task.files),
        "device": torch.cuda.get_device_name(weight.device) if weight.device.type == "cuda" else weight.device.type,
        "dtype": str(weight.dtype).removeprefix("torch."),
        "processes": args.world_size,
        "cpus": os.cpu_count(),
    }
    if run.is_run():
        saved = run.read_versions()
        both = [{"model_revision": v["model_revision"], "processes": v["processes"]} for v in (saved, versions)]
        require_unchanged(run.path, *both)
    elif args.process_index == 0:
        grpo = {field.name: getattr(args, field.name) for field in dataclasses.fields(args)}
        resolved = {**record, "grpo": grpo, **training.learner.resolved(model)}
        write_json(run.resolved, json.loads(json.dumps(resolved, default=_plain), parse_constant=str))
        write_json(run.versions, versions)
        write_json(run.config, record)


def _suites(task: Task) -> dict[str, DataDigest]:
    sources = {"train": task.training, "eval": task.evaluation}
    return {role: {"name": source.name, "sha256": source.sha256} for role, source in sources.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(value)
    return value.to_dict() if hasattr(value, "to_dict") else str(value)
