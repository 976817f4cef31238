"""The layout of a run folder, and of a comparison's."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, located
from silr_rl.files import read_text
from silr_rl.records import check_format

METRICS = "metrics.jsonl"
GROUPS = "groups.jsonl"
STEPS = "steps.jsonl"
SAMPLES = "samples.jsonl"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
POLICY_SETTINGS = "silr_policy.json"
COMPARISON = "comparison.json"
COMPARISON_PLAN = "comparison_plan.json"
# Written into a checkpoint after everything else, so it also marks the checkpoint as whole.
CHECKPOINT_STATE = "silr_state.json"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def config(self) -> Path:
        return self.path / "run_config.json"

    @property
    def resolved(self) -> Path:
        return self.path / "resolved_config.json"

    @property
    def versions(self) -> Path:
        return self.path / "versions.json"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def warm(self) -> Path:
        return self.path / "warm"

    @property
    def adapter(self) -> Path:
        return self.path / "adapter"

    @property
    def answers(self) -> Path:
        """What the final evaluation has done so far. It is removed once the summary is written."""
        return self.path / "answers"

    def traces(self, policy: str) -> Path:
        return self.path / "traces" / f"{policy}.jsonl"

    def is_run(self) -> bool:
        return self.config.is_file()

    def read_config(self) -> dict[str, Any]:
        return read_record(self.config)

    def checkpoints(self) -> list[Path]:
        """The whole ones, oldest first."""
        whole = [state.parent for state in self.path.glob(f"checkpoint-[0-9]*/{CHECKPOINT_STATE}")]
        return sorted(whole, key=lambda folder: read_record(folder / CHECKPOINT_STATE)["steps"])

    def last_checkpoint(self) -> Path | None:
        return next(reversed(self.checkpoints()), None)


def read_record(path: Path) -> dict[str, Any]:
    """One of a run's JSON files."""
    text = read_text(path)
    with located(path):
        try:
            record: dict[str, Any] = json.loads(text)
            version = record["format"]
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError("damaged, or not written by silr_rl") from error
        check_format(version)
    return record


def successes(results: Mapping[str, Any]) -> dict[str, bool]:
    """From one policy's results in a summary, whether it recovered each scenario, or answered each question."""
    return {name: outcome in ("recovered", "correct") for name, outcome in results["outcomes"].items()}


def weights_digest(adapter: Path) -> str:
    try:
        with (adapter / ADAPTER_WEIGHTS).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{adapter / ADAPTER_WEIGHTS}: cannot be read: {error.strerror}") from error
