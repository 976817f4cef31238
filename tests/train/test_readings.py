"""`prompt: readings`: a model's layers under a vocabulary that is made for one suite."""

import json
import math
import os
import shutil
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from silr_rl import InputError, compare_rewards, dry_run, evaluate, export_model, load_config, load_suite, run_training
from silr_rl.env.parsing import format_call
from silr_rl.env.readings import LEVELS, nearest_level
from silr_rl.env.rules import Env
from silr_rl.models.tailoring import Vocabulary, make_tokenizer, tailor
from silr_rl.train.learners.readings import vocabulary_of
from tests.support import no_warm_start, read_lines
from tests.tiny import make_model

SKIP = ["severity.*", "violated.*"]


@pytest.fixture(scope="module")
def settings(quick):
    changes = {"prompt": "readings", "readings.layers": 1, "constrained": True, "warm_start.steps": 2}
    return {**quick, **changes, "grpo.learning_rate": 1e-2, "grpo.warmup_steps": 0}


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    run_training(load_config(overrides=settings), folder := tmp_path_factory.mktemp("readings"))
    return folder


def completions(traces):
    return [[proposal["completion"] for proposal in trace["proposals"]] for trace in traces]


@given(st.floats())
def test_a_reading_is_rounded_to_the_nearest_level(value):
    inside = 0.0 if math.isnan(value) else max(LEVELS[0], min(LEVELS[-1], value))
    assert abs(nearest_level(value) - inside) == pytest.approx(min(abs(level - inside) for level in LEVELS))


@pytest.mark.slow
def test_the_lines_are_in_one_order_in_every_process():
    code = "from silr_rl import load_suite; from silr_rl.env.rules import Env; s = load_suite('city:dev')"
    command = [sys.executable, "-c", f"{code}; print(Env().prompt(s.start(), 'readings'))"]
    shown = {subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed}) for seed in "12"}
    assert [b"violated.soc/1" in prompt for prompt in shown] == [True]


@pytest.mark.parametrize("name", ["anm-dual:dev", "city:dev"])
def test_each_kept_reading_is_one_token_and_each_call_two(name):
    suite = load_suite(name)
    tokenizer, env, start = make_tokenizer(vocabulary := vocabulary_of(suite, SKIP)), Env(), suite.start()
    calls = [call for listed in suite.domains[0].calls(start.state).values() for call in listed]
    for text in (format_call(call, suite.domains[0].shorthands) for call in calls):
        assert "".join(pieces := tokenizer.tokenize(text)) == text
        assert len(pieces) == 2

    refused = env.step([start], ["nonsense"])[0].next  # its prompt has a line of feedback too
    *tokens, ask = tokenizer.apply_chat_template(env.prompt(refused, "readings"), add_generation_prompt=True).input_ids
    shown = dict(tokenizer.decode([token]).split() for token in tokens)
    [features] = suite.domains[0].features([start.state], [start.violations])
    assert tokenizer.decode([ask]) == "<|call|>"
    assert shown.keys() == vocabulary.readings.keys() < features.keys()
    assert not any(name.startswith(("severity", "violated")) for name in shown)
    assert all(float(value) == pytest.approx(features[name], abs=0.011, rel=0.07) for name, value in shown.items())


def test_names_are_text_to_the_tokenizer():
    names = ["a.b", "tank (1)", "x|y", "{{ 1 }}", "höhe*"]
    tokenizer = make_tokenizer(Vocabulary({name: {f"{name} 1": 0.0} for name in names}, ["go("], ["1)"]))
    lines = [f"{name} 1" for name in (*names, "aXb", "x", "tank 1", "a.b more")]
    chat = [{"role": "user", "content": "\n".join(lines)}]
    tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True).input_ids
    assert tokenizer.decode(tokens).splitlines() == [*lines[: len(names)], "<|call|>"]


