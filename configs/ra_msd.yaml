# RA-MSD as in Zhang et al. (arXiv 2608.07813), for one GPU. Not run by this project.
#
#   silr compare configs/ra_msd.yaml --seeds 1 --set suite=gsm8k/train.jsonl --set eval.suite=gsm8k/test.jsonl
#
# For HotpotQA, give its files and eval.limit=300. For the channel drops, add --set grpo.num_generations=4
# --set grpo.per_device_train_batch_size=4 --set grpo.max_steps=30 --rewards ra_msd,ra_msd-logic,ra_msd-fact and so on.
#
# From the paper: the model, LoRA, the rate, the seed, the token limit, the group size, the sizes of the splits and the
# NLI model. It states no number of steps, so this takes one pass over the questions. Its GSM8K corpus is 1,000 training
# solutions: name them in answers.corpus, or the corpus is the 500 that are trained on.
task: answers
model: Qwen/Qwen2.5-3B-Instruct
seed: 42
reward: ra_msd
adapted_layers: 1

answers:
  train_limit: 500
  nli: cross-encoder/nli-deberta-v3-small

eval:
  limit: 500

grpo:
  max_steps: 500
  num_generations: 2
  per_device_train_batch_size: 2
  max_completion_length: 128
  learning_rate: 2e-5

lora:
  r: 16
  lora_alpha: 32
  target_modules: [q_proj, k_proj, v_proj, o_proj]
