"""The geometric reward in TRL's unmodified trainers:  python rewards/plain_grpo.py [MODEL] [STEPS]"""

import random
import sys
import time

import torch
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from silr_rl import build_dataset, reward_func

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 10
out, gpu = time.strftime("runs/plain-%Y%m%d-%H%M%S"), torch.cuda.is_available()
common = {"output_dir": out, "use_cpu": not gpu, "bf16": gpu, "logging_steps": 1, "save_strategy": "no"}
states, rng = build_dataset("anm:train"), random.Random(0)  # columns: prompt, state


def with_random_call(row):
    call = f"{rng.choice(['solar', 'wind', 'battery'])}({rng.randrange(30)})"
    return {"completion": [{"role": "assistant", "content": call}]}


# If a model writes no valid call, all of its samples tie and GRPO has no gradient. So teach it the syntax first.
warm_start = SFTTrainer(
    model=model,
    train_dataset=states.select(range(100)).map(with_random_call),
    peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
    args=SFTConfig(max_steps=40, per_device_train_batch_size=2, learning_rate=2e-3, **common),
)
warm_start.train()

trainer = GRPOTrainer(
    model=warm_start.model,
    reward_funcs=reward_func("geometric"),
    train_dataset=states,
    args=GRPOConfig(max_steps=steps, learning_rate=2e-4, max_completion_length=16, **common),
)
trainer.train()
trainer.save_model()
