"""Checkpoints that are whole or ignored. An old one goes only once its successor is safely on the disk."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from silr_rl.files import write_json
from silr_rl.records import FORMAT
from silr_rl.runs import CHECKPOINT_STATE, GROUPS, METRICS, STEPS, RunFolder


def seal_checkpoint(run: RunFolder, step: int, state: Mapping[str, Any], keep: int | None) -> None:
    folder = run.path / f"checkpoint-{step}"
    flush_to_disk([*folder.rglob("*"), *(run.path / name for name in (METRICS, GROUPS, STEPS))])
    write_json(folder / CHECKPOINT_STATE, {"format": FORMAT, **state})
    for old in run.checkpoints()[:-keep] if keep and keep > 0 else ():
        (old / CHECKPOINT_STATE).unlink()  # first, so that a half-removed checkpoint does not pass for whole
        shutil.rmtree(old)


def remove_unsealed(run: RunFolder) -> None:
    for folder in run.path.glob("checkpoint-[0-9]*"):
        if folder.name.removeprefix("checkpoint-").isdigit() and not (folder / CHECKPOINT_STATE).is_file():
            shutil.rmtree(folder, ignore_errors=True)


def flush_to_disk(paths: Iterable[Path]) -> None:
    for path in filter(Path.is_file, paths):
        with path.open("ab") as file:
            os.fsync(file.fileno())
