"""The layout of a run folder, and of a comparison's."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError
from silr_rl.store.folders import Folder, InFolder
from silr_rl.store.records import read_record
from silr_rl.store.schemas import RunSummary, Versions

METRICS = "metrics.jsonl"
GROUPS = "groups.jsonl"
STEPS = "steps.jsonl"
SAMPLES = "samples.jsonl"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
TAILORED = "base"  # the folder of a model with a suite's own vocabulary, beside its adapters
NETWORK = "silr_network.json"
POLICY_SETTINGS = "silr_policy.json"
COMPARISON = "comparison.json"
COMPARISON_PLAN = "comparison_plan.json"
# Written into a checkpoint after everything else, so it also marks the checkpoint as whole.
CHECKPOINT_STATE = "silr_state.json"


class RunFolder(Folder):
    holds = "a run"
    config = InFolder("run_config.json")
    resolved = InFolder("resolved_config.json")
    versions = InFolder("versions.json")
    summary = InFolder("summary.json")
    base = InFolder(TAILORED)
    warm = InFolder("warm")
    adapter = InFolder("adapter")
    answers = InFolder("answers")  # what the final evaluation has done so far; removed once the summary is written

    def traces(self, policy: str) -> Path:
        return self.path / "traces" / f"{policy}.jsonl"

    def is_run(self) -> bool:
        return self.config.is_file()

    def has_begun(self) -> bool:
        return self.is_run()

    def leftovers(self, resume: bool) -> list[str]:
        """The configuration is written last, so a start that was killed may have left these."""
        return [self.resolved.name, self.versions.name] if resume else []

    def read_config(self) -> dict[str, Any]:
        return read_record(self.config, dict)

    def read_versions(self) -> Versions:
        return read_record(self.versions, Versions)

    def read_summary(self) -> RunSummary:
        return read_record(self.summary, RunSummary)

    def checkpoints(self) -> list[Path]:
        """The sealed ones, oldest first."""
        sealed = [state.parent for state in self.path.glob(f"checkpoint-*/{CHECKPOINT_STATE}")]
        by_step = {int(step): folder for folder in sealed if (step := folder.name.partition("-")[2]).isdecimal()}
        return [by_step[step] for step in sorted(by_step)]

    def last_checkpoint(self) -> Path | None:
        return next(reversed(self.checkpoints()), None)


class ComparisonFolder(Folder):
    holds = "a comparison"
    plan = InFolder(COMPARISON_PLAN)

    def has_begun(self) -> bool:
        return self.plan.is_file()


def successes(results: Mapping[str, Any]) -> dict[str, bool]:
    """From one policy's results in a summary, whether it won each scenario, question or tick."""
    return {name: outcome in ("recovered", "correct", "clean") for name, outcome in results["outcomes"].items()}


def is_dev(suite: str) -> bool:
    return any(name.endswith(":dev") for name in suite.split(", "))


def standing(result: Mapping[str, Any]) -> str:
    """What a run's or a comparison's final figures are worth."""
    if not result["held_out"]:
        return "NOT held out"
    return "the dev split, NOT a test split" if is_dev(result["eval_suite"]) else "held out"


def weights_digest(adapter: Path) -> str:
    return file_digest(adapter / ADAPTER_WEIGHTS)


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
