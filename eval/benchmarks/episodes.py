"""Evaluating a trained policy, against the model's own `generate` on one episode at a time."""

from pathlib import Path
from typing import Any

from benchmarks.measuring import apart, timed
from silr_rl import evaluate, load_suite
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env, Rules
from silr_rl.models.sources import locate_model
from silr_rl.runtime.progress import Progress
from silr_rl.verifier import get_gate

SUITE = "anm:test"


def evaluation_row(run: Path, scenarios: int) -> dict[str, Any]:
    """Both sides load the same merged weights, decode greedily and use our verifier."""
    (seconds, ours), (baseline, plain) = (apart(_time, side, run, scenarios) for side in (_batched, _one_at_a_time))
    return {
        "baseline_seconds": baseline,
        "seconds": seconds,
        "ratio": baseline / seconds,
        "episodes": len(ours),
        "proposals": sum(map(len, plain)),
        "episodes_with_the_same_calls": sum(one == other for one, other in zip(ours, plain, strict=True)),
    }


def _time(side: Any, run: Path, scenarios: int) -> tuple[float, list[list[str]]]:
    import silr_rl.policies.local  # noqa: F401  # importing torch and PEFT is the work of neither side

    return timed(lambda: side(run, scenarios))


def _batched(run: Path, scenarios: int) -> list[list[str]]:
    traces = evaluate(run, SUITE, limit=scenarios).traces()
    return [[proposal["completion"] for proposal in trace["proposals"]] for trace in traces]


def _one_at_a_time(run: Path, scenarios: int) -> list[list[str]]:
    source, suite = locate_model(str(run)), load_suite(SUITE)
    loaded = source.load()
    model, tokenizer = loaded.network, loaded.tokenizer

    def policy(env: Env, situations: Any) -> list[str]:
        messages = env.prompt(situations[0])
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        most = source.settings["grpo"]["max_completion_length"]
        [tokens] = model.generate(**inputs.to(model.device), max_new_tokens=most, do_sample=False)
        return [tokenizer.decode(tokens[inputs["input_ids"].size(1) :], skip_special_tokens=True)]

    texts, progress = [], Progress("episodes with generate:", scenarios)
    for start in suite.starts(scenarios):
        [episode] = run_episodes(Env(Rules(get_gate("none"))), policy, [start])
        texts.append([proposal.text for proposal in episode.proposals])
        progress.update(len(texts))
    return texts
