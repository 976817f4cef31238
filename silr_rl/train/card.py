"""A model card with a run's results. It is meant to be published, so it names no folder of this machine."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from huggingface_hub import CardData

from silr_rl.errors import printable
from silr_rl.eval.cost_columns import COST_COLUMNS, NOT_KNOWN, cost_note
from silr_rl.eval.networks import hardest_first, network_note
from silr_rl.store.runs import is_dev, standing
from silr_rl.store.schemas import RunSummary
from silr_rl.train.measures import Measures
from silr_rl.train.registry import measures_of

MAX_NETWORKS = 20
_TAILORED = (
    "Its base is not the named model as published, but layers of it under a vocabulary that was made for these"
    " scenarios. It reads no other text."
)


def model_card(config: Mapping[str, Any], summary: RunSummary, revision: str | None, *, merged: bool) -> str:
    """`revision` is the base model's hub commit, and None if it came from a folder."""
    measures, base = measures_of(config), config["model"] if revision else PurePath(config["model"]).name
    suite, trained = PurePath(summary["eval_suite"]).name, summary["ungated"]["trained"]
    metric = {"name": measures.heading.lower(), "type": measures.rate, "value": trained[measures.rate]}
    dataset = {"name": suite, "type": "silr_rl", **({"split": "dev"} if is_dev(suite) else {})}
    result = {"task": {"type": "text-generation"}, "dataset": dataset, "metrics": [metric]}
    tailored = config.get("prompt") == "readings"
    metadata = {
        **({"base_model": base} if revision and (merged or not tailored) else {}),  # or the hub would load it on that
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "text-generation",
        "tags": ["silr_rl", "grpo", "lora"],
        "model-index": [{"name": f"{PurePath(base).name}-silr", "results": [result]}],
    }
    settings = {
        "base model": f"{base} at {revision[:12]}" if revision else base,
        f"training {measures.unit}s": PurePath(summary["train_suite"]).name,
        "reward": summary["reward"],
        **measures.shown_settings({**config, **trained}),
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
