"""Scoring the proposals of one episode under native tool prompts, as `configs/paper.yaml` does."""

from importlib.resources import files
from typing import Any

from benchmarks.measuring import timed
from silr_rl import load_config, load_suite
from silr_rl.env.episodes import run_episodes
from silr_rl.env.rules import Env
from silr_rl.policies.loading import make_policy
from silr_rl.policies.options import PolicyOptions


def tool_prompts_row(most_proposals: int) -> dict[str, Any]:
    """The default model stands in for Qwen3, under Qwen3's chat template. The episode is the random policy's."""
    import torch

    from silr_rl.models.loading import load_model
    from silr_rl.models.local import LocalModel
    from silr_rl.models.scoring import score_shared, score_unshared
    from silr_rl.policies.chat import Chat

    network, tokenizer = load_model(load_config().record()["model"], torch.device("cpu"))
    tokenizer.chat_template = files("trl").joinpath("chat_templates", "qwen3.jinja").read_text()
    suite = load_suite("paper24")
    chat = Chat(LocalModel(network, tokenizer, {"enable_thinking": False}), env := Env(), "tools", 96)
    episodes = run_episodes(env, make_policy("random", PolicyOptions()), suite.starts())
    proposals = max((episode.proposals for episode in episodes), key=len)[:most_proposals]
    prompts = chat.encode([proposal.situation for proposal in proposals])
    answers = [chat.answer(proposal.step.call, suite.domains[0]) for proposal in proposals]
    tokens: list[int] = []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, given: tokens.append(given[0].numel()))
    row: dict[str, Any] = {"proposals": len(prompts), "longest_prompt": max(map(len, prompts))}
    for name, score in (("baseline", score_unshared), ("ours", score_shared)):
        tokens.clear()
        with torch.no_grad():
            seconds, _ = timed(lambda: score(network, prompts, answers))  # noqa: B023
        row[name] = {"seconds": seconds, "tokens": sum(tokens)}
    return {**row, "ratio": row["baseline"]["seconds"] / row["ours"]["seconds"]}
