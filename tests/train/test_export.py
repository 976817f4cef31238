"""An export computes what its run did, and plays so wherever it is loaded."""

import json
import shutil

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig

from silr_rl import evaluate, export_model, load_config, observe, run_training
from silr_rl.models.sources import locate_model
from silr_rl.train import run as training
from tests.support import read_lines
from tests.tiny import TEMPLATE, make_tokenizer, save_model

TOKENS = torch.arange(3, 50)[None]


def train(model, folder, changes):
    grpo = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 8}
    warm = {"steps": 4, "learning_rate": 0.01, "states": 1, "calls_per_state": 2}
    settings = {"model": model, "dtype": "float32", "suite": "paper24", "eval.limit": 1, "warm_start": warm}
    run_training(load_config(overrides={**settings, "grpo": grpo, **changes}), folder)
    return folder


@torch.no_grad()
def assert_alike(found, expected):
    torch.testing.assert_close(*(m.eval()(input_ids=TOKENS).logits for m in (found, expected)), atol=1e-3, rtol=0)


def test_an_adapter_on_tied_embeddings_is_merged_as_peft_applies_it(tmp_path):
    model = save_model(tmp_path / "model", tie_word_embeddings=True)
    run = train(model, tmp_path / "run", {"adapted_layers": 1, "lora.target_modules": ["q_proj", "embed_tokens"]})
    expected = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(model), run / "adapter")
    assert_alike(locate_model(str(run)).load().network, expected)
    assert_alike(AutoModelForCausalLM.from_pretrained(export_model(run, tmp_path / "out")), expected)


def test_a_quantised_run_is_evaluated_and_exported_on_the_weights_that_it_trained_on(tiny_model, tmp_path):
    bits = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    run = train(tiny_model, tmp_path / "run", {"grpo.model_init_kwargs": {"quantization_config": bits}})
    base = AutoModelForCausalLM.from_pretrained(tiny_model, quantization_config=BitsAndBytesConfig(**bits))
    # In training mode, since for inference bitsandbytes may switch to a kernel in half precision.
    expected = PeftModel.from_pretrained(base, run / "adapter").train()(input_ids=TOKENS).logits
    for folder in (run, shutil.copytree(run / "adapter", tmp_path / "alone"), export_model(run, tmp_path / "out")):
        found = locate_model(str(folder)).load().network(input_ids=TOKENS).logits
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_an_adapter_is_exported_and_played_before_its_run_has_evaluated_it(tiny_model, tmp_path, monkeypatch):
    def meanwhile(run, *arguments):
        alone = shutil.copytree(run.adapter, tmp_path / "alone")
        for source in (run.path, alone, export_model(run.path, tmp_path / "out")):
            played.append(list(evaluate(source, "paper24", limit=1).traces()))
        return evaluate_run(run, *arguments)

    played, evaluate_run = [], training._evaluate
    monkeypatch.setattr(training, "_evaluate", meanwhile)
    run = train(tiny_model, tmp_path / "run", {"prompt": "briefing"})
    assert played == [read_lines(run / "traces" / "trained.jsonl")] * 3
    assert "has no results" in (tmp_path / "out" / "README.md").read_text()


def test_a_constrained_run_is_exported_only_as_what_it_is_without_the_constraint(tiny_model, tmp_path, silr):
    run, out = train(tiny_model, tmp_path / "run", {"constrained": True}), tmp_path / "out"
    free = json.loads((run / "summary.json").read_text())["ungated"]["unconstrained"]
    refusal = silr("export", run, "--out", out)
    assert (refusal.code, out.exists()) == (2, False)
    assert f"with {free['invalid_calls']} invalid calls" in refusal.err

    assert silr("export", run, "--out", out, "--unconstrained").code == 0
    assert list(evaluate(out, "paper24", limit=1).traces()) == read_lines(run / "traces" / "unconstrained.jsonl")
    assert "| constrained | off |" in (out / "README.md").read_text()


def test_plain_transformers_gives_an_exports_answer_as_its_run_did(tiny_model, tmp_path):
    """The base model samples, penalises repeats and thinks, unless it is told otherwise."""
    model, tokenizer = shutil.copytree(tiny_model, tmp_path / "model"), make_tokenizer()
    tokenizer.chat_template = TEMPLATE + "{% if enable_thinking is false %}ok{% endif %}"
    tokenizer.save_pretrained(model)
    GenerationConfig(do_sample=True, temperature=5.0, repetition_penalty=3.0, eos_token_id=2).save_pretrained(model)
    out = export_model(run := train(model, tmp_path / "run", {"thinking": False}), tmp_path / "out")

    tokenizer, prompt = AutoTokenizer.from_pretrained(out), observe("paper24").prompt
    asked = tokenizer.apply_chat_template(prompt, add_generation_prompt=True, return_tensors="pt")
    assert tokenizer.decode(asked["input_ids"][0]).endswith("assistant\nok")
    answer = AutoModelForCausalLM.from_pretrained(out).generate(**asked)[0, asked["input_ids"].size(1) :]
    [trace] = read_lines(run / "traces" / "trained.jsonl")
    assert tokenizer.decode(answer, skip_special_tokens=True) == trace["proposals"][0]["completion"]
