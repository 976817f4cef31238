"""Sampling among the listed calls only, against the same distribution worked out with plain PyTorch."""

from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from silr_rl import InputError, Verdict, evaluate, load_config, read_steps, run_training
from silr_rl.models.decoding import Sampling, complete, continuations, drafts_from, generate_unshared, prefill
from silr_rl.store.runs import RunFolder
from silr_rl.train.assembly import Training
from tests.support import no_warm_start, read_lines
from tests.tiny import make_model

CALLS = [(5, 20, 6, 2), (5, 20, 7, 2), (5, 20, 7, 8, 2), (9, 20, 6, 21, 2), (10, 2)]


def by_hand(model, prompt, call, calls, temperature):
    """Each token's log-probability among those with which some legal call goes on."""
    logits = model(torch.tensor([[*prompt, *call]])).logits[0, len(prompt) - 1 : -1] / temperature
    rivals = [sorted({other[n] for other in calls if tuple(other[:n]) == tuple(call[:n])}) for n in range(len(call))]
    return torch.stack([logits[n, token] - logits[n, rivals[n]].logsumexp(0) for n, token in enumerate(call)])


@pytest.mark.parametrize("shared", [True, False])
@torch.no_grad()
def test_samples_follow_the_renormalised_distribution(shared):
    model, prompt, count = make_model(), [11, 12, 13], 3_000
    legal = [continuations(CALLS)] * count + [continuations(CALLS[-1:])]
    sampling, prompts = Sampling(8, [2], 0.6, drafts=drafts_from(CALLS), legal=legal), [prompt] * len(legal)
    generator = torch.Generator().manual_seed(0)
    *drawn, other = (
        complete(model, prefill(model, prompts), sampling, generator)
        if shared
        else generate_unshared(model, prompts, sampling, generator)
    )
    expected = torch.stack([by_hand(model, prompt, call, CALLS, 0.6).sum().double().exp() for call in CALLS])
    counts = Counter(map(tuple, drawn))
    assert (tuple(other), counts.keys()) == (CALLS[-1], set(CALLS))
    assert chisquare([counts[call] for call in CALLS], count * expected / expected.sum()).pvalue > 0.001


@pytest.mark.parametrize(("temperature", "credit"), [(1.0, "step"), (0.5, "step"), (1.7, "episode")])
def test_the_loss_gets_the_log_probabilities_of_what_was_sampled(quick, tmp_path, temperature, credit):
    changes = {"constrained": True, "grpo.temperature": temperature, "credit": credit, "horizon": 1}
    training = Training(load_config(overrides={**quick, **changes}))
    trainer, _ = training.make_trainer(RunFolder(tmp_path), training.arguments(tmp_path))
    trainer.model.train()
    batch = trainer._generate_and_score_completions(next(iter(trainer.get_train_dataloader())))
    ids, mask = (torch.cat([batch[f"prompt_{part}"], batch[f"completion_{part}"]], 1) for part in ("ids", "mask"))
    width = batch["completion_ids"].size(1)
    ours, _, _ = trainer._get_per_token_logps_and_entropies(
        trainer.model, ids, mask, width, sampling_mask=batch["sampling_mask"]
    )
    chat, start = trainer.chat, training.task.suite.find(read_lines(tmp_path / "groups.jsonl")[0]["scenario"])
    calls = [chat.answer(call, start.domain) for listed in start.domain.calls(start.state).values() for call in listed]
    prompts, completions = (
        [row[keep.bool()].tolist() for row, keep in zip(batch[f"{p}_ids"][:8], batch[f"{p}_mask"], strict=False)]
        for p in ("prompt", "completion")
    )
    expected = torch.cat(
        [by_hand(trainer.model, *pair, calls, temperature) for pair in zip(prompts, completions, strict=True)]
    )
    found = ours[:8][batch["completion_mask"][:8].bool()]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    trainable = [weight for weight in trainer.model.parameters() if weight.requires_grad]
    gradients = [
        torch.cat([g.flatten() for g in torch.autograd.grad(each.sum(), trainable)]) for each in (found, expected)
    ]
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


@pytest.mark.slow
def test_a_run_needs_no_warm_start_and_reports_both_ways(quick, silr, tmp_path):
    changes = {"constrained": True, "warm_start.steps": 0, "grpo.max_steps": 2, "eval.limit": 1}
    quick = no_warm_start(quick)
    ungated = run_training(load_config(overrides={**quick, **changes}), tmp_path)["ungated"]
    assert all(step.verdict is not Verdict.ERROR for step in read_steps(tmp_path))
    assert (ungated["trained"]["constrained"], ungated["trained"]["invalid_calls"]) == (True, 0)
    assert (ungated["unconstrained"]["constrained"], ungated["unconstrained"]["invalid_calls"]) == (False, 24)
    assert evaluate(tmp_path / "adapter", "paper24", limit=1, constrained=False).summary == ungated["unconstrained"]
    assert "constrained to listed calls" in silr("eval", "--policy", tmp_path, "--limit", 1).out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grpo.top_k": 5}, "our own sampler"),
        ({"share_prompts": False}, "shared prompts"),
        ({"joint": True}, "nor join calls"),
        ({"grpo.max_completion_length": 3}, "a listed call takes"),
    ],
)
def test_what_would_not_match_is_refused(quick, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_training(load_config(overrides={**quick, "constrained": True, **change}), tmp_path / "run")
    with pytest.raises(InputError, match="only a local language model"):
        evaluate("planner", "paper24", constrained=True)
