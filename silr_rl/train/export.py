"""A run's adapter merged into its base model, as a folder that needs neither PEFT nor this package."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from silr_rl.errors import InputError, first_line, located, one_of
from silr_rl.files import require_new_file, write_json, write_text
from silr_rl.progress import log
from silr_rl.records import FORMAT, stored_record
from silr_rl.runs import POLICY_SETTINGS, RunFolder, read_record
from silr_rl.train.card import answers_card, model_card
from silr_rl.train.checkpoints import open_weights_to_readers

DTYPES = ("float32", "bfloat16", "float16")


def export_model(run: str | Path, out: str | Path, *, dtype: str = "float32") -> Path:
    """Write the merged model, its tokenizer and its card to a new folder, and return that folder.

    Args:
        run: a finished run's folder.
        dtype: of the saved weights. The merge is done in float32; half precision rounds a small update.
    """
    folder, out = RunFolder(Path(run).expanduser()), Path(out).expanduser()
    dtype = one_of("dtype", dtype, DTYPES)
    if not (folder.is_run() and folder.summary.is_file()):
        raise InputError(f"{run}: {'this run has not finished' if folder.is_run() else 'not a run folder'}")
    require_new_file(out)
    config = folder.read_config()
    card = _card(folder, merged=True)

    import torch
    from safetensors import SafetensorError

    from silr_rl.models.loading import load_adapted, loading_options

    log.info("Merging %s into %s", folder.adapter, config["model"])
    options = loading_options(config["grpo"])
    model, tokenizer = load_adapted(str(folder.adapter), torch.device("cpu"), "float32", **options)
    partial = out.with_name(f".{out.name}.{os.getpid()}.tmp")
    try:
        model.to(getattr(torch, dtype)).save_pretrained(partial)
        open_weights_to_readers(partial)
        tokenizer.save_pretrained(partial)
        write_text(partial / "README.md", card)
        write_json(partial / POLICY_SETTINGS, {**_policy_settings(config), "dtype": dtype})
        partial.rename(out)
    except SafetensorError as error:
        raise OSError(f"writing {out} failed: {first_line(error)}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return out


def describe_adapter(run: RunFolder, summary: Mapping[str, Any]) -> None:
    """Put the card and the prompt's settings with the adapter, so that its folder can be shared alone."""
    write_text(run.adapter / "README.md", _card(run, merged=False, summary=summary))
    write_json(run.adapter / POLICY_SETTINGS, _policy_settings(run.read_config()))


def _card(run: RunFolder, *, merged: bool, summary: Mapping[str, Any] | None = None) -> str:
    config, versions, summary = run.read_config(), read_record(run.versions), summary or read_record(run.summary)
    with located(run.path), stored_record("a finished run"):
        return (answers_card if config.get("task") == "answers" else model_card)(
            config, summary, versions["model_revision"], merged=merged
        )


def _policy_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    grpo = {key: config["grpo"].get(key) for key in ("max_completion_length", "chat_template_kwargs")}
    return {
        "format": FORMAT,
        "prompt": config.get("prompt", "compact"),
        "thinking": config.get("thinking"),
        "grpo": grpo,
    }
