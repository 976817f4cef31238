"""One real training step under episode credit, and the same step worked out from its samples with plain PyTorch."""

from statistics import fmean, stdev

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from silr_rl import get_reward, load_suite
from silr_rl.env.rules import Env
from tests.support import play, read_lines

# With plain gradient descent at this rate, the change in the weights is the gradient.
ONE_STEP = {
    "grpo.max_steps": 1,
    "grpo.optim": "sgd",
    "grpo.learning_rate": 1.0,
    "grpo.warmup_steps": 0,
    "grpo.max_grad_norm": 0,
    "grpo.entropy_coef": 0,
    "grpo.num_generations": 4,
    "eval.limit": 1,
    "suite": "anm",
    "horizon": 3,
    "max_proposals": 2,
}


def one_step(credit):
    return {**ONE_STEP, "credit": credit, **({} if credit == "episode" else {"discount": 0.5})}


def standardized(values):
    return [(value - fmean(values)) / (stdev(values) + 1e-4) if len(values) > 1 else 0 for value in values]


def replayed_episodes(run):
    """Each logged episode with its log lines, played again from its texts."""
    suite, lines = load_suite("anm:train"), {}
    starts = {start.scenario: start for start in suite.starts()}
    for line in sorted(read_lines(run / "steps.jsonl"), key=lambda line: (line["episode"], line["turn"])):
        lines.setdefault(line["episode"], []).append(line)
    for turns in lines.values():
        start, texts = starts[turns[0]["scenario"]], [turn["completion"] for turn in turns]
        episode = play(suite.domains[0], start, "structured", *texts, max_steps=3, max_proposals=2)
        assert [proposal.applied for proposal in episode.proposals] == [turn["applied"] for turn in turns]
        yield suite.domains[0], episode.proposals, turns


def advantages_by_hand(group, credit):
    pay = get_reward("geometric_potential", stall_guard=True, step_cost=0.05, recovery_bonus=1, rank_by_cost=True)
    rewards = [[pay(proposal.step) for proposal in proposals] for proposals in group]
    to_go = [sum(r * 0.5**k for k, r in enumerate(row[t:])) for row in rewards for t in range(len(row))]
    if credit == "return_to_go":
        return standardized(to_go)
    whole = [value for value, row in zip(standardized(list(map(sum, rewards))), rewards, strict=True) for _ in row]
    states = [proposal.situation.state for proposals in group for proposal in proposals]
    for place, state in enumerate(states if credit == "episode_step" else ()):
        alike = [other for other, there in enumerate(states) if there == state]
        whole[place] += standardized([to_go[other] for other in alike])[alike.index(place)]
    return whole


def check_step(run, base, credit, sampled):
    """`sampled` maps each prompt's tokens to the completions that the model drew for it."""
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), run / "warm", is_trainable=True)
    tokenizer, episodes = AutoTokenizer.from_pretrained(base), list(replayed_episodes(run))
    assert len({len(turns) for _, _, turns in episodes}) > 1
    assert any(proposal.situation.refusals for _, proposals, _ in episodes for proposal in proposals)
    loss, tokens = 0, 0
    for first in range(0, len(episodes), 4):
        group = episodes[first : first + 4]
        expected = advantages_by_hand([proposals for _, proposals, _ in group], credit)
        rows = [
            (domain, p, turn) for domain, proposals, turns in group for p, turn in zip(proposals, turns, strict=True)
        ]
        torch.testing.assert_close([turn["advantage"] for _, _, turn in rows], [float(value) for value in expected])
        for (_, proposal, _), advantage in zip(rows, expected, strict=True):
            messages = Env().prompt(proposal.situation)
            prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
            drawn = sampled[tuple(prompt)]
            answer = next(ids for ids in drawn if tokenizer.decode(ids, skip_special_tokens=True) == proposal.text)
            drawn.remove(answer)
            log_probs = model(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
            loss, tokens = loss - advantage * log_probs[range(len(answer)), answer].sum(), tokens + len(answer)
    (loss / tokens).backward()
    trained = dict(
        PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), run / "adapter").named_parameters()
    )
    pairs = [(w.grad, w - trained[name]) for name, w in model.named_parameters() if w.requires_grad]
    gradient, change = (torch.cat([part.flatten() for part in column]) for column in zip(*pairs, strict=True))
    assert gradient.norm() > 1e-2
    assert (gradient - change).norm() / gradient.norm() < 1e-3
