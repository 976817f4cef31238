"""Checkpoints that are whole or ignored. An old one goes only once its successor is safely on the disk."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from traceback import walk_tb
from typing import Any

from silr_rl.errors import InputError, first_line
from silr_rl.runtime.progress import log
from silr_rl.store.records import FORMAT, read_record
from silr_rl.store.runs import CHECKPOINT_STATE, RunFolder, file_digest
from silr_rl.store.schemas import CheckpointState
from silr_rl.store.writing import write_json

_NOT_READ = ("README.md", "training_args.bin", CHECKPOINT_STATE)


def seal_checkpoint(run: RunFolder, step: int, state: Mapping[str, Any], keep: int | None) -> None:
    folder = run.path / f"checkpoint-{step}"
    flush_to_disk([*folder.rglob("*"), *(run.path / name for name in state["log_sizes"])])
    needed = [path for path in sorted(folder.rglob("*")) if path.is_file() and path.name not in _NOT_READ]
    digests = {path.relative_to(folder).as_posix(): file_digest(path) for path in needed}
    write_json(folder / CHECKPOINT_STATE, {"format": FORMAT, **state, "sha256": digests})
    best = f"checkpoint-{state.get('best', {}).get('step')}"
    for old in (old for old in (run.checkpoints()[:-keep] if keep and keep > 0 else ()) if old.name != best):
        (old / CHECKPOINT_STATE).unlink()  # first, so that a half-removed checkpoint does not pass for whole
        shutil.rmtree(old)


def set_aside_damaged(run: RunFolder) -> None:
    """Rename checkpoints from the newest back, until the last one is whole, and so is the best that it names."""
    for folder in reversed(run.checkpoints()):
        try:
            if best := _check(folder).get("best"):
                _check(run.path / f"checkpoint-{best['step']}")
            return
        except InputError as error:
            aside = next(name for n in count(1) if not (name := run.path / f"damaged-{n}-{folder.name}").exists())
            folder.rename(aside)
            earlier = last.name if (last := run.last_checkpoint()) else "the start of GRPO"
            log.warning("%s. The checkpoint is kept as %s, and the run goes back to %s.", error, aside.name, earlier)


def _check(folder: Path) -> Mapping[str, Any]:
    state = read_record(folder / CHECKPOINT_STATE, CheckpointState)
    for name, digest in state["sha256"].items():
        if file_digest(folder / name) != digest:
            raise InputError(f"{folder / name} is damaged")
    return state


def remove_unsealed(run: RunFolder) -> None:
    for folder in run.path.glob("checkpoint-[0-9]*"):
        if folder.name.removeprefix("checkpoint-").isdigit() and not (folder / CHECKPOINT_STATE).is_file():
            shutil.rmtree(folder, ignore_errors=True)


def flush_to_disk(paths: Iterable[Path]) -> None:
    for path in filter(Path.is_file, paths):
        with path.open("ab") as file:
            os.fsync(file.fileno())


@contextmanager
def explaining_failed_writes(run: RunFolder, main: bool) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not _is_failed_write(error):
            raise
        free = shutil.disk_usage(run.path).free
        if main:
            remove_unsealed(run)
        last = run.last_checkpoint()
        raise OSError(
            f"writing to {run.path} failed, with {free >> 20:,} MiB free: {first_line(error)}."
            f" {f'{last.name} is whole' if last else 'There is no checkpoint yet'}; make room and use --resume"
        ) from error


def _is_failed_write(error: Exception) -> bool:
    """PyTorch and safetensors report a full disk in types and words of their own, so go by where it was raised."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    places = {(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame, _ in walk_tb(error.__traceback__)}
    return bool(places & {("torch.serialization", "save"), ("safetensors.torch", "save_file")})


def open_weights_to_readers(folder: Path) -> None:
    """safetensors writes files that only their owner can read. Give them the mode of the configuration beside them."""
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(next(folder.glob("*.json")), weights)


@contextmanager
def saved_whole(folder: Path) -> Iterator[Path]:
    """Save beside the folder and rename, so that the folder is whole if it exists."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    open_weights_to_readers(partial)
    flush_to_disk(partial.iterdir())
    partial.rename(folder)
