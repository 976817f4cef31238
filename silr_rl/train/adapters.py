"""Saving and loading a run's LoRA weights."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peft import LoraConfig, get_peft_model_state_dict, load_peft_weights, set_peft_model_state_dict

from silr_rl.errors import InputError, first_line
from silr_rl.models.merging import rewrites_base
from silr_rl.store.runs import ADAPTER_WEIGHTS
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


def check_adapter(model: Any, folder: Path) -> None:
    """PEFT loads whichever weights fit and ignores the rest, so another run's adapter is compared first."""
    if not (folder / ADAPTER_WEIGHTS).is_file():
        raise InputError(f"{folder} holds no {ADAPTER_WEIGHTS}; name a run's `warm` or `adapter` folder")
    try:
        saved, settings = load_peft_weights(str(folder), device="cpu"), LoraConfig.from_pretrained(str(folder))
    except Exception as error:  # safetensors and PEFT raise types of their own
        raise InputError(f"{folder} cannot be read: {first_line(error)}") from error
    found, wanted = ({key: w.shape for key, w in held.items()} for held in (saved, get_peft_model_state_dict(model)))
    if found != wanted or _meaning(settings) != _meaning(model.peft_config["default"]):
        raise InputError(f"{folder} was made with another model, `lora` section or `adapted_layers`")


def _meaning(lora: Any) -> tuple[Any, ...]:
    """What decides the effect of an adapter's weights, beside their shapes."""
    return lora.lora_alpha, lora.alpha_pattern, lora.use_rslora, rewrites_base(lora)
