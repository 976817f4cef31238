"""The shared-prompt trainer against the stock one."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

from silr_rl import build_dataset
from silr_rl.train.trainer import SharedPromptTrainer
from tests.support import PRETRAINED
from tests.tiny import save_model


def by_tokens(completion_ids, **_):
    return [float(sum(ids) % 7) for ids in completion_ids]


def make_trainer(kind, source, folder, **options):
    set_seed(0)
    model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(target_modules="all-linear", task_type="CAUSAL_LM"))
    for name, weight in model.named_parameters():
        if "lora_B" in name:  # zero at first, which would leave half of the gradients zero too
            torch.nn.init.normal_(weight, std=0.02)
    settings = {
        "max_steps": 1,
        "num_generations": 4,
        "per_device_train_batch_size": 12,
        "max_completion_length": 5,
        "max_grad_norm": 0,
        "activation_checkpointing": False,
        "save_strategy": "no",
    }
    args = GRPOConfig(str(folder), use_cpu=True, bf16=False, **{**settings, **options})
    tokenizer = AutoTokenizer.from_pretrained(source)
    return kind(model, by_tokens, args, build_dataset("anm-dual:dev"), processing_class=tokenizer)


def first_step(trainer):
    """The gradient of one real training step on fixed completions: repeated, of mixed length, cut off."""
    end = trainer.processing_class.eos_token_id
    texts = [[21, 22, end], [21, 22, end], [21, 23, 24, 25, 26], [end], [30, 31, 32, end]]
    sample = trainer._generate_single_turn

    def fixed(prompts, *rest):
        with torch.random.fork_rng():
            sample(prompts, *rest)  # our trainer keeps the encoded prompts for its loss
        return [texts[i % len(texts)] for i in range(len(prompts))], None, None

    trainer._generate_single_turn = fixed
    gradients = []

    class Recorder(TrainerCallback):
        def on_pre_optimizer_step(self, *_, model, **__):
            gradients.extend(weight.grad.flatten().clone() for weight in model.parameters() if weight.grad is not None)

    trainer.add_callback(Recorder())
    trainer.train()
    return torch.cat(gradients)


def assert_same_gradients(source, folder, **options):
    stock = first_step(make_trainer(GRPOTrainer, source, folder, **options))
    trainer = make_trainer(SharedPromptTrainer, source, folder, **options)
    shared = first_step(trainer)
    assert stock.norm() > 1e-3
    assert (shared - stock).norm() / stock.norm() < 1e-4
    return trainer


@pytest.mark.parametrize("kind", ["qwen3", "gemma3_text"])
def test_other_families_share_prompts_with_the_same_gradients(kind, tmp_path):
    assert not assert_same_gradients(save_model(tmp_path / "model", kind), tmp_path / "out").sharing.obstacle


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.7, "entropy_coef": 0.1},
        {"per_device_train_batch_size": 6, "gradient_accumulation_steps": 2},
        {"per_device_train_batch_size": 6, "steps_per_generation": 2},
        {"beta": 0.1, "loss_type": "grpo", "num_iterations": 2},
        {"mask_truncated_completions": True},
        {"activation_checkpointing": True},
    ],
    ids=lambda options: ",".join(options) or "default",
)
def test_gradients_equal_the_stock_trainers(tiny_model, tmp_path, options):
    assert assert_same_gradients(tiny_model, tmp_path, **options).sharing.obstacle is None


@pytest.mark.pretrained
@pytest.mark.slow
def test_gradients_equal_the_stock_trainers_on_the_real_model(tmp_path):
    groups = {"num_generations": 2, "per_device_train_batch_size": 4}
    assert assert_same_gradients(PRETRAINED, tmp_path, **groups).sharing.obstacle is None


def test_log_probabilities_and_entropies_equal_the_stock_trainers(tiny_model, tmp_path):
    trainer = make_trainer(SharedPromptTrainer, tiny_model, tmp_path, temperature=0.8, max_completion_length=40)
    trainer.model.train()
    batch = trainer._generate_and_score_completions(next(iter(trainer.get_train_dataloader())))
    assert not batch["prompt_mask"].all()
    assert not batch["completion_mask"].all()
    order = torch.randperm(12)
    ids, mask = (
        torch.cat([batch[f"prompt_{part}"], batch[f"completion_{part}"]], 1)[order] for part in ("ids", "mask")
    )
    arguments = (trainer, trainer.model, ids, mask, batch["completion_ids"].size(1), 5, True)
    torch.testing.assert_close(
        SharedPromptTrainer._get_per_token_logps_and_entropies(*arguments),
        GRPOTrainer._get_per_token_logps_and_entropies(*arguments),
    )


@pytest.mark.parametrize(("accumulation", "times"), [(1, 1), (3, 2)])
def test_a_prompt_is_encoded_again_only_for_a_loss_in_several_parts(tiny_model, tmp_path, accumulation, times):
    def encodings(kind):
        batching = {"per_device_train_batch_size": 12 // accumulation, "gradient_accumulation_steps": accumulation}
        trainer = make_trainer(kind, tiny_model, tmp_path, **batching)
        # Every prompt has this token once, just before the completion.
        marker, seen = trainer.processing_class.convert_tokens_to_ids("assistant"), []
        trainer.model.get_output_embeddings().weight.data[marker] = 0
        trainer.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: seen.append(ids[0] == marker))
        trainer.top_k = trainer.generation_config.top_k = 5
        trainer.train()
        return sum(int(found.sum()) for found in seen)

    assert encodings(GRPOTrainer) == 2 * 12
    assert encodings(SharedPromptTrainer) == times * 3


def test_a_model_that_cannot_share_trains_on_the_stock_path_and_says_so(tmp_path, caplog):
    trainer = assert_same_gradients(save_model(tmp_path / "model", "mistral", sliding_window=16), tmp_path)
    assert "attention window" in trainer.sharing.obstacle
    assert "Prompts are not shared" in caplog.text
