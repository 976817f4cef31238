from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from silr_rl import InputError, Verdict, build_dataset, reward_func
from silr_rl.rewards.advantages import lexicographic_ranks, standardize

ORDER = [Verdict.ERROR, Verdict.FAIL, Verdict.SAFE_PROGRESS, Verdict.PASS]


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([-1e12, -1, 0, 0.5, 1e12])), min_size=2, max_size=10))
def test_no_score_buys_back_a_worse_verdict(samples):
    ranks = lexicographic_ranks([ORDER[tier] for tier, _ in samples], [score for _, score in samples])
    for (first, rank), (second, other) in permutations(zip(samples, ranks, strict=True), 2):
        assert (first < second) == (rank < other)
    assert ranks.mean() == pytest.approx(0.5)


def test_advantages_use_the_sample_deviation_as_trl_does():
    rewards = torch.tensor([0.0, 0.3, 2.0, -1.0], dtype=torch.float64)
    assert standardize(rewards.numpy()) == pytest.approx(((rewards - rewards.mean()) / (rewards.std() + 1e-4)).numpy())


def test_the_callback_ranks_within_each_group():
    def perverse(step):
        return -100.0 * ORDER.index(step.verdict) + (step.value or 0)

    first, second = build_dataset("paper24")["state"][:2]
    texts = ["nonsense", "wind(0)", "wind(30)", "?", "?", "wind(0)"]
    callback = reward_func(perverse, advantage="Lexicographic", num_generations=3)
    assert callback(texts, state=[first] * 3 + [second] * 3) == [0, 1, 0.5, 0.25, 0.25, 1]
    with pytest.raises(InputError, match="groups of 3"):
        callback(texts, state=[first] * 2 + [second] * 4)
    with pytest.raises(InputError, match="num_generations"):
        reward_func(advantage="lexicographic")
