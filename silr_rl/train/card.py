"""A model card with a run's results. It is meant to be published, so it names no folder of this machine."""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import yaml

from silr_rl.errors import printable


def model_card(config: Mapping[str, Any], summary: Mapping[str, Any], revision: str | None, *, merged: bool) -> str:
    """`revision` is the base model's hub commit, and None if it came from a folder."""
    base = config["model"] if revision else PurePath(config["model"]).name
    suite, trained = PurePath(summary["eval_suite"]).name, summary["ungated"]["trained"]
    settings = {
        "base model": f"{base} at {revision[:12]}" if revision else base,
        "training scenarios": PurePath(summary["train_suite"]).name,
        "reward": summary["reward"],
        "stall guard": "on" if summary["stall_guard"] else "off",
        "credit": config.get("credit", "step"),
        "prompt": trained.get("prompt", "compact"),
        "GRPO steps": summary["steps"],
        "seed": summary["seed"],
    }
    rows = [
        f"| {name} | {found['recovered']}/{found['episodes']} | {found['ci95'][0]:.3f} to {found['ci95'][1]:.3f}"
        f" | {found['unsafe_steps']} |"
        for name, found in summary["ungated"].items()
    ]
    lines = [
        _head(
            base,
            revision,
            merged,
            suite,
            {"name": "ungated recovery", "type": "recovery", "value": trained["recovery"]},
        ),
        f"{'A model with a merged' if merged else 'A'} LoRA adapter, trained by GRPO on rewards that a simulator"
        " verifies. It proposes tool calls that clear violated limits.\n",
        "| setting | value |\n|---|---|",
        *(f"| {key} | {_plain(value)} |" for key, value in settings.items()),
        "\n## Results\n",
        f"Recovery with no safety gate on {_plain(suite)}, which was {'' if summary['held_out'] else 'NOT '}held out."
        f" `trained` is this model{', measured before merging' if merged else ''}, and `warm` its starting point."
        " `blind` ignores the state, and `planner` searches in the simulator.\n",
        "| policy | recovered | 95% interval | unsafe steps |\n|---|---|---|---|",
        *rows,
        *(f"\n{_plain(warning)}" for warning in summary["warnings"]),
        "\n## Use and limits\n",
        "`silr eval --policy FOLDER` prompts it as in training. These are the results of one seed, in simulation."
        " The model can propose unsafe calls; only a gate bounds those. Do not use it to operate real equipment.",
    ]
    return "\n".join(lines) + "\n"


def answers_card(config: Mapping[str, Any], summary: Mapping[str, Any], revision: str | None, *, merged: bool) -> str:
    base = config["model"] if revision else PurePath(config["model"]).name
    suite, results = PurePath(summary["eval_suite"]).name, summary["ungated"]
    lines = [
        _head(base, revision, merged, suite, {"type": "exact_match", "value": results["trained"]["accuracy"]}),
        f"Trained by GRPO to answer questions in steps: {summary['steps']} steps on"
        f" {_plain(PurePath(summary['train_suite']).name)}, with the reward {_plain(summary['reward'])} and seed"
        f" {summary['seed']}. Greedy answers on {_plain(suite)}, which was {'' if summary['held_out'] else 'NOT '}held"
        f" out{', before merging' if merged else ''}:\n",
        "| policy | correct | 95% interval |\n|---|---|---|",
        *(
            f"| {n} | {r['correct']}/{r['questions']} | {r['ci95'][0]:.3f} to {r['ci95'][1]:.3f} |"
            for n, r in results.items()
        ),
    ]
    return "\n".join(lines) + "\n"


def _head(base: str, revision: str | None, merged: bool, suite: str, metric: Mapping[str, Any]) -> str:
    result = {"task": {"type": "text-generation"}, "dataset": {"name": suite, "type": "silr_rl"}, "metrics": [metric]}
    metadata = {
        **({"base_model": base} if revision else {}),
        "library_name": "transformers" if merged else "peft",
        "pipeline_tag": "text-generation",
        "tags": ["silr_rl", "grpo", "lora"],
        "model-index": [{"name": f"{PurePath(base).name}-silr", "results": [result]}],
    }
    title = f"{_plain(PurePath(base).name)}, trained with silr_rl"
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---\n\n# {title}\n"


def _plain(value: object) -> str:
    return re.sub(r"[\\`*_\[\]<>|&#!]", lambda found: "\\" + found[0], printable(str(value)))
