"""From `silr export` to the report, through a real llama.cpp server on loopback."""

import json
import shutil
import subprocess
import time
from urllib.request import urlopen

import pytest
from safetensors.numpy import load_file

from silr_rl import evaluate
from tests.launching import free_port
from tests.support import read_lines

pytestmark = [pytest.mark.pretrained, pytest.mark.skipif(not shutil.which("llama-server"), reason="needs llama.cpp")]


def write_gguf(folder, path):
    """For SmolLM2 alone: packaged builds of llama.cpp lack its own converter."""
    import gguf

    config, tokenizer = (json.loads((folder / f"{name}.json").read_text()) for name in ("config", "tokenizer"))
    heads, groups, layers = config["num_attention_heads"], config["num_key_value_heads"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if count := {"q_proj": heads, "k_proj": groups}.get(name.split(".")[-2]):  # its rotary pairs are neighbours
            weight = weight.reshape(count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_the_served_export_of_the_assistant_plays_as_the_adapter_does(silr, tmp_path):
    model = tmp_path / "model"
    assert silr("export", "assistant", "--out", model).code == 0
    write_gguf(model, tmp_path / "model.gguf")
    url, out = f"http://127.0.0.1:{(port := free_port())}", tmp_path / "served"
    command = ["llama-server", "-m", tmp_path / "model.gguf", "--port", str(port), "--threads", "1", "--jinja"]
    with subprocess.Popen(
        [*command, "--alias", model], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            for _ in range(300):
                try:
                    urlopen(f"{url}/health").close()
                    break
                except OSError:
                    time.sleep(0.2)
            options = ("--model", model, "--suite", "feeders:dev", "--limit", 8, "--out", out)
            assert silr("eval", "--policy", url, *options).code == 0
        finally:
            process.terminate()
    served, local = read_lines(out / "traces.jsonl"), evaluate(model, "feeders:dev", limit=8).traces()
    texts = [[made["completion"] for trace in traces for made in trace["proposals"]] for traces in (served, local)]
    assert texts[0] == texts[1]
    assert len(set(texts[0])) > 2
    assert silr("report", out).code == 0
