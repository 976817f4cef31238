"""RA-MSD in a plain GRPOTrainer:  python rewards/plain_answers.py QUESTIONS [MODEL] [STEPS] [NLI]"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer

from silr_rl.answers import build_dataset, reward_func

defaults = [None, "HuggingFaceTB/SmolLM2-135M-Instruct", 20, None]
questions, name, steps, nli = sys.argv[1:] + defaults[len(sys.argv) - 1 :]
if not questions:
    sys.exit(__doc__)

tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
model = get_peft_model(
    AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32), LoraConfig(task_type="CAUSAL_LM")
)
args = GRPOConfig(
    max_steps=int(steps),
    num_generations=4,
    max_completion_length=96,
    logging_steps=1,
    save_strategy="no",
    bf16=False,
    use_cpu=not torch.cuda.is_available(),
)
# The calibration channel reads the policy's confidence, so the reward gets the model too.
reward = reward_func("ra_msd", model=model, tokenizer=tokenizer, corpus=questions, nli=nli)
GRPOTrainer(model, reward, args, build_dataset(questions), processing_class=tokenizer).train()
