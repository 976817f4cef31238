"""The geometric reward in an unmodified GRPOTrainer:  python rewards/plain_grpo.py [MODEL] [STEPS]

There is no warm start here, so the model must already write valid calls some of the time.
"""

import sys
import time

import torch
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from silr_rl import build_dataset, reward_func

model = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 10
out = time.strftime("runs/plain-%Y%m%d-%H%M%S")
gpu = torch.cuda.is_available()

trainer = GRPOTrainer(
    model=model,
    reward_funcs=reward_func("geometric", stall_guard=True),
    train_dataset=build_dataset("anm:train"),  # columns: prompt, state
    peft_config=LoraConfig(r=16, lora_alpha=32, task_type="CAUSAL_LM"),
    args=GRPOConfig(out, max_steps=steps, learning_rate=2e-4, max_completion_length=16, use_cpu=not gpu, bf16=gpu),
)
trainer.train()
trainer.save_model()