@pytest.mark.parametrize("kind", ["llama", "gpt_neox", "gpt2", "qwen3"])
def test_tailoring_keeps_the_first_layers_and_puts_near_numbers_near(kind):
    model = make_model(kind)
    before = {name: weight.clone() for name, weight in model.state_dict().items() if ".0." in name}
    levels = {f"level {n}": n / 4 for n in range(9)}
    tailor(model, vocabulary := Vocabulary({"level": levels}, ["go("], [f"{n})" for n in range(100)]), 1)
    torch.testing.assert_close({name: model.state_dict()[name] for name in before}, before)
    assert not any(".1." in name for name in model.state_dict())
    assert model(torch.tensor([[5, 6]])).logits.size(-1) == len(vocabulary.tokens)

    readings, endings = model.get_input_embeddings().weight[-9:], model.get_output_embeddings().weight[-109:-104]
    for rows in (readings, endings):
        assert ((rows - rows[0]).norm(dim=1).diff() > 0).all()


@pytest.mark.slow
def test_a_moved_run_and_its_export_make_the_calls_that_it_made(run, tmp_path, silr):
    expected, moved = completions(read_lines(run / "traces" / "trained.jsonl")), tmp_path / "moved"
    run.rename(moved)
    try:
        exported = export_model(moved, tmp_path / "exported", unconstrained=True)
        for policy in (moved, moved / "adapter", exported):
            assert completions(evaluate(policy, "paper24", limit=3, constrained=True).traces()) == expected
        assert silr("report", moved, "--out", tmp_path / "report.html").code == 0
    finally:
        moved.rename(run)
    assert (
        len(AutoTokenizer.from_pretrained(exported)) == AutoModelForCausalLM.from_pretrained(exported).config.vocab_size
    )
    assert "needs the run's `base` folder" in (run / "adapter" / "README.md").read_text()
    with pytest.raises(InputError, match="missing features"):
        evaluate(run, "city:dev", limit=1)


@pytest.mark.slow
def test_a_resumed_run_ends_with_the_same_weights(run, tmp_path):
    shutil.copytree(
        run, cut := tmp_path / "cut", ignore=shutil.ignore_patterns("adapter", "checkpoint-6", "summary.json")
    )
    run_training(None, cut, resume=True)
    ours, whole, warm = (
        load_file(path / "adapter_model.safetensors") for path in (cut / "adapter", run / "adapter", run / "warm")
    )
    torch.testing.assert_close(ours, whole, rtol=0, atol=0)
    assert any(not torch.equal(whole[name], warm[name]) for name in warm)


def test_an_adapter_that_is_trained_further_keeps_its_vocabulary(settings, run, tmp_path):
    changes = {"suite": "anm", "warm_start.adapter": run / "adapter", "grpo.max_steps": 1, "eval.suite": "paper24"}
    kept = no_warm_start(settings)
    run_training(load_config(overrides={**kept, **changes}), tmp_path)
    assert completions(read_lines(tmp_path / "traces" / "warm.jsonl")) == completions(
        read_lines(run / "traces" / "trained.jsonl")
    )
    assert (
        json.loads((tmp_path / "base" / "tokenizer.json").read_text())["model"]
        == json.loads((run / "base" / "tokenizer.json").read_text())["model"]
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prompt": "compact"}, "readings has no effect"),
        ({"joint": True}, "single calls only"),
        ({"readings.layers": 3}, "has 2 layers"),
        ({"readings.skip": ["flwo.*"]}, "matches no feature"),
        ({"readings.skip": ["*"]}, "leaves 0"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, changes, message):
    with pytest.raises(InputError, match=message):
        dry_run(load_config(overrides={**settings, **changes}))


@pytest.mark.slow
def test_the_runs_of_a_comparison_share_one_tailored_model(settings, tmp_path):
    config = load_config(overrides={**settings, "grpo.max_steps": 1, "eval.limit": 1})
    compare_rewards(config, ["count", "scalar"], seeds=1, out=tmp_path, gated=False)
    bases = [load_file(tmp_path / name / "base" / "model.safetensors") for name in ("tailored", "scalar-seed0")]
    torch.testing.assert_close(*bases, rtol=0, atol=0)
