"""Cutting the vocabulary changes nothing that the model computes on the texts that it was cut for."""

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import GPTNeoXConfig, GPTNeoXForCausalLM, PreTrainedTokenizerFast

from tests.support import ROOT

KEPT = "solar load 4 limit 10\nbattery(-12)"
OTHER = "an unrelated sentence, with naïve words"


def test_kept_tokens_keep_their_logits_and_other_text_still_encodes(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "eval" / "headline")
    from small_policy import keep_tokens

    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator([KEPT, OTHER] * 2, special_tokens=["<eos>", "<pad>"], show_progress=False)
    whole = PreTrainedTokenizerFast(tokenizer_object=learner._tokenizer, eos_token="<eos>")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = GPTNeoXForCausalLM(GPTNeoXConfig(vocab_size=len(whole), **sizes)).eval()
    before = model(torch.tensor([whole.encode(KEPT)])).logits

    cut = keep_tokens(model, whole, [KEPT])

    assert len(cut) < len(whole)
    assert cut.tokenize(KEPT) == whole.tokenize(KEPT)
    columns = whole.convert_tokens_to_ids(cut.convert_ids_to_tokens(range(len(cut))))
    torch.testing.assert_close(model(torch.tensor([cut.encode(KEPT)])).logits, before[..., columns])
    assert cut.decode(cut.encode(OTHER)) == OTHER
