"""Tiny random models with a word-level tokenizer, so that most tests need no download."""

import string
from importlib.resources import files

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification, PreTrainedTokenizerFast

TEMPLATE = (
    "{% for message in messages %}<start>{{ message.role }}\n{{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
)
WORDS = "system user assistant solar wind battery load limit now max min ok line bus import export high low"


def make_tokenizer(words=WORDS):
    words = [form for word in words.split() for form in (word, f" {word}")]
    vocabulary = {token: i for i, token in enumerate(["<unk>", "<start>", "<end>", *words, *string.printable[:10]])}
    vocabulary.update({token: i for i, token in enumerate("(),.-+% \n", len(vocabulary))})
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?[A-Za-z]+|[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    # The end token doubles as padding, as it does in SmolLM2.
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<end>",
        pad_token="<end>",
        extra_special_tokens=["<start>"],
        chat_template=TEMPLATE,
    )


def make_templated_tokenizer(family):
    """Reads every character, and has a real model's chat template, from TRL's collection, with its end of turn."""
    end = {"llama": "<|eot_id|>", "gemma3": "<end_of_turn>", "gemma4": "<turn|>"}
    end = next((token for prefix, token in end.items() if family.startswith(prefix)), "<|im_end|>")
    marks = ["<|tool_call>", "<tool_call|>", "<|tool_response>"] if family == "gemma4" else []
    words = ["<unk>", "<start>", end, *marks, *string.printable]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        bos_token="<start>",
        eos_token=end,
        pad_token=end,
        extra_special_tokens=marks,
        chat_template=files("trl").joinpath("chat_templates", f"{family}.jinja").read_text(),
    )


def make_model(kind="llama", **changes):
    settings = {
        "vocab_size": len(make_tokenizer()),
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "initializer_range": 0.1,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": None,
    }
    if kind not in ("gpt2", "bloom"):
        settings.update(intermediate_size=128, num_key_value_heads=2, head_dim=16)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **{**settings, **changes})).eval()


def save_model(folder, kind="llama", words=WORDS, **changes):
    model = make_model(kind, **{"vocab_size": len(make_tokenizer(words)), **changes})
    model.get_output_embeddings().weight.data *= 3  # LoRA leaves the head frozen, and it must allow a sure token
    model.save_pretrained(folder)
    make_tokenizer(words).save_pretrained(folder)
    return str(folder)


def save_nli(folder):
    """Its verdicts are arbitrary, but they are a real cross-encoder's."""
    labels = dict(enumerate(["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = AutoConfig.for_model(
        "bert", vocab_size=len(make_tokenizer()), initializer_range=1.0, id2label=labels, **sizes
    )
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)
    return str(folder)
