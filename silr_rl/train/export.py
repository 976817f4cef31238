"""A run's adapter merged into its base model, as a folder that needs neither PEFT nor this package."""

import os
import shutil
from pathlib import Path

from silr_rl.errors import InputError, first_line, located, one_of
from silr_rl.models.sources import shared_settings, template_options, trusted_config
from silr_rl.runtime.progress import log
from silr_rl.store.records import stored_record
from silr_rl.store.runs import POLICY_SETTINGS, RunFolder
from silr_rl.store.schemas import RunSummary
from silr_rl.store.writing import require_new_file, write_json, write_text
from silr_rl.train.card import model_card
from silr_rl.train.checkpoints import open_weights_to_readers

DTYPES = ("float32", "bfloat16", "float16")


def export_model(run: str | Path, out: str | Path, *, dtype: str = "float32", unconstrained: bool = False) -> Path:
    """Write the merged model, its tokenizer and its card to a new folder, and return that folder.

    Args:
        run: a finished run's folder.
        out: the new folder.
        dtype: of the saved weights. The merge is done in float32; half precision rounds a small update.
        unconstrained: export a `constrained` run as the model that it is when it may write any text.
    """
    folder, out = RunFolder(Path(run).expanduser()), Path(out).expanduser()
    dtype = one_of("dtype", dtype, DTYPES)
    if not (folder.is_run() and folder.summary.is_file()):
        raise InputError(f"{run}: {'this run has not finished' if folder.is_run() else 'not a run folder'}")
    require_new_file(out)
    if "model" not in (config := trusted_config(folder)):
        raise InputError(f"{run} has no language model to merge; its `adapter` folder can be shared as it is")
    summary = folder.read_summary()
    if config.get("constrained"):
        summary = _without_constraint(folder, summary, unconstrained)
    elif unconstrained:
        raise InputError(f"--unconstrained has no effect, since {run} was not trained with `constrained`")
    card = _card(folder, summary, merged=True)
    style = config.get("prompt")

    import torch
    from safetensors import SafetensorError
    from transformers import GenerationConfig

    from silr_rl.models.loading import end_token_ids, load_merged, loading_options
    from silr_rl.models.templates import set_template_defaults

    log.info("Merging %s into %s", folder.adapter, config["model"])
    options = loading_options(config["grpo"])
    model, tokenizer = load_merged(str(folder.adapter), folder.read_versions()["dtype"], **options)
    # A server takes these from the folder, and the base model's own may sample, penalise repeats or think.
    set_template_defaults(tokenizer, template_options(config, style))
    model.generation_config = GenerationConfig(
        do_sample=False,
        max_new_tokens=config["grpo"]["max_completion_length"],
        eos_token_id=end_token_ids(model, tokenizer),
        pad_token_id=tokenizer.pad_token_id,
    )
    settings = shared_settings({**config, "constrained": False, "grpo": {**config["grpo"], "model_init_kwargs": None}})
    partial = out.with_name(f".{out.name}.{os.getpid()}.tmp")
    try:
        model.to(getattr(torch, dtype)).save_pretrained(partial)
        open_weights_to_readers(partial)
        tokenizer.save_pretrained(partial)
        write_text(partial / "README.md", card)
        write_json(partial / POLICY_SETTINGS, {**settings, "dtype": dtype})
        partial.rename(out)
    except SafetensorError as error:
        raise OSError(f"writing {out} failed: {first_line(error)}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if style:
        flags = f"--prompt {style} --max-tokens {model.generation_config.max_new_tokens}"
        log.info("Behind a server, it plays as in its run with: %s%s", flags, " --joint" * settings["joint"])
    return out


def _without_constraint(run: RunFolder, summary: RunSummary, wanted: bool) -> RunSummary:
    """The summary with the results of the model alone as `trained`, since the constraint is no part of its weights."""
    results = dict(summary["ungated"])
    free = results.pop("unconstrained", None)
    if wanted and free:
        return {**summary, "ungated": {**results, "trained": free, "constrained": results["trained"]}}
    advice = "share its `adapter` folder"
    if free:
        outcome = f"recovered {free['recovered']} of {free['episodes']} with {free['invalid_calls']} invalid calls"
        advice += f", or add --unconstrained for the model alone, which {outcome}"
    raise InputError(f"{run.path} was constrained to the listed calls, which no server does for an export; {advice}")


def describe_adapter(run: RunFolder, summary: RunSummary) -> None:
    """Put the card and the prompt's settings with the adapter, so that its folder can be shared alone."""
    if "model" in (config := run.read_config()):
        write_text(run.adapter / "README.md", _card(run, summary, merged=False))
    write_json(run.adapter / POLICY_SETTINGS, {**shared_settings(config), "dtype": config.get("dtype", "auto")})


def _card(run: RunFolder, summary: RunSummary, *, merged: bool) -> str:
    config, revision = run.read_config(), run.read_versions()["model_revision"]
    with located(run.path), stored_record("a finished run"):
        return model_card(config, summary, revision, merged=merged)
