"""What a run shares: its adapter with a model card, or a merged model that needs no PEFT and no silr_rl."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from huggingface_hub import CardData

from silr_rl.errors import InputError, first_line, located, one_of, printable, refuse_idle
from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.networks import hardest_first, network_note
from silr_rl.models.sources import (
    ASSISTANT,
    ModelSource,
    is_endpoint,
    locate_model,
    model_folder,
    shared_settings,
    template_options,
    trusted_config,
)
from silr_rl.runtime.progress import log
from silr_rl.store.reading import read_text
from silr_rl.store.records import stored_record
from silr_rl.store.runs import POLICY_SETTINGS, RunFolder, is_dev, standing
from silr_rl.store.schemas import RunSummary
from silr_rl.store.writing import require_new_file, write_json, write_text
from silr_rl.train.checkpoints import open_weights_to_readers
from silr_rl.train.measures import Measures
from silr_rl.train.registry import measures_of

DTYPES = ("float32", "bfloat16", "float16")

MAX_NETWORKS = 20
_UNEVALUATED = """\
# {model}, trained with silr_rl

A model with a merged LoRA adapter, trained by GRPO {purpose}.

It was exported before its run had evaluated it, so this card has no results.
"""
_TAILORED = (
    "Its base is not the named model as published, but layers of it under a vocabulary that was made for these"
    " scenarios. It reads no other text."
)


def export_model(run: str | Path, out: str | Path, *, dtype: str = "float32", unconstrained: bool = False) -> Path:
    """Write the merged model, its tokenizer and its card to a new folder, and return that folder.

    Args:
        run: the folder of a run that has saved its adapter, or `assistant`.
        out: the new folder.
        dtype: of the saved weights. The merge is done in float32; half precision rounds a small update.
        unconstrained: export a `constrained` run as the model that it is when it may write any text.
    """
    dtype, out = one_of("dtype", dtype, DTYPES), Path(out).expanduser()
    if model_folder(run) == ASSISTANT:
        require_new_file(out)
        refuse_idle(["unconstrained"] * unconstrained, "on the assistant, which is not constrained")
        return _merge(locate_model(str(run)), "float32", read_text(ASSISTANT / "README.md"), out, dtype)
    folder = RunFolder(Path(run).expanduser())
    if not (folder.is_run() and folder.adapter.is_dir()):
        raise InputError(f"{run}: {'this run has not finished training' if folder.is_run() else 'not a run folder'}")
    require_new_file(out)
    if "model" not in (config := trusted_config(folder)):
        raise InputError(f"{run} has no language model to merge; its `adapter` folder can be shared as it is")
    summary = folder.read_summary() if folder.summary.is_file() else None
    if config.get("constrained"):
        summary = _without_constraint(folder, summary, unconstrained)
    elif unconstrained:
        raise InputError(f"--unconstrained has no effect, since {run} was not trained with `constrained`")
    source, trained_in = ModelSource(str(folder.adapter), config), folder.read_versions()["dtype"]
    return _merge(source, trained_in, _card(folder, summary, merged=True), out, dtype)


def _merge(adapter: ModelSource, trained_in: str, card: str, out: Path, dtype: str) -> Path:
    import torch
    from safetensors import SafetensorError
    from transformers import GenerationConfig

    from silr_rl.models.loading import end_token_ids, load_merged, loading_options
    from silr_rl.models.templates import set_template_defaults

    log.info("Merging %s into its model", adapter.path)
    config, style = adapter.settings, adapter.settings.get("prompt")
    model, tokenizer = load_merged(adapter.path, trained_in, **loading_options(config["grpo"]))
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


def _without_constraint(run: RunFolder, summary: RunSummary | None, wanted: bool) -> RunSummary | None:
    """The summary with the results of the model alone as `trained`, since the constraint is no part of its weights."""
    if wanted and not summary:
        return None
    results = dict(summary["ungated"]) if summary else {}
    free = results.pop("unconstrained", None)
    if wanted and summary and free:
        return {**summary, "ungated": {**results, "trained": free, "constrained": results["trained"]}}
    advice = "share its `adapter` folder"
    if free:
        outcome = f"recovered {free['recovered']} of {free['episodes']} with {free['invalid_calls']} invalid calls"
        advice += f", or add --unconstrained for the model alone, which {outcome}"
    raise InputError(f"{run.path} was constrained to the listed calls, which no server does for an export; {advice}")


def describe_adapter(run: RunFolder, summary: RunSummary) -> None:
    """Put the card with the adapter, and the settings, which a run that is resumed may not have saved with it."""
    if "model" in run.read_config():
        write_text(run.adapter / "README.md", _card(run, summary, merged=False))
    save_policy_settings(run, run.adapter)


def save_policy_settings(run: RunFolder, adapter: Path) -> None:
    """How to prompt the adapter, so that its folder can be shared alone."""
    config = run.read_config()
    write_json(adapter / POLICY_SETTINGS, {**shared_settings(config), "dtype": config.get("dtype", "auto")})


def _card(run: RunFolder, summary: RunSummary | None, *, merged: bool) -> str:
    config, revision = run.read_config(), run.read_versions()["model_revision"]
    if summary is None:
        log.warning("%s has not finished its evaluation, so the model's card has no results.", run.path)
        return _UNEVALUATED.format(model=_plain(PurePath(config["model"]).name), purpose=measures_of(config).purpose)
    with located(run.path), stored_record("a finished run"):
        return model_card(config, summary, revision, merged=merged)


def model_card(config: Mapping[str, Any], summary: RunSummary, revision: str | None, *, merged: bool) -> str:
    """It is meant to be published, so it names no folder of this machine.

    `revision` is the base model's hub commit, and None if it came from a folder.
    """
    measures, base = measures_of(config), config["model"] if revision else PurePath(config["model"]).name
    suite, trained = PurePath(summary["eval_suite"]).name, summary["ungated"]["trained"]
    metric = {"name": measures.heading.lower(), "type": measures.rate, "value": trained[measures.rate]}
    dataset = {"name": suite, "type": "silr_rl", **({"split": "dev"} if is_dev(suite) else {})}
    result = {"task": {"type": "text-generation"}, "dataset": dataset, "metrics": [metric]}
    tailored = config.get("prompt") == "readings"
    metadata: dict[str, Any] = {
        **({"base_model": base} if revision and (merged or not tailored) else {}),  # or the hub would load it on that
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "text-generation",
        "tags": ["silr_rl", "grpo", "lora"],
        "model-index": [{"name": f"{PurePath(base).name}-silr", "results": [result]}],
    }
    teacher = config["warm_start"].get("teacher")
    settings = {
        "base model": f"{base} at {revision[:12]}" if revision else base,
        f"training {measures.unit}s": PurePath(summary["train_suite"]).name,
        "reward": summary["reward"],
        **measures.shown_settings({**config, **trained}),
        **({"teacher of the warm start": _teacher_name(teacher)} if teacher else {}),
        "GRPO steps": summary["steps"],
        "seed": summary["seed"],
    }
    lines = [
        f"---\n{CardData(**metadata).to_yaml()}\n---\n",
        f"# {_plain(PurePath(base).name)}, trained with silr_rl\n",
        f"{'A model with a merged' if merged else 'A'} LoRA adapter, trained by GRPO {measures.purpose}.\n",
        *([_TAILORED + ("\n" if merged else " The adapter needs the run's `base` folder beside it.\n")] * tailored),
        "| setting | value |\n|---|---|",
        *(f"| {name} | {_plain(value)} |" for name, value in settings.items()),
        "\n## Results\n",
        f"{measures.heading} on {_plain(suite)}, which was {standing(summary)}."
        f" `trained` is this model{', measured before merging' if merged else ''}, and `warm` its starting point.\n",
        *_results_table("policy", summary["ungated"], measures),
        *_by_network(trained, measures),
        *([f"\n{cost_note(measures.rate)}"] * ("cost" in measures.columns)),
        *(f"\n{_plain(warning)}" for warning in summary["warnings"]),
        f"\n## Use and limits\n\nThese are the results of one seed. {measures.limits}",
    ]
    return "\n".join(lines) + "\n"


def _teacher_name(teacher: str) -> str:
    return "a served model" if is_endpoint(teacher) else PurePath(teacher).name


def _results_table(first_column: str, results: Mapping[str, Mapping[str, Any]], measures: Measures) -> Iterator[str]:
    shown = {key: column for key, column in measures.columns.items() if key in (*COST_COLUMNS, measures.pooled[0])}
    yield _row(first_column, measures.won, "95% interval", *(title for title, _ in shown.values()))
    yield "|---" * (3 + len(shown)) + "|"
    for name, found in results.items():
        figures = (
            NOT_KNOWN if found.get(key) is None else format(found[key], form) for key, (_, form) in shown.items()
        )
        count, interval = f"{found[measures.won]}/{found[measures.total]}", "{:.3f} to {:.3f}".format(*found["ci95"])
        yield _row(name, count, interval, *figures)


def _by_network(trained: Mapping[str, Any], measures: Measures) -> Iterator[str]:
    if names := hardest_first(trained):
        which = "each network" if len(names) <= MAX_NETWORKS else f"the {MAX_NETWORKS} hardest networks"
        yield f"\n{network_note(trained)} This is `trained` on {which}:\n"
        yield from _results_table(
            "network", {name: trained["networks"][name] for name in names[:MAX_NETWORKS]}, measures
        )


def _row(*cells: str) -> str:
    return f"| {' | '.join(map(_plain, cells))} |"


def _plain(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!$~]", lambda found: "\\" + found[0], printable(str(value)))
