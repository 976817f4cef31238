"""From `silr export` to the report, through a real llama.cpp server on loopback."""

import json
import shutil
import subprocess
import time
from urllib.request import urlopen

import pytest
from safetensors.numpy import load_file

from silr_rl import evaluate, load_config, run_training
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


def test_a_served_export_makes_the_calls_of_its_run(silr, tmp_path):
    batch = {"grpo.max_steps": 1, "grpo.num_generations": 4, "grpo.per_device_train_batch_size": 4}
    warm = {"warm_start.steps": 8, "warm_start.states": 1, "warm_start.calls_per_state": 8}
    run_training(load_config(overrides={**batch, **warm, "dtype": "float32", "eval.limit": 1}), run := tmp_path / "run")
    assert silr("export", run, "--out", tmp_path / "model").code == 0
    write_gguf(tmp_path / "model", tmp_path / "model.gguf")
    url, out = f"http://127.0.0.1:{(port := free_port())}", tmp_path / "served"
    command = ["llama-server", "-m", tmp_path / "model.gguf", "--port", str(port), "--threads", "1", "--jinja"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(300):
                try:
                    urlopen(f"{url}/health").close()
                    break
                except OSError:
                    time.sleep(0.2)
            options = ("--prompt", "compact", "--max-tokens", 16, "--no-thinking", "--limit", 3, "--max-steps", 1)
            assert silr("eval", "--policy", url, *options, "--out", out).code == 0
        finally:
            process.terminate()
    served, local = read_lines(out / "traces.jsonl"), evaluate(run, "anm", limit=3, max_steps=1).traces()
    calls = [[trace["proposals"][0]["call"] for trace in traces] for traces in (served, local)]
    assert calls[0] == calls[1]
    assert None not in calls[0]
    assert silr("report", out).code == 0
