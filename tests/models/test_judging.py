"""A judge's reasoning, orders and probabilities, and replies under a schema."""

import json
import math

import jsonschema
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from silr_rl.errors import InputError, Unanswered
from silr_rl.models.journal import Journal, NamedModel
from silr_rl.models.judging import Choice, choose
from silr_rl.models.local import LocalModel
from silr_rl.models.replies import local_replies
from silr_rl.models.requests import Field, Request, chat
from tests.serving import judging
from tests.tiny import make_model, make_templated_tokenizer

OPTIONS = ("1", "2", "10", "Doha")


def asking(options=OPTIONS):
    return Choice(Request(chat("Think.", "What is it?"), 6), "Which?", options)


@pytest.fixture(scope="module")
def network_and_tokenizer():
    tokenizer = make_templated_tokenizer("qwen2_5")
    return make_model(vocab_size=len(tokenizer), max_position_embeddings=600), tokenizer


@pytest.fixture
def local(network_and_tokenizer):
    return LocalModel(*network_and_tokenizer)


@pytest.mark.parametrize("place", [0, -1])
def test_a_judge_that_picks_by_place_picks_nothing_and_is_found_out(server, place):
    judging(server, lambda _, options: options[place])
    [pick] = choose(NamedModel(server.url), Journal(), [asking()])
    assert (pick.shares, pick.changed) == (dict.fromkeys(OPTIONS, 0.25), True)
    assert sorted(pick.leaders) == sorted(OPTIONS)


def test_an_endpoint_reasons_before_it_sees_an_option_and_the_order_given_plays_no_part(server):
    judging(server, lambda *_: "DOHA ")
    model = NamedModel(server.url)
    first, second = choose(model, Journal(), [asking(), asking(OPTIONS[::-1])])
    assert (first, first.leaders, first.changed) == (second, ["Doha"], False)
    reasoning, *orders = server.requests
    assert ("response_format" in reasoning, "Doha" in json.dumps(reasoning), len(orders)) == (False, False, 4)
    assert all(order["messages"][-2] == {"role": "assistant", "content": first.reasoning} for order in orders)


def test_a_local_judge_averages_its_probabilities_and_encodes_its_reasoning_once(local, tiny_model):
    model, asked, encoded = NamedModel(tiny_model), [], []
    model.reply = lambda requests: asked.extend(requests) or local_replies(local, requests)
    local.score([[1]], [[1]])  # after which it no longer probes the network
    with local.network.get_input_embeddings().register_forward_pre_hook(lambda _, a: encoded.append(a[0].numel())):
        [pick] = choose(model, Journal(), [Choice(Request(chat("Think.", "word " * 40), 6), "Which?", OPTIONS)])

    def probability(prompt, option):
        ids = torch.tensor(prompt + local.tokens(f'{{"choice": "{option}"}}'))
        log_probs = local.network(input_ids=ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])
        return math.exp(log_probs[len(prompt) - 1 :].sum().item())

    expected, prompts = dict.fromkeys(OPTIONS, 0.0), local.encode([request.messages for request in asked])
    for prompt in prompts[1:]:
        found = {option: probability(prompt, option) for option in OPTIONS}
        expected = {option: expected[option] + found[option] / sum(found.values()) / 4 for option in OPTIONS}
    assert pick.shares == pytest.approx(expected, rel=1e-3)
    assert {request.options[0] for request in asked[1:]} == set(OPTIONS)
    local.recent = None
    with local.network.get_input_embeddings().register_forward_pre_hook(lambda _, a: encoded.append(a[0].numel())):
        local_replies(local, asked[1:])
    assert encoded[-1] - encoded[-2] >= len(prompts[0])


@pytest.mark.parametrize("seed", range(3))
def test_even_random_weights_fit_the_schema(seed):
    vocabulary = {token: n for n, token in enumerate(["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())])}
    backend = Tokenizer(models.BPE(vocabulary, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = "{% for message in messages %}{{ message.content }}<end>{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>", chat_template=template)
    local = LocalModel(make_model(vocab_size=len(tokenizer), max_position_embeddings=600, eos_token_id=0), tokenizer)
    counts = {"type": "array", "items": {"enum": [0.5, 12, 120]}, "minItems": 1, "maxItems": 3}
    fields = (Field("pick", OPTIONS), Field("counts", counts), Field("why", {"type": "string", "maxLength": 3}))
    requests = [Request(chat("s", text), 64, fields, temperature=2.0, seed=seed) for text in ("a", "bb", "x" * 2000)]
    *replies, too_long = local_replies(local, requests)
    assert isinstance(too_long, Unanswered)
    for reply in replies:
        jsonschema.validate(json.loads(reply), requests[0].schema)


def test_a_tokenizer_without_bytes_is_named_as_the_cause(local):
    with pytest.raises(InputError, match="tokenizer"):
        local_replies(local, [Request(chat("s", "a"), 4, (Field("answer"),))])
