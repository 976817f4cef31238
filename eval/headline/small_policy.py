"""The policy of docs/protocol.md:  python eval/headline/small_policy.py FOLDER [MODEL]

A pretrained Pythia with a plain chat template, and only the tokens that the domains use. In so small a model the head
is most of the work of a step. No weight changes, and any other text still encodes, in smaller pieces.
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, pre_tokenizers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from silr_rl import build_dataset

MODEL = "EleutherAI/pythia-31m"
CHAT_TEMPLATE = "{% for m in messages %}{{ m.content }}{{ eos_token if m.role == 'assistant' else '\n' }}{% endfor %}"
SUITES = ("anm-dual:train", "city:train")
PROMPTS = 300


def domain_texts() -> Iterator[str]:
    for suite in SUITES:
        for messages in build_dataset(suite)[:PROMPTS]["prompt"]:
            yield "".join(f"{message['content']}\n" for message in messages)
    yield "solar(-1, -2)\nwind(3)\nbattery(4.5)"
    yield from (f"{number} {number}" for number in range(100))


def keep_tokens(model: Any, tokenizer: Any, texts: Iterable[str]) -> Any:
    """Cut the model's embeddings and head to the tokens of `texts`, in place, and return their tokenizer."""
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    vocabulary, merges = description["model"]["vocab"], description["model"]["merges"]
    special = [token for token in description["added_tokens"] if token["special"]]
    kept = {token for text in texts for token in tokenizer.tokenize(text)}
    kept |= {*pre_tokenizers.ByteLevel.alphabet(), *(token["content"] for token in special)}
    for left, right in reversed(merges):  # a token can only be formed from parts that are kept too
        if left + right in kept:
            kept |= {left, right}
    old_ids = {token: vocabulary[token] for token in sorted(kept & vocabulary.keys(), key=vocabulary.get)}
    new_ids = {token: index for index, token in enumerate(old_ids)}
    description["model"] |= {"vocab": new_ids, "merges": [m for m in merges if {*m, "".join(m)} <= kept]}
    description["added_tokens"] = [{**token, "id": new_ids[token["content"]]} for token in special]

    def tables() -> list[torch.Tensor]:
        return [model.get_input_embeddings().weight.data, model.get_output_embeddings().weight.data]

    rows = [table[list(old_ids.values())] for table in tables()]
    model.resize_token_embeddings(len(new_ids))
    for table, own in zip(tables(), rows, strict=True):
        table.copy_(own)
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(description)),
        chat_template=CHAT_TEMPLATE,
        eos_token=tokenizer.eos_token,
        pad_token=special[-1]["content"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", nargs="?", default=MODEL, help=f"another size of Pythia; by default {MODEL}")
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists; choose a new folder")
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    tokenizer = keep_tokens(model, AutoTokenizer.from_pretrained(options.model), domain_texts())
    unfinished = options.folder.with_name(f"{options.folder.name}.partial")
    model.save_pretrained(unfinished)
    tokenizer.save_pretrained(unfinished)
    unfinished.rename(options.folder)
    print(f"{options.folder}: {model.num_parameters():,} parameters, {len(tokenizer)} tokens")
