"""What is installed, against what the package and a configuration need."""

import os
from collections.abc import Collection, Mapping
from importlib.metadata import PackageNotFoundError, requires, version
from typing import Any

from packaging.requirements import Requirement

SHOWN = ("silr-rl", "torch", "transformers", "trl", "peft", "accelerate", "numpy")
EXTRAS = ("vllm", "deepspeed", "tensorboard", "wandb")  # each is named after what it installs


def installed(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def extras_needed(grpo: Mapping[str, Any]) -> list[str]:
    asked = {
        "vllm": grpo.get("use_vllm"),
        "deepspeed": grpo.get("deepspeed") or os.environ.get("ACCELERATE_USE_DEEPSPEED", "").lower() == "true",
    }
    return [extra for extra in EXTRAS if asked.get(extra) or extra in (grpo.get("report_to") or ())]


def unmet(extras: Collection[str]) -> list[str]:
    """A sentence for each package that is missing, or at a release that is not asked for."""
    problems = [f"{extra} is missing: pip install '.[{extra}]'" for extra in extras if not installed(extra)]
    for needed in map(Requirement, requires("silr-rl") or ()):
        if not needed.marker and not needed.specifier.contains(found := installed(needed.name) or "0", True):
            problems.append(f"{needed} is needed, and {'none' if found == '0' else found} is installed")
    return problems
