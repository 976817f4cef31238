# Two layers of a pretrained model learn to operate gym-anm's benchmark. docs/results.md has what this reaches.
task: operation
suite: anm6easy
model: EleutherAI/pythia-14m
dtype: float32
prompt: readings
readings:
  layers: 2
  skip: [severity.*, violated.*, flow.*, voltage.*]
constrained: true

lora:
  r: 32
  lora_alpha: 32
  target_modules: all-linear

warm_start:
  steps: 30
  states: 16
  calls_per_state: 8

grpo:
  max_steps: 1000
  per_device_train_batch_size: 512
  learning_rate: 1.0e-3
  adam_beta2: 0.99
  warmup_steps: 20
  logging_steps: 50
  save_steps: 250
