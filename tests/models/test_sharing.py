import logging
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from silr_rl.models import decoding, packing
from silr_rl.models.decoding import Sampling, complete, drafts_from, generate_unshared, prefill
from silr_rl.models.scoring import score_shared, score_unshared
from silr_rl.models.sharing import Sharing
from tests.tiny import make_model

llama = make_model()
PROMPTS = [[5, 6, 7, 8, 9], [5, 6, 10], [5, 6, 7, 8, 9], [11], [5, 6]]
# Few token values, so that prefixes often coincide, and a completion can run into a longer prompt.
tokens = st.integers(3, 5)


@torch.no_grad()
def generate_shared(model, prompts, *options):
    return complete(model, prefill(model, prompts), *options)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.lists(tokens, min_size=1, max_size=6), st.lists(tokens, max_size=4)), min_size=1, max_size=8),
    st.sampled_from([4, 768]),
)
def test_packed_scores_equal_plain_ones_for_any_batch(pairs, row_tokens):
    prompts, completions = zip(*pairs, strict=True)
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(packing, "ROW_TOKENS", row_tokens)
        patch.setattr(packing, "ROW_PROMPTS", 1)
        torch.testing.assert_close(
            score_shared(llama, prompts, completions, 0.7), score_unshared(llama, prompts, completions, 0.7)
        )


batches = st.lists(st.lists(tokens, min_size=1, max_size=7), min_size=1, max_size=6)


@settings(max_examples=40)
@given(batches, batches, st.sampled_from([4, 768]), st.sampled_from([0, 96]))
def test_starting_from_earlier_keys_changes_no_score(earlier, prompts, row_tokens, pass_tokens):
    completions = [[3, 4, 5][: len(prompt) % 4] for prompt in prompts]
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(packing, "ROW_TOKENS", row_tokens)
        patch.setattr(packing, "ROW_PROMPTS", 1)
        patch.setattr(decoding, "PASS_TOKENS", pass_tokens)
        begun = prefill(llama, earlier)
        complete(llama, begun, Sampling(3, [0]))
        known = prefill(llama, prompts[::2], begun.forest.encoded()).forest.encoded()
        torch.testing.assert_close(
            score_shared(llama, prompts, completions, known=known), score_unshared(llama, prompts, completions)
        )


def encoded_shapes(work):
    shapes = []
    hook = llama.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(tuple(ids[0].shape)))
    work()
    hook.remove()
    return shapes


def test_known_and_common_prefixes_are_encoded_once(monkeypatch):
    monkeypatch.setattr(packing, "ROW_TOKENS", 100)
    monkeypatch.setattr(packing, "ROW_PROMPTS", 1)
    prompts = [[5] * 100 + [last, 6] for last in (7, 8, 9)]
    assert encoded_shapes(lambda: prefill(llama, prompts)) == [(1, 100), (3, 2)]
    known = prefill(llama, prompts).forest.encoded()
    assert encoded_shapes(lambda: prefill(llama, [[*prompts[1], 4, 4, 4]], known)) == [(1, 3)]


def test_drafts_hold_what_examples_agree_on():
    examples = [[1, 2, digit, 8, 0] for digit in (3, 4, 5)] + [[6, 7, 0]]
    assert drafts_from(examples) == {(1,): [2], (1, 2, 3): [8], (1, 2, 4): [8], (1, 2, 5): [8], (6,): [7]}


@pytest.mark.parametrize(("right", "passes"), [(6, 2), (3, 4), (1, 6)])
def test_drafts_save_passes_and_change_no_token(right, passes):
    [expected] = generate_unshared(llama, [[5, 6]], Sampling(6, [0]))
    guess = expected[:right] + [token ^ 1 for token in expected[right:]]
    results = []
    sampling = Sampling(6, [0], drafts=drafts_from([[*guess, 0]]))
    shapes = encoded_shapes(lambda: results.extend(generate_shared(llama, [[5, 6]], sampling)))
    assert results == [expected]
    assert len(shapes) == passes


@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma3_text", "gpt2"])
@pytest.mark.parametrize("generate", [generate_shared, generate_unshared])
def test_greedy_decoding_equals_the_models_own(kind, generate, monkeypatch):
    monkeypatch.setattr(packing, "ROW_TOKENS", 6)
    monkeypatch.setattr(packing, "ROW_PROMPTS", 1)
    model = make_model(kind)
    assert Sharing(model).allows(20)
    ends = list(range(20, 30))
    expected = [
        model.generate(torch.tensor([p]), max_new_tokens=8, do_sample=False, eos_token_id=ends)[0, len(p) :].tolist()
        for p in PROMPTS
    ]
    assert generate(model, PROMPTS, Sampling(8, ends)) == expected


def test_a_completion_may_run_into_a_longer_prompt():
    [alone] = generate_shared(llama, [[5, 6]], Sampling(4, [0]))
    assert generate_shared(llama, [[5, 6], [5, 6, *alone[:2]]], Sampling(4, [0]))[0] == alone


@pytest.mark.parametrize(
    ("generate", "drafted"), [(generate_shared, False), (generate_shared, True), (generate_unshared, False)]
)
def test_samples_follow_the_models_distribution(generate, drafted):
    def top_three(prefix):
        best = (llama(torch.tensor([prefix])).logits[0, -1] / 0.5).topk(3)
        return zip(best.indices.tolist(), best.values.double().softmax(0).tolist(), strict=True)

    expected = {
        (a, b, c): p * q * r
        for a, p in top_three([5, 6])
        for b, q in top_three([5, 6, a])
        for c, r in top_three([5, 6, a, b])
    }
    drafts = {(a,): [b] for a, b, _ in expected if drafted}
    sampling = Sampling(3, [0], temperature=0.5, top_k=3, drafts=drafts)
    counts = Counter(map(tuple, generate(llama, [[5, 6]] * 3000, sampling, torch.Generator().manual_seed(0))))
    assert counts.keys() <= expected.keys()
    assert chisquare([counts[pair] for pair in expected], [3000 * p for p in expected.values()]).pvalue > 0.001


def test_a_model_that_ignores_positions_falls_back_and_says_so_once(caplog):
    sharing = Sharing(make_model("bloom"))
    with caplog.at_level(logging.WARNING):
        assert [sharing.allows(5), sharing.allows(5)] == [False, False]
    assert caplog.text.count("Prompts are not shared") == 1


def test_sharing_stops_where_a_sliding_window_would_hide_tokens(caplog):
    sharing = Sharing(make_model("mistral", sliding_window=16))
    assert [sharing.allows(16), sharing.allows(17)] == [True, False]
    assert "attention window of 16" in caplog.text
