# The four rewards for answers, small enough for a CPU. It shows that they run, and is far too short to rank them.
#
#   silr compare configs/ra_msd_cpu.yaml --seeds 1 --set suite=gsm8k/train.jsonl --set eval.suite=gsm8k/test.jsonl
task: answers
seed: 42
reward: ra_msd

answers:
  train_limit: 500

eval:
  limit: 48

grpo:
  max_steps: 8
  per_device_train_batch_size: 4
  max_completion_length: 96
  learning_rate: 3e-4
  warmup_steps: 2
