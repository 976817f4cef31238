"""Whole episodes of native tool calls in an unmodified GRPOTrainer:  python train/trl_environment.py [MODEL] [STEPS]

There is no warm start here. The model must already call tools, with a chat template whose calls TRL can parse.
"""

import sys
import time

import torch
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from silr_rl import build_dataset, environment_factory

model = sys.argv[1] if len(sys.argv) > 1 else "Qwen/Qwen2.5-0.5B-Instruct"
steps = int(sys.argv[2]) if len(sys.argv) > 2 else 10
gpu = torch.cuda.is_available()

trainer = GRPOTrainer(
    model=model,
    environment_factory=environment_factory("anm:train", max_steps=4),
    train_dataset=build_dataset("anm:train", prompt="tools"),
    peft_config=LoraConfig(r=16, lora_alpha=32, task_type="CAUSAL_LM"),
    args=GRPOConfig(
        time.strftime("runs/tools-%Y%m%d-%H%M%S"),
        max_steps=steps,
        learning_rate=2e-4,
        max_completion_length=4096,  # for the whole episode, with the tools' results
        logging_steps=1,
        use_cpu=not gpu,
        bf16=gpu,
    ),
)
trainer.train()
trainer.save_model()
