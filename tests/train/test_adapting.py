"""Which models and `lora` settings train, and that the saved adapter is the model that trained."""

import shutil

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM

from silr_rl import InputError, dry_run, load_config, run_training
from silr_rl.models.sources import locate_model
from silr_rl.store.runs import RunFolder
from silr_rl.train.assembly import Training
from tests.tiny import TEMPLATE, make_tokenizer, save_model

TOKENS = torch.arange(3, 50)[None]


@pytest.fixture
def brief(tiny_model):
    grpo = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 4}
    return {"model": tiny_model, "dtype": "float32", "suite": "paper24", "eval.limit": 1, "grpo": grpo}


def trainer_for(settings, folder):
    training = Training(load_config(overrides=settings))
    return training.make_trainer(RunFolder(folder), training.arguments(folder))[0]


@torch.no_grad()
def logits(model):
    return model.eval()(input_ids=TOKENS).logits


def disturb(model):
    with torch.no_grad():
        for weight in (weight for weight in model.parameters() if weight.requires_grad):
            weight += 0.05 * torch.randn_like(weight)


@pytest.mark.parametrize(
    ("kind", "changes", "adapted"),
    [
        (
            "lfm2",
            {"layer_types": ["conv", "full_attention"]},
            {"q_proj", "k_proj", "v_proj", "out_proj", "w1", "w2", "w3"},
        ),
        ("phi3", {}, {"qkv_proj", "o_proj", "gate_up_proj", "down_proj"}),
        ("gpt2", {}, {"c_attn", "c_proj", "c_fc"}),
    ],
)
def test_a_model_with_other_module_names_trains_under_the_defaults(brief, tmp_path, kind, changes, adapted):
    trainer = trainer_for({**brief, "model": save_model(tmp_path / "model", kind, **changes)}, tmp_path / "run")
    trained = [name.partition(".lora_")[0] for name, w in trainer.model.named_parameters() if w.requires_grad]
    assert {name.rpartition(".")[2] for name in trained} == adapted
    assert all(".1." in name for name in trained)


@pytest.mark.parametrize(
    "changes",
    [
        {"lora.init_lora_weights": "pissa_niter_4"},
        {"lora.init_lora_weights": "pissa", "grpo.beta": 0.1},
        {"lora.init_lora_weights": "olora", "grpo.beta": 0.1},
        {"lora.layer_replication": [[0, 2], [1, 2]], "adapted_layers": 1},
    ],
    ids=str,
)
def test_the_saved_adapter_is_the_model_that_trained(brief, tmp_path, changes):
    trainer = trainer_for({**brief, **changes}, tmp_path / "run")
    if "lora.init_lora_weights" in changes:
        base = AutoModelForCausalLM.from_pretrained(brief["model"])
        torch.testing.assert_close(logits(trainer.model), logits(base), atol=1e-3, rtol=0)
    disturb(trainer.model)
    trainer.save_policy(folder := tmp_path / "adapter")
    for loaded in (AutoPeftModelForCausalLM.from_pretrained(folder), locate_model(str(folder)).load().network):
        torch.testing.assert_close(logits(loaded.float()), logits(trainer.model), atol=2e-3, rtol=0)


def test_a_warm_start_that_took_its_start_from_the_base_weights_fits_no_other(brief, tmp_path):
    trainer_for({**brief, "lora.init_lora_weights": "pissa"}, tmp_path / "run").save_policy(tmp_path / "adapter")
    with pytest.raises(InputError, match="made with another"):
        dry_run(load_config(overrides={**brief, "warm_start.adapter": tmp_path / "adapter"}))


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}" + TEMPLATE,
        TEMPLATE.replace("in messages", "in messages if message.role != 'system'"),
    ],
    ids=["refused", "dropped"],
)
def test_without_a_system_role_the_instructions_open_the_users_message(brief, tmp_path, template):
    model, tokenizer = shutil.copytree(brief["model"], tmp_path / "model"), make_tokenizer()
    tokenizer.chat_template = template
    tokenizer.save_pretrained(model)
    usual, joined = (
        dry_run(load_config(overrides={**brief, "model": m}))["first_prompt"] for m in (brief["model"], model)
    )
    assert joined == usual.replace("<end><start>user\n", "\n\n").replace("<start>system", "<start>user")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lora.target_modules": ["q_proj", "embed_tokens"]}, "no embed_tokens gets an adapter"),
        ({"lora.layers_to_transform": [1, 7]}, "only layers 1 of"),
        ({"lora.modules_to_save": ["nrom"]}, "did you mean 'norm'"),
        ({"lora.rank_pattern": {"up_proj": 2}}, "rank_pattern"),
        ({"lora.exclude_modules": ["up_porj"]}, "exclude_modules"),
        ({"lora.bias": "all"}, "no bias to train"),
        ({"lora.lora_bias": True}, "has no bias"),
        ({"lora.init_lora_weights": "eva"}, "needs a pass over a data set"),
    ],
    ids=str,
)
def test_a_setting_that_would_be_ignored_is_refused(brief, changes, message):
    with pytest.raises(InputError, match=message):
        dry_run(load_config(overrides={**brief, **changes}))


@pytest.mark.parametrize(
    "sizes",
    [
        {"grpo.per_device_train_batch_size": 1_600_000_000},
        {"grpo.per_device_train_batch_size": 1_600_000_000, "policy": "numeric"},
        {"grpo.gradient_accumulation_steps": 100_000},
        {"grpo.generation_batch_size": 1_600_000_000},
        {"warm_start.states": 10**9},
        {"lora.r": 10**11},
    ],
    ids=str,
)
def test_an_absurd_size_is_named_and_leaves_no_folder(tiny_model, tmp_path, sizes):
    settings = {"suite": "paper24", **({} if "policy" in sizes else {"model": tiny_model}), **sizes}
    with pytest.raises(InputError, match=f"{next(iter(sizes))}.* most"):
        run_training(load_config(overrides=settings), tmp_path / "run")
    assert not (tmp_path / "run").exists()
