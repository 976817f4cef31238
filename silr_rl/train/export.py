"""A run's adapter merged into its base model, as a folder that needs neither PEFT nor this package."""

import os
import shutil
from pathlib import Path

from silr_rl.errors import InputError, first_line, located, one_of
from silr_rl.models.sources import shared_settings, trusted_config
from silr_rl.runtime.progress import log
from silr_rl.store.records import stored_record
from silr_rl.store.runs import POLICY_SETTINGS, RunFolder
from silr_rl.store.schemas import RunSummary
from silr_rl.store.writing import require_new_file, write_json, write_text
from silr_rl.train.card import model_card
from silr_rl.train.checkpoints import open_weights_to_readers
from silr_rl.train.tasks import task_of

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
    if not task_of(config := trusted_config(folder)).uses_language_model:
        raise InputError(f"{run} has no language model to merge; its `adapter` folder can be shared as it is")
    card = _card(folder, folder.read_summary(), merged=True)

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
        write_json(partial / POLICY_SETTINGS, {**shared_settings(config), "dtype": dtype})
        partial.rename(out)
    except SafetensorError as error:
        raise OSError(f"writing {out} failed: {first_line(error)}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return out


def describe_adapter(run: RunFolder, summary: RunSummary) -> None:
    """Put the card and the prompt's settings with the adapter, so that its folder can be shared alone."""
    write_text(run.adapter / "README.md", _card(run, summary, merged=False))
    write_json(run.adapter / POLICY_SETTINGS, shared_settings(run.read_config()))


def _card(run: RunFolder, summary: RunSummary, *, merged: bool) -> str:
    config, revision = run.read_config(), run.read_versions()["model_revision"]
    with located(run.path), stored_record("a finished run"):
        return model_card(config, summary, revision, merged=merged)
