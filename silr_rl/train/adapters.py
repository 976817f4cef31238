"""Saving and loading a run's LoRA weights."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import load_peft_weights, set_peft_model_state_dict

from silr_rl.train.checkpoints import flush_to_disk, open_weights_to_readers


def load_adapter(model: Any, folder: Path, name: str = "default") -> None:
    set_peft_model_state_dict(model, load_peft_weights(str(folder), device=str(model.device)), name)


def save_adapter(trainer: Any, folder: Path, weights: Any = None) -> None:
    with _whole(folder) as partial:
        trainer.save_policy(partial, weights)


def save_base(model: Any, tokenizer: Any, folder: Path) -> None:
    with _whole(folder) as partial:
        model.save_pretrained(partial)
        tokenizer.save_pretrained(partial)


@contextmanager
def _whole(folder: Path) -> Iterator[Path]:
    """Save beside the folder and rename, so that the folder is whole if it exists."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    yield partial
    open_weights_to_readers(partial)
    flush_to_disk(partial.iterdir())
    partial.rename(folder)
