"""Evaluating the assistant, against `generate` on one episode at a time, and against llama.cpp's server.

All sides have the same merged weights in float32, decode greedily and use our verifier. Loading is timed for none.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import apart, peak_gib, timed
from silr_rl import evaluate, export_model, load_policy, load_suite
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env, Rules
from silr_rl.models.sources import locate_model
from silr_rl.verifier import get_gate

SUITE = "feeders:test"
# The server gets the best of these numbers of slots.
SLOTS = (4, 16)
Texts = list[list[str]]


def evaluation_row(scenarios: int) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        model = apart(export_model, "assistant", Path(folder, "model"))
        sides = {
            "ours": apart(_time, batched, model, scenarios),
            "generate": apart(_time, one_at_a_time, model, scenarios),
        }
        if shutil.which("llama-server"):
            sides |= {f"llama-server, {n} slots": apart(_served, model, scenarios, n) for n in SLOTS}
    seconds, ours, peak = sides["ours"]
    return {
        "episodes": len(ours),
        "proposals": sum(map(len, ours)),
        "peak_gib": peak,
        **{
            name: {"seconds": taken, "ratio": taken / seconds, "same_episodes": sum(map(list.__eq__, texts, ours))}
            for name, (taken, texts, _) in sides.items()
        },
    }


def _time(side: Callable[..., Callable[[], Texts]], *arguments: Any) -> tuple[float, Texts, float]:
    suite = load_suite(SUITE)
    suite.starts()  # no side is timed on loading the networks and the solver
    return *timed(side(*arguments)), peak_gib()


def batched(model: Path | str, scenarios: int, /, **options: Any) -> Callable[[], Texts]:
    policy, suite = load_policy(model, **options), load_suite(SUITE)

    def play() -> Texts:
        episodes = evaluate(policy, suite, limit=scenarios, beside_opf=False)._episodes
        return [[made.text for made in episode.proposals] for episode in episodes]

    return play


def one_at_a_time(model: Path, scenarios: int) -> Callable[[], Texts]:
    source, starts = locate_model(str(model)), load_suite(SUITE).starts(scenarios)
    loaded, env = source.load(), Env(Rules(get_gate("none")))
    network, tokenizer = loaded.network, loaded.tokenizer

    def policy(env: Env, situations: Any) -> list[str]:
        messages = env.prompt(situations[0], source.settings["prompt"])
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        [tokens] = network.generate(**inputs.to(network.device))
        return [tokenizer.decode(tokens[inputs["input_ids"].size(1) :], skip_special_tokens=True)]

    return lambda: [[made.text for made in run_episodes(env, policy, [start])[0].proposals] for start in starts]


def _served(model: Path, scenarios: int, slots: int) -> tuple[float, Texts, float]:
    from tests.llama_cpp import llama_server

    with llama_server(model, "--parallel", str(slots), "--ctx-size", str(512 * slots)) as url:
        return _time(lambda: batched(url, scenarios, model=str(model), concurrency=slots))
