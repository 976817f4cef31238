# The verified step reward against the outcome alone, at a size that two cores allow.
#
#   silr compare configs/verified_cpu.yaml --rewards verified,outcome --seeds 1 --jobs 2 \
#     --set suite=gsm8k/train.jsonl --set eval.suite=gsm8k/test.jsonl
task: answers
reward: verified
dtype: float32

eval:
  limit: 100

grpo:
  max_steps: 80
  num_generations: 8
  per_device_train_batch_size: 8
  max_completion_length: 80
  learning_rate: 5e-4
  warmup_steps: 3
  save_steps: 10
